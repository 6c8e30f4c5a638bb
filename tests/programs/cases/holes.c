/* A strided write may rewrite its holes only while nobody else writes into them, through whichever open. */
#include "support/cases.h"

/* Of each period, rank 0 writes the first half. The last rank writes the second half of some. */
enum { RUN = 10, PERIOD = 2 * RUN, RUNS = 100, COUNT = RUN * RUNS, TOTAL = RUNS * PERIOD, RACES = 8, UNWRITTEN = -7 };
/* Longer than a writer's lease, so that rewriting resumes after each race. */
enum { PAUSE_MICROSECONDS = 90000 };

static void view_first_halves(MPI_File file) {
    MPI_Datatype run;
    MPI_Type_contiguous(RUN, MPI_INT, &run);
    view_ints(file, 0, resized(run, 0, 4 * PERIOD));
}

/* Makes the file, and returns what it holds. */
static int *prefill(void) {
    int *values = series(TOTAL, UNWRITTEN, 0);
    MPI_File file = open_ints(NEW_FILE);
    if (rank == 0) write_ints(file, 0, values, TOTAL);
    close_file(&file);
    return values;
}

static int hole_of(int race) { return (race * 11 + 3) * PERIOD + RUN; }

static void expect_both(int *want, int strided, int races) {
    for (int i = 0; i < TOTAL; i++)
        if (i % PERIOD < RUN) want[i] = strided;
    for (int race = 0; race < races; race++) memcpy(want + hole_of(race), series(RUN, race, 0), 4 * RUN);
    MPI_Barrier(WORLD);
    expect_reopened(WORLD, want, TOTAL);
}

/* Rank 0 writes without a break, until the last rank has filled its holes. */
static void race(MPI_Comm comm, int is_collective) {
    int *want = prefill(), *ones = series(COUNT, 1, 0), has_ended = 0;
    MPI_File file = open_with(comm, MPI_MODE_RDWR, MPI_INFO_NULL);
    MPI_Request end;
    if (rank == 0) view_first_halves(file);
    else view_ints(file, 0, MPI_INT);
    for (int race = 0; rank == ranks - 1 && race < RACES; race++) {
        usleep(PAUSE_MICROSECONDS);
        write_ints(file, hole_of(race), series(RUN, race, 0), RUN);
    }
    MPI_Ibarrier(WORLD, &end);
    do {
        if (rank == 0 && is_collective) OK(MPI_File_write_at_all(file, 0, ones, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        else if (rank == 0) write_ints(file, 0, ones, COUNT);
        else usleep(10000);
        MPI_Test(&end, &has_ended, MPI_STATUS_IGNORE);
    } while (!has_ended);
    close_file(&file);
    expect_both(want, 1, RACES);
}

CASE(race_from_the_same_open) { race(WORLD, 0); }

CASE(race_from_a_separate_open) { race(MPI_COMM_SELF, 0); }

/* All ranks but the last aggregate. That one opens, writes and closes again and again. */
CASE(race_into_a_collective_write) {
    int *want = prefill(), *ones = series(COUNT, 1, 0), is_racer = rank == ranks - 1, has_ended = 0;
    MPI_Comm comm;
    MPI_Request end;
    MPI_Comm_split(WORLD, is_racer, 0, &comm);
    for (int race = 0; is_racer && race < RACES; race++) {
        usleep(PAUSE_MICROSECONDS);
        MPI_File file = open_with(comm, MPI_MODE_WRONLY, MPI_INFO_NULL);
        OK(MPI_File_write_at(file, 4 * hole_of(race), series(RUN, race, 0), RUN, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_close(&file));
    }
    MPI_Ibarrier(WORLD, &end);
    if (!is_racer) {
        MPI_File file = open_with(comm, MPI_MODE_RDWR, hint("romio_cb_write", "enable"));
        int first = rank * COUNT / (ranks - 1), count = (rank + 1) * COUNT / (ranks - 1) - first;
        view_first_halves(file);
        while (!has_ended) {
            OK(MPI_File_write_at_all(file, first, ones, count, MPI_INT, MPI_STATUS_IGNORE));
            MPI_Test(&end, &has_ended, MPI_STATUS_IGNORE);
            MPI_Allreduce(MPI_IN_PLACE, &has_ended, 1, MPI_INT, MPI_LAND, comm);
        }
        OK(MPI_File_close(&file));
    }
    MPI_Wait(&end, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    expect_both(want, 1, RACES);
}

/* Each rank extends the file, whose end the others' clients have not heard of. */
CASE(strided_writers_extend_one_file) {
    enum { ROUNDS = 6 };
    int *mine = dealt(ROUNDS * COUNT, RUN);
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, RUN);
    for (int at = 0; at < ROUNDS * COUNT; at += COUNT) write_ints(file, at, mine + at, COUNT);
    close_file(&file);
    expect_reopened(WORLD, series(ranks * ROUNDS * COUNT, 0, 1), ranks * ROUNDS * COUNT);
}

/* Expectation: where STORE_REWRITES says that it is safe, a strided write takes a few calls. Elsewhere it takes one a run. */
CASE(calls_of_a_strided_write) {
    int *want = prefill();
    MPI_File file = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
    view_first_halves(file);
    long before = write_calls();
    if (rank == 0) write_ints(file, 0, series(COUNT, 1, 0), COUNT);
    long calls = write_calls() - before;
    if (rank == 0 && getenv("STORE_REWRITES")) SAME(calls < RUNS / 4, setting("STORE_REWRITES", 0));
    close_file(&file);
    expect_both(want, 1, 0);
}

/* The program has locked its whole file, as one that guards against a second job may, or a part. */
CASE(under_the_programs_own_lock) {
    for (int length = 0; length <= 100; length += 100) {
        int *want = prefill(), fd = open(path, O_RDWR);
        MPI_File file = open_file(MPI_MODE_RDWR);
        view_first_halves(file);
        if (rank == 0 && !strcmp(hint_in_effect(file, "adio_driver"), "ufs"))
            SAME(fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_len = length}), 0);
        if (rank == 0) write_ints(file, 0, series(COUNT, 1, 0), COUNT);
        close_file(&file);
        close(fd);
        expect_both(want, 1, 0);
    }
}
