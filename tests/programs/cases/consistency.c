/* What a rank sees of its own writes and of the others'. */
#include "support/cases.h"

static long write_calls_so_far(void) {
    long calls = -1;
    FILE *counts = fopen("/proc/self/io", "r");
    expect(counts && fscanf(counts, "rchar: %*d wchar: %*d syscr: %*d syscw: %ld", &calls) == 1, "cannot count calls");
    if (counts) fclose(counts);
    return calls;
}

/* Concurrent writes to different bytes all survive, strided and contiguous alike. */
static void write_beside_each_other(const char *sieving) {
    enum { ROWS = 4096, ROUNDS = 8, AT_ONCE = 256 };
    int *mine = dealt(ROWS * ROUNDS, 1), total = ROWS * ROUNDS * ranks;
    put_ints(blank(total), total);
    MPI_File file = open_hinted(MPI_MODE_RDWR, "romio_ds_write", sieving);
    int sieves = !strcmp(hint_in_effect(file, "romio_ds_write"), "enable");
    if (rank == 0) view_ints(file, 0, MPI_INT);
    else view_dealt(file, 1);
    long before = write_calls_so_far();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        for (int i = round * ROWS; i < (round + 1) * ROWS; i += rank == 0 ? 1 : AT_ONCE)
            OK(MPI_File_write_at(file, rank == 0 ? mine[i] : i, mine + i, rank == 0 ? 1 : AT_ONCE, MPI_INT,
                                 MPI_STATUS_IGNORE));
    }
    long calls = write_calls_so_far() - before;
    if (sieves && rank != 0) expect(calls < ROWS * ROUNDS / 8, "%ld calls are no sieving", calls);
    expect(sieves || !getenv("MUST_SIEVE") || strcmp(sieving, "enable"), "sieving is off");
    close_file(&file);
    expect_file(series(total, 0, 1), total);
}

CASE(strided_neighbours) { write_beside_each_other("automatic"); }

CASE(sieve_neighbours) { write_beside_each_other("enable"); }

/* In atomic mode a read sees all of a concurrent strided write or none of it. */
CASE(atomic_strided) {
    enum { COUNT = 256, BLOCK = 16, STRIDE = 64 << 10, LAST = 301 };
    MPI_Datatype run;
    int *values = series(COUNT, 1, 0);
    MPI_Type_contiguous(BLOCK, MPI_INT, &run);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, resized(run, 0, STRIDE));
    if (rank == 0) OK(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    sync_barrier_sync(file);
    OK(MPI_File_set_atomicity(file, 1));
    MPI_Barrier(WORLD);
    for (int round = 2; round <= LAST; round++) {
        int before = values[0];
        if (rank == 0) OK(MPI_File_write_at(file, 0, series(COUNT, round, 0), COUNT, MPI_INT, MPI_STATUS_IGNORE));
        else OK(MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        expect(!memcmp(values, values + 1, 4 * (COUNT - 1)), "one read saw parts of two writes");
        expect(values[0] >= before, "a read saw write %d after write %d", values[0], before);
    }
    MPI_Barrier(WORLD);
    expect_read(file, 0, series(COUNT, LAST, 0), COUNT);
    close_file(&file);
    MPI_Type_free(&run);
}

/* A rank sees its own writes at once, and the others' after sync, barrier, sync, even if it read the old bytes. */
CASE(writes_become_visible) {
    int *got = blank(ranks);
    MPI_File file = open_file(NEW_FILE);
    for (int round = 1; round <= 3; round++) {
        int value = 100 * round + rank;
        OK(MPI_File_write_at(file, 4 * rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 4 * rank, got, 1, MPI_INT, MPI_STATUS_IGNORE));
        SAME(got[0], value);
        sync_barrier_sync(file);
        SAME(size_of(file), 4 * ranks);
        OK(MPI_File_read_at(file, 0, got, ranks, MPI_INT, MPI_STATUS_IGNORE));
        expect_ints("buffer", got, series(ranks, 100 * round, 1), ranks);
        sync_barrier_sync(file);
    }
    close_file(&file);
}

/* A rank reads back its own part of a collective write at once, with no sync. */
CASE(read_after_write_all) {
    int *got = blank(8);
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 2);
    for (int round = 0; round < 20; round++) {
        int *mine = series(8, 100 * round + 10 * rank, 1);
        OK(MPI_File_write_at_all(file, 0, mine, 8, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, got, 8, MPI_INT, MPI_STATUS_IGNORE));
        expect_ints("buffer", got, mine, 8);
    }
    close_file(&file);
}
