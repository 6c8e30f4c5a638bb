/* Long writes, which on GlusterFS and MooseFS pass the kernel's pages by if they are aligned and lie within the file. */
#include "support/cases.h"

enum { PAGE = 4096, LONG = 3 * MIB / 4 + 333 };

/* Room for `LONG` ints that lie in their pages as they would in the file from the int `at` on. */
static int *pages_for(int at) {
    char *pages = mmap(NULL, 4 * LONG + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (int *)(pages + 4 * at % PAGE);
}

static int is_in_page_cache(off_t byte) {
    unsigned char state = 0;
    int fd = open(path, O_RDONLY);
    void *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, byte / PAGE * PAGE);
    SAME(mincore(page, PAGE, &state), 0);
    munmap(page, PAGE);
    close(fd);
    return state & 1;
}

CASE(they_replace_the_pages_that_were_read_before) {
    MPI_File file = open_ints(NEW_FILE);
    int *values = pages_for(rank * LONG);
    OK(MPI_File_set_size(file, 4L * ranks * LONG));
    for (int round = 1; round <= 3; round++) {
        int last = -round;
        memcpy(values, series(LONG, round * ranks + rank, 5), 4 * LONG);
        write_ints(file, rank * LONG, values, LONG);
        expect(!is_in_page_cache(4L * rank * LONG + MIB), "the write went through the pages");
        expect_read(file, rank * LONG, values, LONG);
        write_ints(file, rank * LONG + 1, &last, 1);
        expect_read(file, rank * LONG + 1, &last, 1);
    }
    close_file(&file);
}

/* The first node has seen a longer file and its cut, but not how long the last has made it since. */
CASE(one_that_fails_cuts_no_other_nodes_bytes) {
    enum { FAR = 4 * LONG };
    int far = 7, found = 0, *values = pages_for(0);
    MPI_File file = open_ints(NEW_FILE);
    OK(MPI_File_set_size(file, 4L * LONG));
    if (rank == 0) write_ints(file, 0, values, LONG);
    OK(MPI_File_set_size(file, 0));
    if (rank == ranks - 1) {
        MPI_File own = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
        OK(MPI_File_write_at(own, 4L * FAR, &far, 1, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_close(&own));
    }
    MPI_Barrier(WORLD);
    mprotect(values, MIB, PROT_NONE);
    if (rank == 0) FAILS(MPI_File_write_at(file, 0, values, LONG, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "Bad address");
    close_file(&file);
    SAME(get_from_server(4L * FAR, &found, sizeof found), sizeof found);
    SAME(found, far);
}
