/* The life of a file request.
 *
 *   requests CASE FILE
 */
#include "adio_mpi.h"
#include "check.h"
#include <pthread.h>
#include <unistd.h>

static const char *name;

static int *series_from(int first, int count) {
    int *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = first + i;
    return values;
}

static void expect_series_from(int first, int count) {
    FILE *stream = fopen(name, "rb");
    int value, i = 0;
    while (fread(&value, sizeof value, 1, stream)) CHECK(value == first + i++);
    CHECK(i == count);
    fclose(stream);
}

/* From 1, since a lost write of 0 leaves a hole that reads the same. */
static int *series(int count) { return series_from(1, count); }

static void expect_series(int count) { expect_series_from(1, count); }

/* A freed write goes on, and its error comes from the next sync, once. */
static void freed(void) {
    enum { COUNT = 50 };
    MPI_Request request;
    int *values = series(COUNT);
    MPI_File file = open_new(MPI_COMM_SELF, name);
    for (int i = 0; i < COUNT; i++) {
        OK(MPI_File_iwrite_at(file, 4 * i, values + i, 1, MPI_INT, &request));
        OK(MPI_Request_free(&request));
        CHECK(request == MPI_REQUEST_NULL);
    }
    OK(MPI_File_sync(file));
    expect_series(COUNT);
    OK(MPI_File_iwrite_at(file, FAR, values, 1, MPI_INT, &request));
    OK(MPI_Request_free(&request));
    FAILS(MPI_File_sync(file), MPI_ERR_IO);
    OK(MPI_File_close(&file));
}

/* A close that reports the error of a freed write closes the file all the same. */
static void freed_until_close(void) {
    MPI_Request request;
    MPI_File file = open_new(MPI_COMM_SELF, name), old = file;
    listen_to(file);
    OK(MPI_File_iwrite_at(file, FAR, "x", 1, MPI_CHAR, &request));
    OK(MPI_Request_free(&request));
    FAILS(MPI_File_close(&file), MPI_ERR_IO);
    CHECK(file == MPI_FILE_NULL && heard.calls == 1 && heard.file == old);
}

/* Cancelling is allowed and has no effect. */
static void cancelled(void) {
    enum { COUNT = 1 << 18 };
    MPI_Request request;
    MPI_Status status;
    int was_cancelled;
    MPI_File file = open_new(MPI_COMM_SELF, name);
    OK(MPI_File_iwrite(file, series(COUNT), COUNT, MPI_INT, &request));
    OK(MPI_Cancel(&request));
    OK(MPI_Wait(&request, &status));
    OK(MPI_Test_cancelled(&status, &was_cancelled));
    CHECK(!was_cancelled && count_of(&status, MPI_INT) == COUNT);
    OK(MPI_File_close(&file));
    expect_series(COUNT);
}

/* A request may outlive its file. */
static void waited_after_close(void) {
    MPI_Request request;
    MPI_Status status;
    MPI_File file = open_new(MPI_COMM_SELF, name);
    OK(MPI_File_iwrite(file, series(9), 9, MPI_INT, &request));
    OK(MPI_File_close(&file));
    expect_series(9);
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == 9);
}

/* MPI_Finalize copes with a request that is still running. */
static void abandoned(void) {
    MPI_Request request;
    OK(MPI_File_iwrite(open_new(MPI_COMM_SELF, name), series(1 << 18), 1 << 18, MPI_INT, &request));
}

/* Rank 1's bytes lie in the cache of rank 0's node. Its flush ends in a wait, in tests, and beside a message. */
static void flushed_by_owner(void) {
    int rank, index, done = 0;
    MPI_Request requests[2];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File file = open_new(MPI_COMM_WORLD, name);
    for (int round = 1; round <= 3; round++) {
        int *values = series_from(round, 1000 * round);
        OK(MPI_File_write_at_all(file, 0, values, rank * 1000 * round, MPI_INT, MPI_STATUS_IGNORE));
        if (rank == 1) {
            expect_series_from(round - 1, 1000 * (round - 1));
            OK(MPIX_File_iflush(file, 0, 0, requests));
            OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, requests + 1));
            if (round == 1) OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
            while (round == 2 && !done) OK(MPI_Test(requests, &done, MPI_STATUS_IGNORE));
            if (round == 3) OK(MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE));
            expect_series_from(round, 1000 * round);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        OK(rank ? MPI_Wait(requests + 1, MPI_STATUS_IGNORE) : MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD));
    }
    OK(MPI_File_close(&file));
}

static void flushed(void) {
    MPI_Request request;
    MPI_File file = open_new(MPI_COMM_SELF, name);
    OK(MPI_File_write(file, series(1000), 1000, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPIX_File_iflush(file, 0, 0, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_series(1000);
    FAILS(MPIX_File_iflush(file, -1, 0, &request), MPI_ERR_ARG);
    CHECK(request == MPI_REQUEST_NULL);
    OK(MPI_File_close(&file));
}

/* A write that the store holds back does not hide a later read, from a wait on both or from tests. */
static void overtaken(void) {
    MPI_Request requests[2];
    int value = 0, index, done = 0;
    CHECK(chdir(name) == 0);
    MPI_File held = open_new(MPI_COMM_SELF, "held"), quick = open_new(MPI_COMM_SELF, "quick");
    OK(MPI_File_write(quick, series(2), 2, MPI_INT, MPI_STATUS_IGNORE));
    fclose(fopen(".hold", "w"));
    OK(MPI_File_iwrite(held, series(1), 1, MPI_INT, requests));
    OK(MPI_File_iread_at(quick, 4, &value, 1, MPI_INT, requests + 1));
    OK(MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE));
    CHECK(index == 1 && value == 2);
    OK(MPI_File_iread_at(quick, 0, &value, 1, MPI_INT, requests + 1));
    while (!done) OK(MPI_Testany(2, requests, &index, &done, MPI_STATUS_IGNORE));
    CHECK(index == 1 && value == 1 && unlink(".hold") == 0);
    OK(MPI_Wait(requests, MPI_STATUS_IGNORE) || MPI_File_close(&held) || MPI_File_close(&quick));
}

static void many(void) {
    enum { COUNT = 100000 };
    static MPI_Request requests[COUNT];
    static MPI_Status statuses[COUNT];
    int *values = series(COUNT);
    MPI_File file = open_new(MPI_COMM_SELF, name);
    for (int i = 0; i < COUNT; i++) OK(MPI_File_iwrite_at(file, 4 * i, values + i, 1, MPI_INT, requests + i));
    OK(MPI_Waitall(COUNT, requests, statuses));
    for (int i = 0; i < COUNT; i++) CHECK(count_of(statuses + i, MPI_INT) == 1);
    OK(MPI_File_close(&file));
    expect_series(COUNT);
}

/* MPICH's own table of requests is finite. Short of its end, a call fails and the earlier ones are unharmed. */
static void too_many(void) {
    enum { COUNT = 270000 };
    static MPI_Request requests[COUNT];
    int started = 0, code = MPI_SUCCESS;
    MPI_File file = open_new(MPI_COMM_SELF, name);
    while (started < COUNT && !(code = MPI_File_iwrite(file, NULL, 0, MPI_INT, requests + started))) started++;
#ifdef MPICH
    CHECK(started == 250000 && class_of(code) == MPI_ERR_NO_MEM && text_has(code, "250000 file requests"));
#else
    OK(code);
#endif
    static MPI_Status statuses[COUNT];
    OK(MPI_Waitall(started, requests, statuses));
    OK(MPI_File_iwrite(file, NULL, 0, MPI_INT, requests) || MPI_Wait(requests, statuses) || MPI_File_close(&file));
}

enum { THREADS = 4, ROUNDS = 300 };
static MPI_File common_file;

/* Each failure must reach the thread that waits for it, whichever thread's poll completed the request. */
static void *write_and_fail(void *first) {
    for (int *value = first, round = 0; round < ROUNDS; round++, value++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        int done = 0, slot;
        heard.calls = 0;
        OK(MPI_File_iwrite_at(common_file, 4L * (*value - 1), value, 1, MPI_INT, &requests[0]));
        OK(MPI_File_iwrite_at(common_file, FAR, value, 1, MPI_INT, &requests[1]));
        if (round % 4 == 0) MPI_Waitall(2, requests, statuses);
        while (round % 4 == 1 && !done) MPI_Testall(2, requests, &done, statuses);
        for (int i = 0; round % 4 == 2 && i < 2; i++) MPI_Waitany(2, requests, &slot, statuses);
        if (round % 4 == 3) {
            OK(MPI_Request_free(&requests[0]));
            FAILS(MPI_Wait(&requests[1], statuses), MPI_ERR_IO);
        }
        CHECK(heard.calls == 1 && requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    }
    return NULL;
}

static void threads(void) {
    pthread_t ids[THREADS];
    int *values = series(THREADS * ROUNDS);
    common_file = open_new(MPI_COMM_SELF, name);
    listen_to(common_file);
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&ids[i], NULL, write_and_fail, values + i * ROUNDS));
    for (int i = 0; i < THREADS; i++) pthread_join(ids[i], NULL);
    OK(MPI_File_close(&common_file));
    expect_series(THREADS * ROUNDS);
}

static int write_and_close(MPI_Comm comm, int key, void *file, void *state) {
    (void)comm, (void)key, (void)state;
    MPI_Request request;
    OK(MPI_File_iwrite(*(MPI_File *)file, series(7), 7, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_close(file));
    expect_series(7);
    return MPI_SUCCESS;
}

/* Like HDF5, sets a callback for MPI_Finalize before it opens any file, and uses the file there. */
static void finished_in_finalize(void) {
    static MPI_File file;
    int key;
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, write_and_close, &key, NULL));
    OK(MPI_Comm_set_attr(MPI_COMM_SELF, key, &file));
    file = open_new(MPI_COMM_SELF, name);
}

#define CASE(function) {#function, function}
static const struct { const char *name; void (*run)(void); } cases[] = {
    CASE(freed),   CASE(freed_until_close), CASE(cancelled), CASE(waited_after_close),   CASE(abandoned),
    CASE(flushed), CASE(many),              CASE(too_many),  CASE(finished_in_finalize), CASE(threads),
    CASE(flushed_by_owner), CASE(overtaken),
};

int main(int argc, char **argv) {
    int wanted = strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    CHECK(provided >= wanted);
    forbid_far_writes();
    name = argv[2];
    size_t chosen = 0;
    while (strcmp(cases[chosen].name, argv[1])) CHECK(++chosen < sizeof cases / sizeof *cases);
    cases[chosen].run();
    MPI_Query_thread(&provided);
    CHECK(provided == wanted);
    return MPI_Finalize();
}
