/* MPI_THREAD_MULTIPLE. In each case the threads of all ranks together write 1, 2, 3, ... */
#include "support/cases.h"

enum { THREADS = 3, EACH = 600, PIECE = 30 };

/* A thread's share: EACH ints from `first` on. Only the main thread complains, so workers count their errors. */
struct worker {
    pthread_t thread;
    MPI_File file;
    MPI_Comm comm;
    int first, *values, errors;
};

#define TRY(call) (worker->errors += (call) != MPI_SUCCESS)

static void run_workers(MPI_File file, void *(*work)(void *)) {
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        int first = (i * ranks + rank) * EACH;
        workers[i] = (struct worker){.file = file, .first = first, .values = series(EACH, first + 1, 1)};
        MPI_Comm_dup(WORLD, &workers[i].comm);
    }
    for (int i = 0; i < THREADS; i++) pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        SAME(workers[i].errors, 0);
        MPI_Comm_free(&workers[i].comm);
    }
    if (file != MPI_FILE_NULL) OK(MPI_File_close(&file));
    MPI_Barrier(WORLD);
}

static void expect_series(void) { expect_file(series(ranks * THREADS * EACH, 1, 1), ranks * THREADS * EACH); }

static void *write_at_offsets(void *argument) {
    struct worker *worker = argument;
    for (int i = 0; i < EACH; i += 2)
        TRY(MPI_File_write_at(worker->file, 4L * (worker->first + i), worker->values + i, 2, MPI_INT,
                              MPI_STATUS_IGNORE));
    return NULL;
}

CASE(threads_on_one_handle) {
    run_workers(open_file(NEW_FILE), write_at_offsets);
    expect_series();
}

static void *start_and_wait(void *argument) {
    struct worker *worker = argument;
    MPI_Request requests[PIECE];
    MPI_Status statuses[PIECE];
    for (int i = 0; i < EACH; i++) {
        TRY(MPI_File_iwrite_at(worker->file, 4L * (worker->first + i), worker->values + i, 1, MPI_INT,
                               requests + i % PIECE));
        if (i % PIECE == PIECE - 1) TRY(MPI_Waitall(PIECE, requests, statuses));
    }
    return NULL;
}

CASE(threads_with_requests) {
    run_workers(open_file(NEW_FILE), start_and_wait);
    expect_series();
}

static void *open_for_each_piece(void *argument) {
    struct worker *worker = argument;
    for (int i = 0; i < EACH; i += PIECE) {
        MPI_File file;
        TRY(MPI_File_open(MPI_COMM_SELF, path, NEW_FILE, MPI_INFO_NULL, &file));
        TRY(MPI_File_write_at(file, 4L * (worker->first + i), worker->values + i, PIECE, MPI_INT, MPI_STATUS_IGNORE));
        TRY(MPI_File_close(&file));
    }
    return NULL;
}

CASE(threads_with_their_own_handles) {
    run_workers(MPI_FILE_NULL, open_for_each_piece);
    expect_series();
}

static void *write_collectively(void *argument) {
    struct worker *worker = argument;
    MPI_File file;
    MPI_Request request;
    TRY(MPI_File_open(worker->comm, path, NEW_FILE, MPI_INFO_NULL, &file));
    TRY(MPI_File_set_view(file, 4L * worker->first, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < EACH; i += 2 * PIECE) {
        TRY(MPI_File_write_all(file, worker->values + i, PIECE, MPI_INT, MPI_STATUS_IGNORE));
        TRY(MPI_File_iwrite_all(file, worker->values + i + PIECE, PIECE, MPI_INT, &request));
        TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    TRY(MPI_File_close(&file));
    return NULL;
}

CASE(threads_in_their_own_collectives) {
    run_workers(MPI_FILE_NULL, write_collectively);
    expect_series();
}

static void *write_shared(void *argument) {
    struct worker *worker = argument;
    for (int i = 0; i < EACH; i += PIECE)
        TRY(MPI_File_write_shared(worker->file, worker->values + i, PIECE, MPI_INT, MPI_STATUS_IGNORE));
    return NULL;
}

static int by_value(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

CASE(threads_on_the_shared_pointer) {
    int total = ranks * THREADS * EACH, *got = blank(total);
    run_workers(open_file(NEW_FILE), write_shared);
    SAME(bytes_on_disk(), 4 * total);
    get_bytes(0, got, 4 * total);
    qsort(got, total, sizeof *got, by_value);
    expect_ints("sorted file", got, series(total, 1, 1), total);
}
