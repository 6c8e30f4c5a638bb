/* Every form of wait and test, on file requests mixed with messages, with and without failures.
 * The communicators keep their fatal handlers: an error raised on one of them ends the job.
 *
 *   completion FILE
 */
#include "check.h"

enum { SLOTS = 6, INTS = 5, UNSET = -77 };
enum kind { NONE, WRITE, BAD_WRITE, READ, RECEIVE };

static MPI_File file;
static int values[INTS] = {1, 2, 3, 4, 5};

static struct {
    const enum kind *kinds;
    int with_statuses, left, finished[SLOTS], got[SLOTS][INTS];
    MPI_Request requests[SLOTS];
    MPI_Status statuses[SLOTS];
} batch;

static MPI_Status *statuses(void) {
    for (int i = 0; i < SLOTS; i++) batch.statuses[i].MPI_ERROR = UNSET;
    return batch.with_statuses ? batch.statuses : MPI_STATUSES_IGNORE;
}

static MPI_Status *status(void) { return batch.with_statuses ? statuses() : MPI_STATUS_IGNORE; }

static void post(const enum kind *kinds, int with_statuses) {
    memset(&batch, 0, sizeof batch);
    batch.kinds = kinds;
    batch.with_statuses = with_statuses;
    for (int i = 0; i < SLOTS; i++) {
        MPI_Request *request = &batch.requests[i];
        *request = MPI_REQUEST_NULL;
        batch.left += kinds[i] != NONE;
        if (kinds[i] == WRITE) OK(MPI_File_iwrite_at(file, (i + 1) * sizeof values, values, INTS, MPI_INT, request));
        if (kinds[i] == BAD_WRITE) OK(MPI_File_iwrite_at(file, FAR + i * 100, values, INTS, MPI_INT, request));
        if (kinds[i] == READ) OK(MPI_File_iread_at(file, 0, batch.got[i], INTS, MPI_INT, request));
        if (kinds[i] == RECEIVE) OK(MPI_Irecv(batch.got[i], INTS, MPI_INT, 0, i, MPI_COMM_SELF, request));
    }
    heard.calls = 0;
}

static void send_messages(void) {
    for (int i = 0; i < SLOTS; i++)
        if (batch.kinds[i] == RECEIVE) OK(MPI_Send(values, INTS, MPI_INT, 0, i, MPI_COMM_SELF));
}

/* Checks a request that a call has reported as complete. Returns whether it should have failed. */
static int expect_outcome(int slot, const MPI_Status *status) {
    enum kind kind = batch.kinds[slot];
    if (kind == NONE) return 0;
    CHECK(!batch.finished[slot]++);
    batch.left--;
    if (kind == READ || kind == RECEIVE) CHECK(!memcmp(batch.got[slot], values, sizeof values));
    if (batch.with_statuses) {
        int cancelled;
        OK(MPI_Test_cancelled(status, &cancelled));
        CHECK(!cancelled && count_of(status, MPI_INT) == (kind == BAD_WRITE ? 0 : INTS));
    }
    return kind == BAD_WRITE;
}

static void expect_handled(int failures) {
    CHECK(heard.calls == failures);
    if (failures) CHECK(heard.file == file && class_of(heard.code) == MPI_ERR_IO && text_has(heard.code, "too large"));
    heard.calls = 0;
}

/* After a call that completes one request, or none if `slot` is MPI_UNDEFINED. */
static void expect_one(int code, int slot) {
    int failed = slot != MPI_UNDEFINED && expect_outcome(slot, batch.statuses);
    CHECK(code == (failed ? heard.code : MPI_SUCCESS));
    expect_handled(failed);
}

/* After a call that completes the `count` requests in `slots`. */
static void expect_many(int code, int count, const int *slots) {
    int failures = 0;
    for (int i = 0; i < count; i++) {
        int failed = expect_outcome(slots[i], &batch.statuses[i]);
        failures += failed;
        if (code != MPI_SUCCESS && batch.with_statuses)
            FAILS(batch.statuses[i].MPI_ERROR, failed ? MPI_ERR_IO : MPI_SUCCESS);
    }
    CHECK(code == (failures ? MPI_ERR_IN_STATUS : MPI_SUCCESS));
    expect_handled(failures);
}

static const int every_slot[SLOTS] = {0, 1, 2, 3, 4, 5};

static void by_wait(void) {
    for (int i = 0; i < SLOTS; i++) expect_one(MPI_Wait(&batch.requests[i], status()), i);
}

static void by_test(void) {
    for (int i = 0, done; i < SLOTS; i += done) {
        int code = MPI_Test(&batch.requests[i], &done, status());
        expect_one(code, done ? i : MPI_UNDEFINED);
    }
}

static void by_get_status(void) {
    for (int i = 0, done; i < SLOTS; i += done) {
        int code = MPI_Request_get_status(batch.requests[i], &done, status());
        expect_one(code, done ? i : MPI_UNDEFINED);
    }
}

static void by_waitany(void) {
    for (int slot; batch.left;) {
        int code = MPI_Waitany(SLOTS, batch.requests, &slot, status());
        CHECK(slot != MPI_UNDEFINED);
        expect_one(code, slot);
    }
}

static void by_testany(void) {
    for (int slot, done; batch.left;) {
        int code = MPI_Testany(SLOTS, batch.requests, &slot, &done, status());
        expect_one(code, slot);
    }
}

static void by_waitall(void) { expect_many(MPI_Waitall(SLOTS, batch.requests, statuses()), SLOTS, every_slot); }

static void by_pmpi_waitall(void) { expect_many(PMPI_Waitall(SLOTS, batch.requests, statuses()), SLOTS, every_slot); }

static void by_testall(void) {
    for (int done = 0; !done;) {
        int code = MPI_Testall(SLOTS, batch.requests, &done, statuses());
        expect_many(code, done ? SLOTS : 0, every_slot);
    }
}

static void by_waitsome(void) {
    for (int count, slots[SLOTS]; batch.left;) {
        int code = MPI_Waitsome(SLOTS, batch.requests, &count, slots, statuses());
        CHECK(count > 0);
        expect_many(code, count, slots);
    }
}

static void by_testsome(void) {
    for (int count, slots[SLOTS]; batch.left;) {
        int code = MPI_Testsome(SLOTS, batch.requests, &count, slots, statuses());
        expect_many(code, count, slots);
    }
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
static void by_get_status_any(void) {
    for (int slot, done; batch.left;) {
        int code = MPI_Request_get_status_any(SLOTS, batch.requests, &slot, &done, status());
        expect_one(code, slot);
        if (slot != MPI_UNDEFINED) OK(MPI_Request_free(&batch.requests[slot]));
    }
}

static void by_get_status_all(void) {
    for (int done = 0; !done;) {
        int code = MPI_Request_get_status_all(SLOTS, batch.requests, &done, statuses());
        expect_many(code, done ? SLOTS : 0, every_slot);
    }
}

static void by_get_status_some(void) {
    for (int count, slots[SLOTS]; batch.left;) {
        int code = MPI_Request_get_status_some(SLOTS, batch.requests, &count, slots, statuses());
        expect_many(code, count, slots);
        for (int i = 0; i < count; i++) OK(MPI_Request_free(&batch.requests[slots[i]]));
    }
}
#endif

#define FORM(function, frees) {#function, function, frees}
static const struct { const char *name; void (*complete)(void); int frees; } forms[] = {
    FORM(by_wait, 1),     FORM(by_test, 1),    FORM(by_get_status, 0),   FORM(by_waitany, 1),  FORM(by_testany, 1),
    FORM(by_waitall, 1),  FORM(by_testall, 1), FORM(by_pmpi_waitall, 1), FORM(by_waitsome, 1), FORM(by_testsome, 1),
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    FORM(by_get_status_any, 1), FORM(by_get_status_all, 0), FORM(by_get_status_some, 1),
#endif
};

static const enum kind mixes[][SLOTS] = {
    {WRITE, READ, NONE, WRITE, READ, WRITE},
    {RECEIVE, WRITE, NONE, READ, RECEIVE, WRITE},
    {NONE, BAD_WRITE, WRITE, READ, NONE, BAD_WRITE},
    {RECEIVE, NONE, BAD_WRITE, WRITE, RECEIVE, BAD_WRITE},
};

/* A failure stays with its request while a test of all requests cannot finish, and a wait for any sees past a
 * message that has not been sent. */
static void unsent_message(void) {
    static const enum kind kinds[SLOTS] = {RECEIVE, BAD_WRITE, WRITE};
    int done, slot;
    context = "with an unsent message";
    post(kinds, 1);
    while (batch.left > 1) {
        OK(MPI_Testall(SLOTS, batch.requests, &done, statuses()));
        CHECK(!done && !heard.calls);
        int code = MPI_Waitany(SLOTS, batch.requests, &slot, status());
        expect_one(code, slot);
    }
    send_messages();
    by_waitany();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    forbid_far_writes();
    file = open_new(MPI_COMM_SELF, argv[1]);
    listen_to(file);
    OK(MPI_File_write_at(file, 0, values, INTS, MPI_INT, MPI_STATUS_IGNORE));
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++)
        for (size_t run = 0; run < 2 * sizeof mixes / sizeof *mixes; run++) {
            context = forms[form].name;
            post(mixes[run / 2], run % 2);
            send_messages();
            forms[form].complete();
            CHECK(batch.left == 0);
            for (int i = 0; i < SLOTS; i++) {
                CHECK((batch.requests[i] == MPI_REQUEST_NULL) == (forms[form].frees || batch.kinds[i] == NONE));
                if (batch.requests[i] != MPI_REQUEST_NULL) OK(MPI_Request_free(&batch.requests[i]));
            }
        }
    unsent_message();
    context = "every failure has been reported, so none is left";
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
