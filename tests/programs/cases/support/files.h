/* The case's file, through POSIX calls and through MPI-IO. */
#pragma once

#include <mpi.h>
#include <sys/types.h>

void use_name(const char *name);
void use_numbered_name(int number);
/* Collective: rank 0 stores bytes in the file with POSIX calls. */
void put_bytes(off_t at, const void *bytes, size_t size);
void put_ints(const int *values, int count);
ssize_t get_bytes(off_t at, void *bytes, size_t size);
int int_at(off_t at);
off_t bytes_on_disk(void);
int file_holds(const int *want, int count);
void expect_file(const int *want, int count);
int folder_entries(void);
/* How many system calls that write this process has made. */
long write_calls(void);
/* How many bytes its calls that read have got. Those for sockets do not count. */
long read_bytes(void);
MPI_File open_with(MPI_Comm comm, int mode, MPI_Info info);
MPI_File open_file(int mode);
MPI_File open_hinted(int mode, const char *key, const char *value);
/* Opens a device through a link, so that any side files land in the case's folder. */
MPI_File open_device(const char *device);
void close_file(MPI_File *file);
void sync_barrier_sync(MPI_File file);
MPI_Offset position(MPI_File file);
MPI_Offset shared_position(MPI_File file);
MPI_Offset size_of(MPI_File file);
MPI_Info hint(const char *key, const char *value);
/* What MPI_File_get_info says, or "". It lasts until the next call. */
const char *hint_in_effect(MPI_File file, const char *key);
void expect_hint(MPI_File file, const char *key, const char *want);
/* Starts so many writes of one int on every rank before it waits for any, and checks their counts and the file. */
void expect_outstanding_writes(int each);
