/* Writes that the system refuses: nobody hangs, and no loss goes unreported. */
#include "support/cases.h"

/* Makes this rank's writes past `bytes` fail with EFBIG; RLIM_INFINITY lifts the limit. */
static void limit_file_size(rlim_t bytes) {
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    expect(setrlimit(RLIMIT_FSIZE, &limit) == 0, "cannot set the file size limit");
}

/* Closes a file meant to hold 0, 1, 2, ...: it is whole, or some rank has been told otherwise. */
static void expect_whole_or_reported(MPI_File file, int reported, int count) {
    reported |= MPI_File_sync(file) != MPI_SUCCESS;
    reported |= MPI_File_close(&file) != MPI_SUCCESS;
    limit_file_size(RLIM_INFINITY);
    expect(on_any_rank(reported) || file_holds(series(count, 0, 1), count),
           "data was lost, but every call succeeded with a full count");
}

/* Expectation: a write to a full device gives an error, at the latest on closing. */
CASE(full_write) {
    MPI_File file = open_device("/dev/full");
    int failed = MPI_File_write_at(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE) != MPI_SUCCESS;
    failed |= MPI_File_close(&file) != MPI_SUCCESS;
    expect(failed, "the write and the close both succeeded");
}

/* Expectation: a nonblocking write to a full device completes and gives an error, at the latest on closing. */
CASE(full_iwrite) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File file = open_device("/dev/full");
    int failed =
        MPI_File_iwrite_at(file, 4 * rank, &rank, 1, MPI_INT, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE);
    failed |= MPI_File_close(&file) != MPI_SUCCESS;
    expect(failed, "the write, the wait and the close all succeeded");
}

/* Expectation: a strided write that fails halfway on one rank is reported. */
CASE(limit_write_view) {
    enum { COUNT = MIB / 4 };
    MPI_Status status;
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 1024);
    if (rank == 0) limit_file_size(MIB);
    int reported =
        MPI_File_write(file, dealt(COUNT, 1024), COUNT, MPI_INT, &status) || count_of(&status, MPI_INT) != COUNT;
    expect_whole_or_reported(file, reported, COUNT * ranks);
}

/* Expectation: a nonblocking write that fails halfway on one rank completes and is reported. */
CASE(limit_iwrite) {
    enum { COUNT = MIB / 2 };
    MPI_Status status;
    MPI_Request request;
    MPI_File file = open_file(NEW_FILE);
    if (rank == 0) limit_file_size(MIB);
    int reported =
        MPI_File_iwrite_at(file, 4L * COUNT * rank, series(COUNT, COUNT * rank, 1), COUNT, MPI_INT, &request) ||
        MPI_Wait(&request, &status) || count_of(&status, MPI_INT) != COUNT;
    expect_whole_or_reported(file, reported, COUNT * ranks);
}

/* Expectation: one rank failing in an early round of a collective write hangs nobody and is reported. */
CASE(limit_write_all) {
    enum { COUNT = MIB };
    MPI_Status status;
    MPI_File file = open_hinted(NEW_FILE, "cb_buffer_size", "262144");
    view_dealt(file, 1024);
    if (rank == 0) limit_file_size(MIB);
    int reported =
        MPI_File_write_all(file, dealt(COUNT, 1024), COUNT, MPI_INT, &status) || count_of(&status, MPI_INT) != COUNT;
    expect_whole_or_reported(file, reported, COUNT * ranks);
}

/* Expectation: every kind of write to a full device gives MPI_ERR_NO_SPACE to every rank that had data. */
CASE(full_in_every_kind) {
    MPI_File file = open_device("/dev/full");
    view_ints(file, 0, resized(MPI_INT, 0, 8));
    FOR_EACH_KIND(kind) {
        FAILS(transfer(kind, WRITE, file, 16 * rank, blank(16), 16, MPI_INT, NULL), MPI_ERR_NO_SPACE, strerror(ENOSPC));
    }
    MPI_File_close(&file);
}
