/* What one node has written or resized reaches another, which has read the old bytes. */
#include "support/cases.h"

enum { BLOCK = 25000, ROUNDS = 6 };

static void order_by_barrier(MPI_File file) {
    (void)file;
    MPI_Barrier(WORLD);
}

static void hand_over(int atomic) {
    void (*order)(MPI_File) = atomic ? order_by_barrier : sync_barrier_sync;
    MPI_File file = open_ints(NEW_FILE);
    OK(MPI_File_set_atomicity(file, atomic));
    FOR_EACH_BASIC_KIND(kind) {
        /* Every other write extends the file. */
        int step = 1 + (kind - kinds), row = step / 2 * ranks * BLOCK;
        OK(transfer(kind, WRITE, file, row + rank * BLOCK, series(BLOCK, rank, step), BLOCK, MPI_INT, NULL));
        order(file);
        SAME(size_of(file), 4L * (row + ranks * BLOCK));
        expect_read(file, row + far_rank() * BLOCK, series(BLOCK, far_rank(), step), BLOCK);
        order(file);
    }
    close_file(&file);
}

CASE(by_sync_barrier_sync) { hand_over(0); }

CASE(by_atomic_mode) { hand_over(1); }

/* HDF5 relies on this where it fills compressed chunks. Short and long runs take different routes. */
CASE(by_a_view_after_a_collective_write) {
    const int counts[] = {100, BLOCK, 1500000};
    MPI_File file = open_with(WORLD, NEW_FILE, hint("adio_cache", "disable"));
    view_ints(file, 0, MPI_INT);
    for (int round = 0; round < 2 * LENGTH(counts); round++) {
        int count = counts[round / 2];
        OK(MPI_File_write_at_all(file, rank * count, series(count, rank, round), count, MPI_INT, MPI_STATUS_IGNORE));
        view_ints(file, 0, MPI_INT);
        expect_read(file, far_rank() * count, series(count, far_rank(), round), count);
        MPI_Barrier(WORLD);
    }
    close_file(&file);
}

/* All ranks write the same runs at once. Each read finds the whole of one write. */
CASE(atomic_strided_race) {
    enum { RUN = 16, COUNT = 8 * RUN, STRIDE = 20000 };
    MPI_Datatype run;
    int *got = blank(COUNT);
    MPI_Type_contiguous(RUN, MPI_INT, &run);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, resized(run, 0, STRIDE));
    OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < 3 * ROUNDS; round++) {
        write_ints(file, 0, series(COUNT, 1 + round * ranks + rank, 0), COUNT);
        OK(MPI_File_read_at(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        expect(got[0] > round * ranks, "a read found %d in round %d", got[0], round);
        expect_ints("buffer", got, series(COUNT, got[0], 0), COUNT);
        MPI_Barrier(WORLD);
    }
    close_file(&file);
    MPI_Type_free(&run);
}

/* A cut and a later extension leave zeros, where the clients had the old bytes and the old size. */
CASE(resizes) {
    int total = ranks * BLOCK, *got = blank(2 * total);
    MPI_File file = open_ints(NEW_FILE);
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Status status;
        int kept = 1000 * round, grown = total + kept, *want = series(grown, round, 1);
        doing("round %d", round);
        write_ints(file, rank * BLOCK, want + rank * BLOCK, BLOCK);
        sync_barrier_sync(file);
        expect_read(file, 0, want, total);
        MPI_Barrier(WORLD);

        OK(MPI_File_set_size(file, 4L * kept));
        SAME(size_of(file), 4L * kept);
        OK(MPI_File_read_at(file, 0, got, total, MPI_INT, &status));
        SAME(count_of(&status, MPI_INT), kept);
        MPI_Barrier(WORLD);

        OK((round % 2 ? MPI_File_set_size : MPI_File_preallocate)(file, 4L * grown));
        SAME(size_of(file), 4L * grown);
        memset(want + kept, 0, 4L * total);
        expect_read(file, 0, want, grown);
        MPI_Barrier(WORLD);
    }
    close_file(&file);
}

/* A client keeps the page that it wrote into, though another node has written there too. */
CASE(neighbours_after_reopen) {
    for (int round = 0; round < 2 * ROUNDS; round++) {
        use_numbered_name(round);
        MPI_File file = open_ints(NEW_FILE);
        write_ints(file, rank, &(int){round + 1 + rank}, 1);
        close_file(&file);
        expect_reopened(WORLD, series(ranks, round + 1, 1), ranks);
    }
}

/* Expectation: where so little is read that each rank does it for itself, it still finds what another node has
 * written since its last read. */
CASE(unaggregated_read_all_after_a_far_write) {
    enum { EACH = 2000 };
    int *got = blank(EACH);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, MPI_INT);
    if (!strcmp(hint_in_effect(file, "adio_cache"), "relaxed")) return close_file(&file);
    for (int round = 0; round < 3; round++) {
        write_ints(file, rank * EACH, series(EACH, rank, round), EACH);
        OK(MPI_File_read_at_all(file, far_rank() * EACH, got, EACH, MPI_INT, MPI_STATUS_IGNORE));
        expect_ints("buffer", got, series(EACH, far_rank(), round), EACH);
    }
    close_file(&file);
}
