/* Expectation: under adio_cache=relaxed, a full cache writes no short run to the file by itself, whatever the other
 * ranks are doing. */
#include "support/cases.h"

enum { TURNS = 12000, EACH = 25 };

/* A node writes about ten times as much. */
static MPI_File open_small(const char *close_policy) {
    MPI_Info info = hint("adio_cache", "relaxed");
    MPI_Info_set(info, "adio_cache_flush", "onclose");
    MPI_Info_set(info, "adio_cache_size", "256K");
    MPI_Info_set(info, "adio_cache_close", close_policy);
    MPI_File file = open_with(WORLD, NEW_FILE, info);
    view_ints(file, 0, MPI_INT);
    return file;
}

static void write_in_turns(MPI_File file, const int *values) {
    for (int at = rank * EACH; at < TURNS * ranks * EACH; at += ranks * EACH) write_ints(file, at, values + at, EACH);
}

static void expect_nothing_stored(void) {
    char byte;
    MPI_Barrier(WORLD);
    SAME(get_from_server(0, &byte, 1), 0);
    MPI_Barrier(WORLD);
}

static void expect_few_calls_since(long before) {
    expect(write_calls() - before < TURNS / 40, "the flush took %ld calls", write_calls() - before);
}

CASE(ranks_read_what_they_have_spilled_and_the_newest_wins) {
    int total = TURNS * ranks * EACH, *values = series(total, 0, 1);
    MPI_Offset size;
    MPI_File file = open_small("wait");
    write_in_turns(file, series(total, -1, 0));
    write_in_turns(file, values);
    for (int at = rank * EACH; at < total; at += 97 * ranks * EACH) expect_read(file, at, values + at, EACH);
    OK(MPI_File_get_size(file, &size));
    expect(size >= 4L * (total - ranks * EACH), "the size is %lld", (long long)size);
    expect_nothing_stored();
    long before = write_calls();
    sync_barrier_sync(file);
    expect_few_calls_since(before);
    expect_read(file, 0, values, total);
    close_file(&file);
}

/* The others wait outside adio meanwhile. */
CASE(the_ranks_write_one_after_the_other_and_defer_the_close) {
    int total = TURNS * ranks * EACH, *values = series(total, 0, 1);
    MPI_File file = open_small("deferred");
    for (int writer = 0; writer < ranks; writer++) {
        if (rank == writer) write_in_turns(file, values);
        expect_nothing_stored();
    }
    long before = write_calls();
    close_file(&file);
    expect_reopened(WORLD, values, total);
    expect_few_calls_since(before);
}

/* Each write takes a record, so the journal fills up first. */
CASE(irregular_runs_and_a_cut) {
    int *values = series(TURNS * ranks * EACH, 0, 1), total = 0;
    MPI_File file = open_small("wait");
    for (int turn = 0; turn < TURNS * ranks; turn++) {
        int count = 1 + (turn / ranks * 7 + turn % ranks) % EACH;
        if (turn % ranks == rank) write_ints(file, total, values + total, count);
        total += count;
    }
    expect_nothing_stored();
    long before = write_calls();
    OK(MPI_File_set_size(file, 4L * (total - 5)));
    expect_few_calls_since(before);
    close_file(&file);
    expect_reopened(WORLD, values, total - 5);
}

/* An aggregator has several chunks, and a node several loads of extents. */
CASE(a_nonblocking_strided_write_of_many_times_the_cache) {
    enum { RUN = 64, COUNT = 20000 * RUN };
    int *mine = dealt(COUNT, RUN);
    MPI_Request request;
    MPI_File file = open_small("wait");
    view_dealt(file, RUN);
    OK(MPI_File_iwrite_at(file, 0, mine, COUNT, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_read(file, 0, mine, COUNT);
    expect_nothing_stored();
    long before = write_calls();
    close_file(&file);
    expect_few_calls_since(before);
    expect_reopened(WORLD, series(ranks * COUNT, 0, 1), ranks * COUNT);
}
