/* What is left to MPI_Finalize. Each case's file must hold 0, 1, 2, ... once the job has ended; the caller checks. */
#include "support/cases.h"

enum { COUNT = 30000 };

static MPI_File open_dealt(int mode) {
    MPI_File file = open_file(mode);
    view_dealt(file, 3);
    return file;
}

static int write_and_close(MPI_Comm comm, int key, void *file, void *state) {
    (void)comm, (void)key, (void)state;
    OK(MPI_File_write_all(*(MPI_File *)file, dealt(COUNT, 3), COUNT, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(file));
    return MPI_SUCCESS;
}

/* Libraries such as HDF5 finish their files in a callback of MPI_Finalize, set up before any file was opened. */
CASE(closed_by_a_callback) {
    static MPI_File file;
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, write_and_close, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &file);
    file = open_dealt(NEW_FILE);
}

/* Expectation: a file that is never closed loses nothing. */
CASE(left_open) { OK(MPI_File_write_all(open_dealt(NEW_FILE), dealt(COUNT, 3), COUNT, MPI_INT, MPI_STATUS_IGNORE)); }

/* Expectation: nor does a write whose request was freed. */
CASE(left_writing) {
    MPI_Request request;
    OK(MPI_File_iwrite(open_dealt(NEW_FILE), dealt(COUNT, 3), COUNT, MPI_INT, &request));
    OK(MPI_Request_free(&request));
}

/* Expectation: ranks may have different files open. */
CASE(left_open_by_one_rank) {
    if (rank < ranks - 1) return;
    MPI_File file = open_with(MPI_COMM_SELF, NEW_FILE, MPI_INFO_NULL);
    OK(MPI_File_write(file, series(COUNT * ranks, 0, 1), COUNT * ranks, MPI_INT, MPI_STATUS_IGNORE));
}
