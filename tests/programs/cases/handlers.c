/* Error handlers. */
#include "support/cases.h"

static int handler_calls, handler_class;
static MPI_File handler_file;

static void note_error(MPI_File *file, int *code, ...) {
    handler_calls++;
    handler_file = *file;
    handler_class = class_of(*code);
}

static void install_handler(MPI_File file) {
    MPI_Errhandler handler;
    handler_calls = 0;
    OK(MPI_File_create_errhandler(note_error, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    OK(MPI_Errhandler_free(&handler));
}

/* The handler on MPI_FILE_NULL hears failed opens, with MPI_FILE_NULL, and passes to files opened later. */
CASE(handler_default) {
    MPI_File file;
    install_handler(MPI_FILE_NULL);
    MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    SAME(handler_calls, 1);
    SAME(handler_class, MPI_ERR_NO_SUCH_FILE);
    expect(handler_file == MPI_FILE_NULL, "the handler did not get MPI_FILE_NULL");
    put_ints(&ranks, 1);
    file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
    MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    SAME(handler_calls, 2);
    expect(handler_file == file, "the handler did not get the file");
    close_file(&file);
}

/* MPI_File_call_errhandler runs the file's handler and returns MPI_SUCCESS. */
CASE(handler_called) {
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_call_errhandler(file, MPI_ERR_IO));
    install_handler(file);
    OK(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    SAME(handler_calls, 1);
    SAME(handler_class, MPI_ERR_QUOTA);
    close_file(&file);
}
