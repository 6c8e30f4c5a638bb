/* A PMPI profiler that prints the calls it sees: those of writer.c, and some that adio must not be seen to make. */
#include <mpi.h>
#include <stdio.h>

#define TRACE(name, parameters, ...)     \
    int MPI_##name parameters {          \
        puts("saw MPI_" #name);          \
        return PMPI_##name(__VA_ARGS__); \
    }

#include "traced.h"

TRACE(Test, (MPI_Request *r, int *done, MPI_Status *s), r, done, s)
TRACE(Barrier, (MPI_Comm c), c)
TRACE(Comm_rank, (MPI_Comm c, int *rank), c, rank)
TRACE(Grequest_complete, (MPI_Request r), r)
