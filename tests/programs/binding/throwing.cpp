// Error handlers that throw: each runs once, and its exception passes through adio to the program.
#define MPICH_SKIP_MPICXX
#define OMPI_SKIP_MPICXX
#include <mpi.h>

static int calls;

template <class Handle> static void throw_code(Handle *, int *code, ...) {
    calls++;
    throw *code;
}

template <class Call> static bool throws(Call call) {
    calls = 0;
    try {
        call();
    } catch (int) {
        return calls == 1;
    }
    return false;
}

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    MPI_File file;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_File_create_errhandler(throw_code<MPI_File>, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_File_open(MPI_COMM_SELF, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite(file, "x", 1, MPI_CHAR, &request);
    bool all = throws([&] { MPI_Wait(&request, MPI_STATUS_IGNORE); }) &&
               throws([&] { MPI_File_seek(file, 0, 12345); }) &&
               throws([&] { MPI_File_call_errhandler(file, MPI_ERR_IO); }) &&
               throws([&] { MPI_File_delete("missing", MPI_INFO_NULL); });
    MPI_File_iwrite(file, "x", 1, MPI_CHAR, &request);
    MPI_Request_free(&request);
    all = all && throws([&] { MPI_File_close(&file); }) && file == MPI_FILE_NULL;
    MPI_Finalize();
    return !all;
}
