/* Long writes, which pass the kernel's pages by where the client runs in user space. */
#include "support/cases.h"

enum { LONG = 3 * MIB / 4 + 333 };

CASE(they_replace_the_pages_that_were_read_before) {
    MPI_File file = open_ints(NEW_FILE);
    for (int round = 1; round <= 3; round++) {
        int *values = series(LONG, round * ranks + rank, 5), last = -round;
        write_ints(file, rank * LONG, values, LONG);
        expect_read(file, rank * LONG, values, LONG);
        write_ints(file, rank * LONG + 1, &last, 1);
        expect_read(file, rank * LONG + 1, &last, 1);
    }
    close_file(&file);
}

/* The first node does not know how long the last has made the file. */
CASE(one_that_fails_cuts_no_other_nodes_bytes) {
    enum { FAR = 4 * LONG };
    int far = 7, found = 0;
    char *bytes = mmap(NULL, 4 * LONG, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(bytes, MIB, PROT_NONE);
    MPI_File file = open_ints(NEW_FILE);
    if (rank == ranks - 1) {
        MPI_File own = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
        OK(MPI_File_write_at(own, 4L * FAR, &far, 1, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_close(&own));
    }
    MPI_Barrier(WORLD);
    if (rank == 0) FAILS(MPI_File_write_at(file, 0, bytes, LONG, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "Bad address");
    close_file(&file);
    munmap(bytes, 4 * LONG);
    SAME(get_from_server(4L * FAR, &found, sizeof found), sizeof found);
    SAME(found, far);
}
