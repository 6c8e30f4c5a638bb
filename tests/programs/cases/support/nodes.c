#include "cases.h"

#include <dlfcn.h>

int far_rank(void) { return (rank + ranks / 2) % ranks; }

MPI_File open_ints(int mode) {
    MPI_File file = open_file(mode);
    view_ints(file, 0, MPI_INT);
    return file;
}

void write_ints(MPI_File file, MPI_Offset at, const int *values, int count) {
    OK(MPI_File_write_at(file, at, values, count, MPI_INT, MPI_STATUS_IGNORE));
}

void expect_read(MPI_File file, MPI_Offset at, const int *want, int count) {
    MPI_Status status;
    int *got = blank(count);
    OK(MPI_File_read_at(file, at, got, count, MPI_INT, &status));
    SAME(count_of(&status, MPI_INT), count);
    expect_ints("buffer", got, want, count);
    free(got);
}

void expect_reopened(MPI_Comm comm, const int *want, int count) {
    MPI_File file = open_with(comm, MPI_MODE_RDONLY, MPI_INFO_NULL);
    SAME(size_of(file), 4L * count);
    expect_read(file, 0, want, count);
    OK(MPI_File_close(&file));
    MPI_Barrier(comm);
}

long get_through_mpi(void *bytes, int size) {
    MPI_Status status = {0};
    MPI_File file = open_with(MPI_COMM_SELF, MPI_MODE_RDONLY, MPI_INFO_NULL);
    OK(MPI_File_read_at(file, 0, bytes, size, MPI_BYTE, &status));
    OK(MPI_File_close(&file));
    return count_of(&status, MPI_BYTE);
}

ssize_t get_from_server(off_t at, void *bytes, size_t size) {
    struct statx fresh;
    int fd = open(path, O_RDONLY);
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &fresh);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    ssize_t got = pread(fd, bytes, size, at);
    close(fd);
    return got;
}

MPI_Request start_prefetch(MPI_File file) {
    int (*iprefetch)(MPI_File, MPI_Offset, MPI_Offset, MPI_Request *) = dlsym(RTLD_DEFAULT, "MPIX_File_iprefetch");
    MPI_Request request = MPI_REQUEST_NULL;
    if (iprefetch) OK(iprefetch(file, 0, 0, &request));
    return request;
}
