/* Nonblocking calls. */
#include "support/cases.h"

/* Thousands of outstanding writes all complete, each with its own count. */
CASE(many_requests) { expect_outstanding_writes(2000); }

/* Polling with MPI_Request_get_status alone completes a strided write whose memory type is already freed. */
CASE(request_polled) {
    enum { COUNT = 500 };
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype every_other = resized(MPI_INT, 0, 8);
    int *spread = blank(2 * COUNT);
    for (int i = 0; i < COUNT; i++) spread[2 * i] = i * ranks + rank;
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 1);
    OK(MPI_File_iwrite(file, spread, COUNT, every_other, &request));
    MPI_Type_free(&every_other);
    SAME(position(file), COUNT);
    for (int done = 0; !done && !has_complaint();) OK(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(COUNT * ranks, 0, 1), COUNT * ranks);
}

/* Starting a nonblocking collective does not wait for the other ranks. */
CASE(iwrite_all_starts_alone) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 2);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    OK(MPI_File_iwrite_all(file, dealt(64, 2), 64, MPI_INT, &request));
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(64 * ranks, 0, 1), 64 * ranks);
}

/* A nonblocking collective that all have started completes on one rank while another sits in MPI_Recv. */
CASE(iwrite_all_progress) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 2);
    OK(MPI_File_iwrite_all(file, dealt(64, 2), 64, MPI_INT, &request));
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    close_file(&file);
    expect_file(series(64 * ranks, 0, 1), 64 * ranks);
}

/* Several nonblocking collectives run at once, a blocking one among them, and ranks wait in different orders. */
CASE(collectives_in_flight) {
    enum { CALLS = 8, COUNT = 3000 };
    MPI_Request requests[CALLS];
    int *mine = dealt((CALLS + 1) * COUNT, 3);
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 3);
    for (int i = 0; i < CALLS; i++) OK(MPI_File_iwrite_all(file, mine + i * COUNT, COUNT, MPI_INT, requests + i));
    OK(MPI_File_write_all(file, mine + CALLS * COUNT, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < CALLS; i++) OK(MPI_Wait(requests + (rank % 2 ? CALLS - 1 - i : i), MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series((CALLS + 1) * COUNT * ranks, 0, 1), (CALLS + 1) * COUNT * ranks);
}
