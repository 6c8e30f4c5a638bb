/* A rank sees its own writes, in their order and with no sync, whichever node aggregated them. */
#include "support/cases.h"

enum { BLOCK = 25000 };

/* Where this rank's block of a row starts. */
static int block_in(int row) { return (row * ranks + rank) * BLOCK; }

CASE(own_write_then_read) {
    MPI_File file = open_ints(NEW_FILE);
    FOR_EACH_BASIC_KIND(kind) {
        /* The second write replaces bytes that the client has read. */
        for (int round = 1; round <= 2; round++) {
            int at = block_in(kind - kinds), *mine = series(BLOCK, at + round, round);
            OK(transfer(kind, WRITE, file, at, mine, BLOCK, MPI_INT, NULL));
            expect_read(file, at, mine, BLOCK);
        }
    }
    close_file(&file);
}

CASE(own_write_then_read_all) {
    MPI_File file = open_ints(NEW_FILE);
    FOR_EACH_BASIC_KIND(kind) {
        MPI_Status status;
        int *mine = series(BLOCK, rank, 1 + (kind - kinds)), *got = blank(BLOCK);
        write_ints(file, block_in(0), mine, BLOCK);
        OK(transfer(kind, READ, file, block_in(0), got, BLOCK, MPI_INT, &status));
        SAME(count_of(&status, MPI_INT), BLOCK);
        expect_ints("buffer", got, mine, BLOCK);
    }
    close_file(&file);
}

/* Interleaved ranks leave a collective call no way around two-phase I/O. */
CASE(own_interleaved_writes) {
    enum { COUNT = 2000, RUN = 250 };
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, RUN);
    FOR_EACH_BASIC_KIND(kind) {
        if (!kind->collective || kind->pointer == ORDERED) continue;
        int *first = series(COUNT, rank, 2 * (kind - kinds)), *second = series(COUNT, rank, 2 * (kind - kinds) + 1);
        int *got = blank(COUNT);
        OK(transfer(kind, WRITE, file, 0, first, COUNT, MPI_INT, NULL));
        expect_read(file, 0, first, COUNT);
        write_ints(file, 0, second, COUNT);
        OK(transfer(kind, READ, file, 0, got, COUNT, MPI_INT, NULL));
        expect_ints("buffer", got, second, COUNT);
    }
    close_file(&file);
}

/* A collective write of nothing does not hide the write before it from a client that has read the old bytes. */
CASE(own_write_outlasts_an_empty_write) {
    enum { COUNT = 2000, RUN = 250 };
    int *first = series(COUNT, rank + 1, ranks), *second = series(COUNT, COUNT * ranks + rank + 1, ranks);
    int *got = blank(COUNT);
    MPI_Request request;
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, RUN);
    OK(MPI_File_write_at_all(file, 0, first, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("first buffer", got, first, COUNT);
    OK(MPI_File_iwrite_at_all(file, 0, second, COUNT, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at_all(file, 0, NULL, 0, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("second buffer", got, second, COUNT);
    close_file(&file);
}

/* No read comes between the two writes of a block, since a read may put them in order. */
static void later_write_wins(int collective_is_later) {
    int rows = 0, *earlier = series(BLOCK, -2, 0);
    MPI_File file = open_ints(NEW_FILE);
    FOR_EACH_BASIC_KIND(kind) {
        if (!kind->collective) continue;
        int at = block_in(rows++), *later = series(BLOCK, at, 1);
        if (collective_is_later) write_ints(file, at, earlier, BLOCK);
        OK(transfer(kind, WRITE, file, at, collective_is_later ? later : earlier, BLOCK, MPI_INT, NULL));
        if (!collective_is_later) write_ints(file, at, later, BLOCK);
    }
    doing("after close");
    close_file(&file);
    expect_reopened(WORLD, series(rows * ranks * BLOCK, 0, 1), rows * ranks * BLOCK);
}

CASE(independent_write_wins_over_collective) { later_write_wins(0); }

CASE(collective_write_wins_over_independent) { later_write_wins(1); }

CASE(own_size) {
    MPI_File file = open_ints(NEW_FILE);
    FOR_EACH_BASIC_KIND(kind) {
        int at = block_in(kind - kinds);
        OK(transfer(kind, WRITE, file, at, series(BLOCK, at, 1), BLOCK, MPI_INT, NULL));
        expect(size_of(file) >= 4L * (at + BLOCK), "the file ends before the rank's own write");
    }
    close_file(&file);
}
