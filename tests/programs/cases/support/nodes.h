/* Looking at the case's file where each node's client of the store may cache, so that plain POSIX calls prove nothing. */
#pragma once

#include <mpi.h>
#include <sys/types.h>

/* A rank of another node, where each node has consecutive ranks. */
int far_rank(void);
/* Opens a file on all ranks, with a view of ints. */
MPI_File open_ints(int mode);
void write_ints(MPI_File file, MPI_Offset at, const int *values, int count);
/* An independent read gives these ints, and all of them. */
void expect_read(MPI_File file, MPI_Offset at, const int *want, int count);
/* A new open of the file on `comm` finds these ints and no more. */
void expect_reopened(MPI_Comm comm, const int *want, int count);
/* Reads the start of the file through an open of this rank's own. */
long get_through_mpi(void *bytes, int size);
/* Starts to fetch the whole file into the node's cache, where the library can. */
MPI_Request start_prefetch(MPI_File file);
/* Reads what the server has, with POSIX calls. */
ssize_t get_from_server(off_t at, void *bytes, size_t size);
