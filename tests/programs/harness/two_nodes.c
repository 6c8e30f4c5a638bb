/* Does for Open MPI what MPIR_CVAR_NUM_CLIQUES=2 does for MPICH: even and odd ranks are on different nodes. */
#include <mpi.h>
#include <stdlib.h>

int PMPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part) {
    (void)info;
    int node = atoi(getenv("OMPI_COMM_WORLD_RANK")) % 2;
    return PMPI_Comm_split(comm, type == MPI_UNDEFINED ? MPI_UNDEFINED : node, key, part);
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *part) {
    return PMPI_Comm_split_type(comm, type, key, info, part);
}
