/* Prints how many ranks share rank 0's node. Given a file name, it also creates that file through MPI-IO. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, neighbours;
    MPI_Comm node;
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    if (rank == 0) printf("%d\n", neighbours);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (argc > 1) {
        MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_close(&file);
    }
    return MPI_Finalize();
}
