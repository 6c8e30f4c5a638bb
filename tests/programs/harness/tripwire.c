/* Preloaded behind libadio_mpi.so. A call gets here only on its way to the host's own MPI-IO, so a job that ends
 * well was served by adio.
 */
#include <stdio.h>
#include <unistd.h>

#define TRIP(name)                                                 \
    void name(void) {                                              \
        fputs("tripwire: adio did not serve " #name "\n", stderr); \
        _exit(99);                                                 \
    }

TRIP(MPI_File_open)
TRIP(PMPI_File_open)
TRIP(MPI_File_delete)
TRIP(PMPI_File_delete)
