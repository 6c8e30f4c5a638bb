/* Makes one call each of open, iwrite_at, wait, write_all and close, and prints the driver that served them. */
#include "check.h"

int main(int argc, char **argv) {
    char driver[64] = "none";
    MPI_Request request;
    MPI_Info info;
    int found;
    MPI_Init(&argc, &argv);
    MPI_File file = open_new(MPI_COMM_WORLD, "data");
    OK(MPI_File_iwrite_at(file, 1, "b", 1, MPI_CHAR, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_write_all(file, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(PMPI_File_get_info(file, &info));
    OK(PMPI_Info_get(info, "adio_driver", sizeof driver - 1, driver, &found));
    OK(PMPI_Info_free(&info));
    OK(MPI_File_close(&file));
    printf("driver %s\n", driver);
    return MPI_Finalize();
}
