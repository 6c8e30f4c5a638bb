/* Each rank writes its own column of a matrix with four rows. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double values[] = {rank, rank + 10, rank + 20, rank + 30};

    MPI_Datatype column;
    MPI_Type_create_subarray(2, (int[]){4, ranks}, (int[]){4, 1}, (int[]){0, rank}, MPI_ORDER_C, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);

    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "matrix.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, column, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, values, 4, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);

    MPI_Type_free(&column);
    return MPI_Finalize();
}
