/* Needs the installed header and library. */
#include <adio_mpi.h>

int main(int argc, char **argv)
{
    MPI_File file;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "out", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, &argc, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPIX_File_iflush(file, 0, 0, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return MPI_Finalize();
}
