/* A profiler of Darshan's kind: it defines both names of a function, and looks for the next one itself. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define TRACE(name, parameters, ...)                                                  \
    int(*__real_PMPI_##name) parameters;                                              \
    int MPI_##name parameters {                                                       \
        puts("saw MPI_" #name);                                                       \
        if (!__real_PMPI_##name) __real_PMPI_##name = dlsym(RTLD_NEXT, "PMPI_" #name); \
        return __real_PMPI_##name(__VA_ARGS__);                                       \
    }                                                                                 \
    int PMPI_##name parameters __attribute__((alias("MPI_" #name)));

#include "traced.h"
