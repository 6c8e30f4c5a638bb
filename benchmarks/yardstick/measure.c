/* Clocks, memory and failure. */
#include "yardstick.h"

#include <sys/resource.h>
#include <time.h>

void die(const char *why) {
    fprintf(stderr, "yardstick: rank %d: %s\n", rank, why);
    /* The launcher ends the other ranks. After MPI_Abort, it could drop the message. */
    exit(1);
}

void ok(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS) return;
    MPI_Error_string(code, text, &length);
    die(text);
}

/* Touches every page, so that neither the faults nor the memory are charged to the I/O. */
void *filled_words(int64_t words) {
    void *memory = malloc(words * 8 + 1);
    if (!memory) die("out of memory");
    return memset(memory, FILLER, words * 8);
}

double largest(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

double start_together(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

double slowest_since(double start) { return largest(MPI_Wtime() - start); }

/* Mapped file pages count too. */
double peak_mib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024.0;
}

/* Of all the process's threads. */
double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec + used.tv_nsec * 1e-9;
}

/* A pause with no MPI call. */
void compute(void) { usleep(options.compute * 1e6); }

void report(const char *figure, double value) {
    if (rank == 0) printf("%s=%.6f ", figure, value);
}
