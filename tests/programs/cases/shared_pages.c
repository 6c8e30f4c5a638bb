/* A client may fill a page that two of its processes share from what it had read ahead for the other. That is a race. */
#include "support/cases.h"

CASE(own_write_shows_in_a_shared_page) {
    enum { BLOCK = 25000, ROWS = 400 };
    MPI_File file = open_ints(NEW_FILE);
    for (int row = 0; row < ROWS; row++) {
        MPI_Barrier(WORLD);
        for (int round = 1; round <= 2; round++) {
            int at = (row * ranks + rank) * BLOCK, *mine = series(BLOCK, at + round, round);
            write_ints(file, at, mine, BLOCK);
            expect_read(file, at, mine, BLOCK);
        }
    }
    close_file(&file);
}
