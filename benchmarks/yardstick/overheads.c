/* What the I/O layer costs a program while it does no I/O. */
#include "yardstick.h"

/* Round trips of one word between ranks 0 and 1, through MPI_Wait. */
static void volley(int trips) {
    for (uint64_t hit = 0, ball; rank < 2 && hit < 2 * (uint64_t)trips; hit++) {
        MPI_Request request;
        if ((int)(hit % 2) == rank) {
            ball = hit;
            MPI_Isend(&ball, 1, WORD, 1 - rank, 0, MPI_COMM_WORLD, &request);
        } else {
            MPI_Irecv(&ball, 1, WORD, 1 - rank, 0, MPI_COMM_WORLD, &request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (ball != hit) die("a message held wrong bytes");
    }
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Reports the time of a million round trips, from the median of short batches: the effect sought is 2%. */
static void time_volleys(void) {
    enum { BATCHES = 101 };
    double took[BATCHES];
    if (ranks < 2) die("ping-pong needs two ranks");
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = start_together();
        volley(options.trips);
        took[batch] = slowest_since(start);
    }
    qsort(took, BATCHES, sizeof *took, by_value);
    report("million", took[BATCHES / 2] * 1e6 / options.trips);
}

/* An open file whose one request is over, so that any workers and progress hooks exist. */
static MPI_File used_file(const Share *s) {
    MPI_Request request;
    remove_file(options.path);
    MPI_File file = create(options.path, s);
    ok(MPI_File_iwrite_all(file, s->data, s->count, s->memory_type, &request));
    ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    ok(MPI_File_sync(file));
    return file;
}

static void finish(MPI_File file, const Share *s) {
    ok(MPI_File_close(&file));
    check_and_remove(options.path, s);
}

/* The file comes last, only to show which layer was there. */
void ping_pong(const Share *s) {
    time_volleys();
    finish(used_file(s), s);
}

void ping_pong_after_request(const Share *s) {
    MPI_File file = used_file(s);
    time_volleys();
    finish(file, s);
}

/* The CPU time that a sleeping program uses. */
void idle(const Share *s) {
    MPI_File file = used_file(s);
    MPI_Barrier(MPI_COMM_WORLD);
    double before = cpu_seconds();
    compute();
    report("cpu", largest(cpu_seconds() - before));
    finish(file, s);
}
