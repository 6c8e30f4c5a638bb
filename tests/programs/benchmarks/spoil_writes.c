/* Preloaded, this makes the host's MPI-IO store one wrong bit from rank 1. */
#include <mpi.h>

int MPI_File_write_all(MPI_File file, const void *buffer, int count, MPI_Datatype type, MPI_Status *status) {
    int rank, *first = (int *)buffer;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    *first ^= rank == 1;
    int code = PMPI_File_write_all(file, buffer, count, type, status);
    *first ^= rank == 1;
    return code;
}
