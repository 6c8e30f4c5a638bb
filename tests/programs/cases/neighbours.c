/* No write changes bytes that are not its own, though nodes write into the same pages at once. */
#include "support/cases.h"

enum { RUN = 10, COUNT = 2500 };

static void close_and_expect_series(MPI_File file, int first, int count) {
    close_file(&file);
    expect_reopened(WORLD, series(count, first, 1), count);
}

static int *dealt_from(int first) {
    int *values = dealt(COUNT, RUN);
    for (int i = 0; i < COUNT; i++) values[i] += first;
    return values;
}

CASE(neighbours_in_a_page) {
    enum { TURNS = 50, EACH = 25 };
    MPI_File file = open_ints(NEW_FILE);
    for (int turn = 0; turn < TURNS; turn++) {
        int at = (turn * ranks + rank) * EACH;
        write_ints(file, at, series(EACH, at, 1), EACH);
    }
    close_and_expect_series(file, 0, TURNS * ranks * EACH);
}

CASE(interleaved_collective_writes) {
    FOR_EACH_BASIC_KIND(kind) {
        if (!kind->collective || kind->pointer == ORDERED) continue;
        int first = kind - kinds;
        MPI_File file = open_file(NEW_FILE);
        view_dealt(file, RUN);
        OK(transfer(kind, WRITE, file, 0, dealt_from(first), COUNT, MPI_INT, NULL));
        close_and_expect_series(file, first, ranks * COUNT);
    }
}

/* Each rank opens the file alone, as PnetCDF's independent mode does. Locks that cover one node cannot guard a sieve. */
CASE(sieving_opened_alone) {
    MPI_Info sieving = hint("romio_ds_write", "enable");
    MPI_File file = open_file(NEW_FILE);
    close_file(&file);
    for (int round = 0; round < 3; round++) {
        file = open_with(MPI_COMM_SELF, NEW_FILE, sieving);
        view_dealt(file, RUN);
        MPI_Barrier(WORLD);
        write_ints(file, 0, dealt_from(round), COUNT);
        close_and_expect_series(file, round, ranks * COUNT);
    }
    MPI_Info_free(&sieving);
}

/* The first ranks sieve, while the others write into the holes a run at a time. */
CASE(sieving_beside_contiguous_writers) {
    enum { RUNS_A_CALL = 10, USED = 100 * RUN };
    int sieves = rank < ranks / 2;
    for (int round = 0; round < 3; round++) {
        int *mine = dealt_from(round);
        MPI_File file = open_hinted(NEW_FILE, "romio_ds_write", "enable");
        if (sieves) view_dealt(file, RUN);
        else view_ints(file, 0, MPI_INT);
        for (int i = 0; i < USED; i += RUN) {
            if (i % (RUNS_A_CALL * RUN) == 0) MPI_Barrier(WORLD);
            if (!sieves) write_ints(file, mine[i] - round, mine + i, RUN);
            else if (i % (RUNS_A_CALL * RUN) == 0) write_ints(file, i, mine + i, RUNS_A_CALL * RUN);
        }
        close_and_expect_series(file, round, ranks * USED);
    }
}
