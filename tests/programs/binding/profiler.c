/* A PMPI profiler that prints the calls it sees: those of writer.c, and some that adio must not be seen to make. */
#include <mpi.h>
#include <stdio.h>

#define TRACE(name, parameters, ...)     \
    int MPI_##name parameters {          \
        puts("saw MPI_" #name);          \
        return PMPI_##name(__VA_ARGS__); \
    }

TRACE(Init, (int *argc, char ***argv), argc, argv)
TRACE(File_open, (MPI_Comm c, const char *name, int mode, MPI_Info i, MPI_File *f), c, name, mode, i, f)
TRACE(File_iwrite_at, (MPI_File f, MPI_Offset at, const void *b, int n, MPI_Datatype t, MPI_Request *r),
      f, at, b, n, t, r)
TRACE(Wait, (MPI_Request *r, MPI_Status *s), r, s)
TRACE(File_write_all, (MPI_File f, const void *b, int n, MPI_Datatype t, MPI_Status *s), f, b, n, t, s)
TRACE(File_close, (MPI_File *f), f)

TRACE(Test, (MPI_Request *r, int *done, MPI_Status *s), r, done, s)
TRACE(Barrier, (MPI_Comm c), c)
TRACE(Comm_rank, (MPI_Comm c, int *rank), c, rank)
TRACE(Grequest_complete, (MPI_Request r), r)
