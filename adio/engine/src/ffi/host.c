/* Only ever preprocessed: the build script reads the host's family and versions from the result. */
#include <mpi.h>

#if defined(OPEN_MPI)
adio_host openmpi MPI_VERSION OMPI_MAJOR_VERSION OMPI_MINOR_VERSION OMPI_RELEASE_VERSION
#elif defined(MPICH_VERSION)
adio_host mpich MPI_VERSION MPICH_VERSION
#else
adio_host unknown
#endif
