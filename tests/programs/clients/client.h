/* What the clients' programs share.
 *
 *   mpiexec -n N PROGRAM write|read FILE
 *
 * Each stores a grid whose cell holds its own index, a rank taking a block of columns, or checks it.
 */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 200, OWN_COLUMNS = 50 };

#define REQUIRE(condition)                                                             \
    do {                                                                               \
        if (condition) break;                                                          \
        fprintf(stderr, "%s:%d: rank %d: %s\n", __FILE__, __LINE__, rank, #condition); \
        MPI_Abort(MPI_COMM_WORLD, 1);                                                  \
    } while (0)

static int rank, ranks, columns;
static int block[ROWS][OWN_COLUMNS], got[ROWS][OWN_COLUMNS];

static void write_file(const char *name);
static void read_file(const char *name);

/* Whether the first rows of `got` are right. Clears it for the next read. */
static int got_rows(int rows) {
    int right = !memcmp(got, block, rows * sizeof *block);
    memset(got, 0, sizeof got);
    return right;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    REQUIRE(argc == 3);
    columns = ranks * OWN_COLUMNS;
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < OWN_COLUMNS; column++)
            block[row][column] = row * columns + rank * OWN_COLUMNS + column;
    (strcmp(argv[1], "write") ? read_file : write_file)(argv[2]);
    return MPI_Finalize();
}
