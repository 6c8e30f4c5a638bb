/* A page that one rank refreshes while its neighbour is using it. Each case is a race, with two ranks on each node. */
#include "support/cases.h"

enum { ROUNDS = 40, SPARE_INT = 4 * MAX_RANKS };

/* The kernel does not drop a page that is in use. Odd ranks read back what an aggregator of another node may have
 * written for them, while their even neighbours keep at a spare int of the page, through `busy`. */
static void read_beside(MPI_File file, MPI_File busy, enum direction direction) {
    int mine[2], spare = 0, page[1024];
    MPI_Datatype apart;
    MPI_Type_vector(2, 1, ranks, MPI_INT, &apart);
    view_ints(file, 4L * rank, resized(apart, 0, 4L * SPARE_INT));
    MPI_Type_free(&apart);
    for (int round = 1; round <= ROUNDS; round++) {
        doing("round %d", round);
        mine[0] = round, mine[1] = -round;
        OK(MPI_File_write_at_all(file, 0, mine, 2, MPI_INT, MPI_STATUS_IGNORE));
        if (rank % 2) {
            MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
            expect_read(file, 0, mine, 2);
            MPI_Send(NULL, 0, MPI_INT, rank - 1, 0, WORLD);
            continue;
        }
        MPI_Offset at = busy == file ? 2 : SPARE_INT + rank;
        MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
        for (int is_read = 0; !is_read; MPI_Iprobe(rank + 1, 0, WORLD, &is_read, MPI_STATUS_IGNORE)) {
            if (direction == WRITE) write_ints(busy, at, &spare, 1);
            else for (int i = 0; i < 100; i++) OK(MPI_File_read_at(busy, 0, page, 1024, MPI_INT, MPI_STATUS_IGNORE));
        }
        MPI_Recv(NULL, 0, MPI_INT, rank + 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

CASE(own_write_shows_beside_a_writer) {
    MPI_File file = open_file(NEW_FILE);
    read_beside(file, file, WRITE);
    close_file(&file);
}

static void read_beside_another_open(enum direction direction) {
    MPI_File file = open_file(NEW_FILE), busy = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
    view_ints(busy, 0, MPI_INT);
    read_beside(file, busy, direction);
    close_file(&busy);
    close_file(&file);
}

CASE(own_write_shows_beside_a_writer_of_another_open) { read_beside_another_open(WRITE); }
CASE(own_write_shows_beside_a_reader_of_another_open) { read_beside_another_open(READ); }
