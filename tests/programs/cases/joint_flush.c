/* Expectation: under adio_cache=relaxed, small writes that interleave between nodes reach the store as large ones. */
#include "support/cases.h"

#include <glob.h>

static MPI_File open_lazily(void) {
    MPI_Info info = hint("adio_cache", "relaxed");
    MPI_Info_set(info, "adio_cache_flush", "onclose");
    MPI_File file = open_with(WORLD, NEW_FILE, info);
    view_ints(file, 0, MPI_INT);
    return file;
}

static void write_in_turns(MPI_File file, int turns, int each, int first) {
    int *values = series(turns * ranks * each, first, 1);
    for (int at = rank * each; at < turns * ranks * each; at += ranks * each) write_ints(file, at, values + at, each);
}

/* The second round is longer than the first, whose end every client then remembers. */
CASE(small_writes_are_merged_and_the_newest_wins) {
    enum { TURNS = 400, EACH = 25 };
    MPI_File file = open_lazily();
    for (int round = 1; round <= 2; round++) {
        int total = round * TURNS * ranks * EACH;
        write_in_turns(file, round * TURNS, EACH, -1);
        write_in_turns(file, round * TURNS, EACH, round);
        long before = write_calls();
        OK(MPI_File_sync(file));
        long calls = write_calls() - before;
        expect(calls < TURNS / 8, "the sync took %ld calls", calls);
        expect_read(file, rank * EACH, series(EACH, round + rank * EACH, 1), EACH);
        sync_barrier_sync(file);
        expect_read(file, 0, series(total, round, 1), total);
        MPI_Barrier(WORLD);
    }
    close_file(&file);
}

/* Its own flush would begin after 0.1 s. A stall of that length among its writes begins one too, hence the attempts. */
CASE(a_node_that_waits_for_a_later_one_does_not_flush_alone) {
    enum { TURNS = 50, EACH = 25, ATTEMPTS = 5 };
    for (int closes = 0; closes < 2; closes++) {
        int stored = 1;
        for (int attempt = 0; stored && attempt < ATTEMPTS; attempt++) {
            char byte;
            use_numbered_name(closes * ATTEMPTS + attempt);
            MPI_File file = open_with(WORLD, NEW_FILE, hint("adio_cache", "relaxed"));
            view_ints(file, 0, MPI_INT);
            if (rank >= ranks / 2) usleep(500000);
            stored = rank >= ranks / 2 && get_from_server(0, &byte, 1) != 0;
            write_in_turns(file, TURNS, EACH, 0);
            if (!closes) OK(MPI_File_sync(file));
            close_file(&file);
            expect_reopened(WORLD, series(TURNS * ranks * EACH, 0, 1), TURNS * ranks * EACH);
            MPI_Allreduce(MPI_IN_PLACE, &stored, 1, MPI_INT, MPI_MAX, WORLD);
        }
        expect(!stored, "the first node flushed alone in the %s", closes ? "close" : "sync");
    }
}

CASE(a_node_whose_ranks_fill_their_holes_flushes_while_it_waits) {
    enum { TURNS = 50, EACH = 25 };
    int half = ranks / 2, total = TURNS * half * EACH, *values = series(total, 0, 1), last = -1;
    MPI_File file = open_with(WORLD, NEW_FILE, hint("adio_cache", "relaxed"));
    view_ints(file, 0, MPI_INT);
    for (int at = rank * EACH; rank < half && at < total; at += half * EACH) write_ints(file, at, values + at, EACH);
    for (double start = MPI_Wtime(); rank >= half && last != total - 1 && MPI_Wtime() < start + 20; usleep(10000))
        get_from_server(4L * (total - 1), &last, 4);
    expect(rank < half || last == total - 1, "the first node has not flushed");
    close_file(&file);
    expect_reopened(WORLD, values, total);
}

CASE(a_deferred_close_merges_them_too) {
    enum { TURNS = 2000, EACH = 5 };
    const char *sizes[] = {"100M", "200K"};
    for (int i = 0; i < LENGTH(sizes); i++) {
        MPI_Info info = hint("adio_cache", "relaxed");
        MPI_Info_set(info, "adio_cache_flush", "onclose");
        MPI_Info_set(info, "adio_cache_close", "deferred");
        MPI_Info_set(info, "adio_cache_size", sizes[i]);
        MPI_File file = open_with(WORLD, NEW_FILE, info);
        view_dealt(file, EACH);
        write_ints(file, 0, series(TURNS * EACH, -1, 0), TURNS * EACH);
        write_ints(file, 0, dealt(TURNS * EACH, EACH), TURNS * EACH);
        long before = write_calls();
        close_file(&file);
        expect_reopened(WORLD, series(TURNS * ranks * EACH, 0, 1), TURNS * ranks * EACH);
        expect(write_calls() - before < TURNS / 8, "the close and its flush took %ld calls", write_calls() - before);
        use_numbered_name(i);
    }
}

CASE(a_strided_write_of_more_runs_than_the_journal_has_records) {
    enum { RUN = 2, COUNT = 100000 * RUN };
    int *mine = dealt(COUNT, RUN);
    MPI_File file = open_lazily();
    view_dealt(file, RUN);
    long before = write_calls();
    write_ints(file, 0, mine, COUNT);
    expect_read(file, 0, mine, COUNT);
    close_file(&file);
    expect(write_calls() - before < 500, "%ld calls", write_calls() - before);
    expect_reopened(WORLD, series(ranks * COUNT, 0, 1), ranks * COUNT);
}

/* A node has more runs than one exchange takes. Its ranks' runs lie apart and differ in length, so they form no pattern. */
CASE(several_windows_at_the_close) {
    enum { TURNS = 150000 };
    int place = rank % (ranks / 2) * 2 + rank / (ranks / 2), each = place + 1, before = place * each / 2;
    int turn = ranks * (ranks + 1) / 2, *mine = blank(TURNS * each);
    MPI_Datatype run;
    for (int i = 0; i < TURNS * each; i++) mine[i] = i / each * turn + before + i % each;
    MPI_File file = open_lazily();
    MPI_Type_contiguous(each, MPI_INT, &run);
    view_ints(file, 4L * before, resized(run, 0, 4L * turn));
    MPI_Type_free(&run);
    write_ints(file, 0, mine, TURNS * each);
    close_file(&file);
    expect_reopened(WORLD, series(TURNS * turn, 0, 1), TURNS * turn);
}

/* Each node then writes its own runs, of which it has more than it takes from the cache at a time. */
CASE(runs_too_far_apart_to_be_merged) {
    enum { TURNS = 45, EACH = 25000, PITCH = 4 * MIB };
    MPI_File file = open_lazily();
    for (int turn = 0; turn < TURNS; turn++)
        write_ints(file, (MPI_Offset)(turn * ranks + rank) * PITCH, series(EACH, turn * ranks + rank, 7), EACH);
    sync_barrier_sync(file);
    for (int turn = 0, far = far_rank(); turn < TURNS; turn++)
        expect_read(file, (MPI_Offset)(turn * ranks + far) * PITCH, series(EACH, turn * ranks + far, 7), EACH);
    close_file(&file);
}

CASE(only_one_node_has_scattered_writes) {
    enum { TURNS = 300, EACH = 50, HALF = TURNS * EACH * 2 };
    int *values = series(2 * HALF, 0, 1);
    put_ints(values, HALF);
    MPI_File file = open_lazily();
    for (int at = 0; rank == 0 && at < HALF; at += 2 * EACH) write_ints(file, at, series(EACH, -at, -1), EACH);
    for (int at = 0; at < HALF; at++) values[at] = at % (2 * EACH) < EACH ? -at : at;
    if (rank == ranks - 1) write_ints(file, HALF, values + HALF, HALF);
    close_file(&file);
    expect_reopened(WORLD, values, 2 * HALF);
}

/* Each aggregator has several chunks, whose edges cut runs and records. */
CASE(several_chunks_at_the_close) {
    enum { TURNS = 110, EACH = 11752 };
    MPI_File file = open_lazily();
    write_in_turns(file, TURNS, EACH, 0);
    close_file(&file);
    expect_reopened(WORLD, series(TURNS * ranks * EACH, 0, 1), TURNS * ranks * EACH);
}

/* Flips a bit of this node's first cached write to the file. */
static void flip_cached_bit(MPI_File file) {
    char pattern[PATH_MAX], byte;
    struct stat status;
    glob_t found;
    SAME(stat(path, &status), 0);
    snprintf(pattern, sizeof pattern, "%s/adio-cache-*/*%lx-*/data.0", hint_in_effect(file, "adio_cache_path"), status.st_ino);
    SAME(glob(pattern, 0, NULL, &found), 0);
    int fd = open(found.gl_pathc == 1 ? found.gl_pathv[0] : "", O_RDWR);
    SAME(pread(fd, &byte, 1, 0), 1);
    byte ^= 1;
    SAME(pwrite(fd, &byte, 1, 0), 1);
    close(fd);
    globfree(&found);
}

CASE(damaged_data_reaches_no_aggregator_and_all_stays_cached) {
    enum { TURNS = 200, EACH = 500 };
    int *values = series(TURNS * ranks * EACH, 0, 1), *stored = blank(ranks * EACH);
    MPI_File file = open_lazily();
    write_in_turns(file, TURNS, EACH, 0);
    MPI_Barrier(WORLD);
    if (rank == ranks - 1) flip_cached_bit(file);
    FAILS(MPI_File_sync(file), MPI_ERR_IO, "damaged");
    for (int i = get_from_server(0, stored, 4 * ranks * EACH) / 4 - 1; i >= 0; i--)
        expect(stored[i] == i || stored[i] == 0, "int %d is %d", i, stored[i]);
    if (rank == ranks - 1) flip_cached_bit(file);
    /* It reports the attempts that have failed in the background meanwhile, if there were any. */
    (void)MPI_File_sync(file);
    close_file(&file);
    expect_reopened(WORLD, values, TURNS * ranks * EACH);
}

/* Each half has a rank on both nodes, and wants both caches at once. */
CASE(two_communicators_flush_one_file) {
    enum { TURNS = 40, EACH = 25, ROUNDS = 15 };
    MPI_Comm half;
    MPI_File file = open_file(NEW_FILE);
    close_file(&file);
    MPI_Comm_split(WORLD, rank % 2, rank % 2 ? -rank : rank, &half);
    file = open_with(half, MPI_MODE_RDWR, hint("adio_cache", "relaxed"));
    view_ints(file, 0, MPI_INT);
    for (int round = 1; round <= ROUNDS; round++) {
        write_in_turns(file, TURNS, EACH, round);
        MPI_Barrier(WORLD);
        OK(MPI_File_sync(file));
    }
    close_file(&file);
    MPI_Comm_free(&half);
    MPI_Barrier(WORLD);
    expect_reopened(WORLD, series(TURNS * ranks * EACH, ROUNDS, 1), TURNS * ranks * EACH);
}

CASE(a_flood_of_runs_goes_past_the_cache_after_earlier_writes) {
    enum { RUN = 4, COUNT = 20000 * RUN };
    int *mine = dealt(COUNT, RUN);
    MPI_File file = open_lazily();
    view_dealt(file, RUN);
    write_ints(file, 0, series(30 * RUN, -1, 0), 30 * RUN);
    long before = write_calls();
    OK(MPI_File_write_at_all(file, 0, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    expect(write_calls() - before < 200, "each run took a call");
    expect_read(file, 0, mine, COUNT);
    close_file(&file);
    expect_reopened(WORLD, series(ranks * COUNT, 0, 1), ranks * COUNT);
}
