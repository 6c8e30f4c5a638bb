/* adio's additions to MPI-IO. The standard's functions need only <mpi.h>. */
#ifndef ADIO_MPI_H
#define ADIO_MPI_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Starts to copy cached writes to the global file: `length` bytes from byte `offset`, whatever the view.
 * A length of 0 means to the end of the file. The call is not collective.
 *
 * The request works in every MPI_Wait and MPI_Test. It completes when the bytes are in the global file, and at once
 * if the file has no cache. Only MPI_File_sync makes them durable. Errors go to the file's error handler.
 */
int MPIX_File_iflush(MPI_File file, MPI_Offset offset, MPI_Offset length, MPI_Request *request);
int PMPIX_File_iflush(MPI_File file, MPI_Offset offset, MPI_Offset length, MPI_Request *request);

/* Starts to fetch the same kind of range into this node's cache, for all its ranks' reads. The request completes when
 * the cache holds as much of it as there is room for, and at once if the file has no cache. A sync drops the bytes.
 */
int MPIX_File_iprefetch(MPI_File file, MPI_Offset offset, MPI_Offset length, MPI_Request *request);
int PMPIX_File_iprefetch(MPI_File file, MPI_Offset offset, MPI_Offset length, MPI_Request *request);

#ifdef __cplusplus
}
#endif

#endif
