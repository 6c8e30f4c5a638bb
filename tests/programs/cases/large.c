/* Offsets and transfers past 2 and 4 GiB. */
#include "support/cases.h"

enum { LARGE = 4097 }; /* MiB */

/* A zeroed buffer of any size that takes 2 MiB of memory: all but its last MiB share one MiB. */
static char *huge_buffer(size_t mebibytes) {
    int fd = memfd_create("buffer", 0);
    char *base = mmap(NULL, mebibytes * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int good = base != MAP_FAILED && ftruncate(fd, 2 * MIB) == 0;
    for (size_t i = 0; good && i < mebibytes; i++)
        good = mmap(base + i * MIB, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
                    i + 1 == mebibytes ? MIB : 0) != MAP_FAILED;
    expect(good, "cannot map the buffer");
    close(fd);
    return base;
}

/* Displacements and strides beyond 4 GiB are kept whole. */
CASE(large_offsets) {
    MPI_Datatype far_apart;
    int *got = blank(2), *mine = series(2, 10 * rank + 1, 1);
    MPI_File file = open_file(NEW_FILE);
    MPI_Type_create_hvector(2, 1, 4 * GIB + 64, MPI_INT, &far_apart);
    view_ints(file, 5 * GIB + 4 * rank, far_apart);
    OK(MPI_File_write_all(file, mine, 2, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, got, 2, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, mine, 2);
    close_file(&file);
    SAME(int_at(5 * GIB + 4 * rank), mine[0]);
    SAME(int_at(9 * GIB + 64 + 4 * rank), mine[1]);
}

/* One collective read of more than 4 GiB delivers and counts all of it. The other ranks read nothing. */
CASE(large_read) {
    MPI_Status status = {0};
    int last = 77, count = LARGE * (MIB / 4), *got = (int *)huge_buffer(rank ? 1 : LARGE);
    put_bytes(4L * (count - 1), &last, 4);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_read_at_all(file, 0, got, rank ? 0 : count, MPI_INT, &status));
    SAME(count_of(&status, MPI_INT), rank ? 0 : count);
    if (rank == 0) SAME(got[count - 1], last);
    close_file(&file);
}

/* Writes of more than 4 GiB, blocking or not, count all of it (/dev/null, so closing may complain). */
CASE(large_write_count) {
    MPI_Status status = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    int count = LARGE * (MIB / 4);
    MPI_File file = open_device("/dev/null");
    if (rank == 0) {
        char *zeros = huge_buffer(LARGE);
        OK(MPI_File_write_at(file, 0, zeros, count, MPI_INT, &status));
        int written = count_of(&status, MPI_INT);
        SAME(written, count);
        OK(MPI_File_iwrite_at(file, 0, zeros, count, MPI_INT, &request));
        OK(MPI_Wait(&request, &status));
        int written_nonblocking = count_of(&status, MPI_INT);
        SAME(written_nonblocking, count);
    }
    MPI_File_close(&file);
}
