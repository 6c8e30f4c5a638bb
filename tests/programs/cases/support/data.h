/* Test data, and the views that it goes through. */
#pragma once

#include <mpi.h>

/* The ints first, first + step, ...; they live until the process ends. */
int *series(int count, int first, int step);
int *blank(int count);
int count_of(MPI_Status *status, MPI_Datatype type);
MPI_Datatype resized(MPI_Datatype type, MPI_Aint lower_bound, MPI_Aint extent);
/* Sets a view of ints and frees the filetype, which the view must outlive. */
void view_ints(MPI_File file, MPI_Offset displacement, MPI_Datatype filetype);
/* Deals the file out to the ranks in turn, `block` ints at a time. */
void view_dealt(MPI_File file, int block);
/* This rank's share, under view_dealt, of a file that holds 0, 1, 2, ... */
int *dealt(int count, int block);
