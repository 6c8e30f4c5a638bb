/* The shared pointer and flushes need an answer from another node, whatever its ranks are doing. */
#include "support/cases.h"

#include <dlfcn.h>

enum { EACH = 12 };

/* Appends the numbers after `last`, blocking and not in turns. None is 0, which a hole holds too. */
static void append(MPI_File file, int last) {
    for (int mark = last + 1; mark <= last + EACH; mark++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (mark % 2) OK(MPI_File_write_shared(file, &mark, 1, MPI_INT, MPI_STATUS_IGNORE));
        else OK(MPI_File_iwrite_shared(file, &mark, 1, MPI_INT, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
}

/* From int `at` to its end, the file holds each number from 1 to `total` once. */
static void close_and_expect_marks(MPI_File file, int at, int total) {
    int *got = blank(at + total + 1), *seen = series(total, 0, 0);
    MPI_Barrier(WORLD);
    SAME(shared_position(file), at + total);
    close_file(&file);
    SAME(get_through_mpi(got, 4 * (at + total + 1)), 4 * (at + total));
    for (int i = at; i < at + total; i++)
        if (got[i] > 0 && got[i] <= total) seen[got[i] - 1]++;
    expect_ints("tally", seen, series(total, 1, 0), total);
}

CASE(ordered_writes) {
    enum { COUNT = 100, ROUNDS = 8 };
    MPI_File file = open_ints(NEW_FILE);
    for (int round = 0; round < ROUNDS; round++) {
        int *mine = series(COUNT, (round * ranks + rank) * COUNT, 1);
        OK(MPI_File_write_ordered(file, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    }
    close_file(&file);
    expect_reopened(WORLD, series(ROUNDS * ranks * COUNT, 0, 1), ROUNDS * ranks * COUNT);
}

CASE(appends_race) {
    MPI_File file = open_ints(NEW_FILE);
    append(file, rank * EACH);
    close_and_expect_marks(file, 0, ranks * EACH);
}

CASE(appends_while_rank_0_receives) {
    MPI_File file = open_ints(NEW_FILE);
    if (rank > 0) {
        append(file, (rank - 1) * EACH);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    for (int other = 1; rank == 0 && other < ranks; other++)
        MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    close_and_expect_marks(file, 0, (ranks - 1) * EACH);
}

CASE(appends_while_the_others_are_in_a_barrier) {
    MPI_File file = open_ints(NEW_FILE);
    for (int turn = ranks - 1; turn >= 0; turn--) {
        if (turn == rank) append(file, rank * EACH);
        MPI_Barrier(WORLD);
    }
    close_and_expect_marks(file, 0, ranks * EACH);
}

/* A rank flushes what other nodes may have aggregated for it, while their ranks append. */
CASE(flush_while_the_others_append) {
    enum { BLOCK = 25000 };
    int (*iflush)(MPI_File, MPI_Offset, MPI_Offset, MPI_Request *) = dlsym(RTLD_DEFAULT, "MPIX_File_iflush");
    int *got = blank(BLOCK), marks = 0;
    MPI_File file = open_ints(NEW_FILE);
    int is_cached = strcmp(hint_in_effect(file, "adio_cache"), "disable");
    OK(MPI_File_seek_shared(file, ranks * BLOCK, MPI_SEEK_SET));
    for (int flusher = 0; flusher < ranks; flusher++, marks += (ranks - 1) * EACH) {
        MPI_Request request;
        int first = 1 + flusher * ranks, *mine = series(BLOCK, first + rank, 1 + flusher);
        doing("rank %d flushes", flusher);
        OK(MPI_File_write_at_all(file, rank * BLOCK, mine, BLOCK, MPI_INT, MPI_STATUS_IGNORE));
        if (rank == flusher) {
            OK(iflush(file, 4L * rank * BLOCK, 4L * BLOCK, &request));
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        } else {
            append(file, marks + (rank - (rank > flusher)) * EACH);
        }
        MPI_Barrier(WORLD);
        /* Without a cache the request promises nothing. */
        if (is_cached && far_rank() == flusher) {
            SAME(get_from_server(4L * flusher * BLOCK, got, 4 * BLOCK), 4 * BLOCK);
            expect_ints("file", got, series(BLOCK, first + flusher, 1 + flusher), BLOCK);
        }
        MPI_Barrier(WORLD);
    }
    close_and_expect_marks(file, ranks * BLOCK, marks);
}
