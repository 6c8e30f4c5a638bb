/* One rank on a system that lacks something. The program stands in front of the C library's functions to make it so. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../binding/check.h"

enum { MIB = 1 << 20, COUNT = 1 << 17 };
static enum { NONE, NO_POPULATE, CUT_AFTER_POPULATE, NO_FALLOCATE, FALSE_DEADLOCKS } fault;
static int faults, values[COUNT], got[COUNT];

static int refuse(int cause) {
    faults++;
    errno = cause;
    return -1;
}

int madvise(void *start, size_t length, int advice) {
    int populates = advice == MADV_POPULATE_READ || advice == MADV_POPULATE_WRITE;
    if (populates && fault == NO_POPULATE) return refuse(EINVAL);
    int answer = syscall(SYS_madvise, start, length, advice);
    if (populates && fault == CUT_AFTER_POPULATE) faults += truncate(context, 0) == 0;
    return answer;
}

int fallocate(int fd, int mode, off_t start, off_t length) {
    return fault == NO_FALLOCATE ? refuse(EOPNOTSUPP) : syscall(SYS_fallocate, fd, mode, start, length);
}

int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    if (fault == FALSE_DEADLOCKS && command == F_OFD_SETLKW && faults < 3) return refuse(EDEADLK);
    return syscall(SYS_fcntl, fd, command, argument);
}

static long write_calls(void) {
    long count = -1;
    FILE *counters = fopen("/proc/self/io", "r");
    CHECK(fscanf(counters, "rchar: %*d wchar: %*d syscr: %*d syscw: %ld", &count) == 1);
    fclose(counters);
    return count;
}

/* Opens the file of this name with a view of every other int. */
static MPI_File begin(const char *name) {
    MPI_Datatype every_other;
    context = name, fault = NONE, faults = 0;
    MPI_Type_create_resized(MPI_INT, 0, 8, &every_other);
    MPI_Type_commit(&every_other);
    MPI_File file = open_new(MPI_COMM_SELF, name);
    OK(MPI_File_set_view(file, 0, MPI_INT, every_other, "native", MPI_INFO_NULL));
    MPI_Type_free(&every_other);
    return file;
}

static void end(MPI_File file, int count) {
    memset(got, 0, sizeof got);
    OK(MPI_File_read_at(file, 0, got, count, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(!memcmp(got, values, count * sizeof *got));
    OK(MPI_File_close(&file));
}

static void kernel_that_cannot_populate(void) {
    MPI_File file = begin("old kernel");
    fault = NO_POPULATE;
    long before = write_calls();
    OK(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(faults > 0 && write_calls() - before < 100);
    end(file, COUNT);
}

static void file_cut_under_a_thread_without_signals(void) {
    sigset_t all, before, after;
    MPI_Status status;
    MPI_File file = begin("cut");
    OK(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    fault = CUT_AFTER_POPULATE;
    OK(MPI_File_read_at(file, 0, got, COUNT, MPI_INT, &status));
    pthread_sigmask(SIG_SETMASK, &before, &after);
    CHECK(faults > 0 && count_of(&status, MPI_INT) == 0 && sigismember(&after, SIGBUS));
    end(file, 0);
}

/* The file has data, a hole, more data, and an end that comes too soon. */
static void store_that_cannot_allocate(void) {
    struct stat st;
    int last = 0;
    MPI_File file = begin("no fallocate");
    OK(MPI_File_write_at(file, 0, values, 300, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at(file, MIB, values + 7, 1, MPI_INT, MPI_STATUS_IGNORE));
    fault = NO_FALLOCATE;
    long before = write_calls();
    OK(MPI_File_preallocate(file, 12 * MIB + 1));
    CHECK(faults > 0 && write_calls() - before < 10);
    CHECK(stat(context, &st) == 0 && st.st_size == 12 * MIB + 1 && st.st_blocks * 512 >= st.st_size);
    OK(MPI_File_read_at(file, MIB, &last, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(last == values[7]);
    end(file, 300);
}

static void lock_server_that_sees_deadlocks(void) {
    MPI_File file = begin("deadlocks");
    OK(MPI_File_set_atomicity(file, 1));
    fault = FALSE_DEADLOCKS;
    OK(MPI_File_write_at(file, 0, values, 10, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(faults == 3);
    end(file, 10);
}

static void *nothing(void *argument) { return argument; }

static void aio_without_threads(void) {
    MPI_Request request;
    MPI_File file = begin("aio:no threads");
    CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) == 0);
    CHECK(pthread_create(&(pthread_t){0}, NULL, nothing, NULL) == EAGAIN);
    OK(MPI_File_write_at(file, 0, values, 10, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_iwrite_at(file, 10, values + 10, 1, MPI_INT, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    end(file, 11);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int i = 0; i < COUNT; i++) values[i] = i + 1;
    kernel_that_cannot_populate();
    file_cut_under_a_thread_without_signals();
    store_that_cannot_allocate();
    lock_server_that_sees_deadlocks();
    aio_without_threads();
    return MPI_Finalize();
}
