/* Expectation: buffers may lie in a GPU's memory. The last rank loads the stand-in runtime that GPU_RUNTIME names, and
 * the others have no GPU. */
#include "support/cases.h"

#include <dlfcn.h>

enum { PIECE = 16 * MIB, MANY = PIECE / 4 + 1000 };

static void *runtime;
/* What MPI is given, and where the case finds the same ints. */
static int *buffer, *contents;

static void allocate(void) {
    if (buffer) return;
    if (rank < ranks - 1) {
        buffer = contents = blank(MANY);
        return;
    }
    runtime = dlopen(getenv("GPU_RUNTIME"), RTLD_NOW | RTLD_LOCAL);
    int *(*device_allocate)(size_t, int **) = dlsym(runtime, "device_allocate");
    buffer = device_allocate(4 * MANY, &contents);
}

static size_t counter(const char *name) { return runtime ? *(size_t *)dlsym(runtime, name) : 0; }

/* Writes `count` ints that lie `step` apart, and reads them back between the others, which stay as they are. */
static void write_and_read(const struct kind *kind, MPI_File file, MPI_Offset at, int count, int step) {
    MPI_Status status;
    MPI_Datatype spaced = resized(MPI_INT, 0, 4 * step);
    int first = step < 0 ? -step * (count - 1) : 0, span = abs(step) * count, wrong = 0;
    for (int i = 0; i < count; i++) contents[first + i * step] = at + i;
    OK(transfer(kind, WRITE, file, at, buffer + first, count, spaced, &status));
    memset(contents, 0xff, 4L * span);
    OK(transfer(kind, READ, file, at, buffer + first, count, spaced, &status));
    SAME(count_of(&status, MPI_INT), count);
    for (int i = 0; i < span; i++) wrong += contents[i] != (i % step ? UNTOUCHED : at + (i - first) / step);
    SAME(wrong, 0);
    MPI_Type_free(&spaced);
}

CASE(gpu_in_every_kind) {
    enum { EACH = 50 };
    const int steps[] = {1, 3, -2};
    int written = 0;
    MPI_File file = open_file(NEW_FILE);
    allocate();
    view_ints(file, 0, MPI_INT);
    for (int i = 0; i < LENGTH(steps); i++) {
        size_t before = counter("copies");
        FOR_EACH_BASIC_KIND(kind) {
            write_and_read(kind, file, written + rank * EACH, EACH, steps[i]);
            written += ranks * EACH;
        }
        if (runtime && steps[i] > 0) SAME(counter("copies") - before, 2 * basic_kind_count);
    }
    OK(MPI_File_write_at_all(file, written + rank, &(int){written + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(written + ranks, 0, 1), written + ranks);
    if (runtime) SAME(((int (*)(void))dlsym(runtime, "is_as_it_was"))(), 1);
}

/* Without a view, the other ranks do not know of the GPU. */
CASE(gpu_in_pieces) {
    allocate();
    for (int has_view = 0; has_view < 2; has_view++) {
        MPI_File file = open_file(NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
        if (has_view) OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
        FOR_EACH_BASIC_KIND(kind) {
            if (kind->pointer != EXPLICIT || !kind->collective) continue;
            write_and_read(kind, file, 4 * rank, runtime ? MANY : 1, 1);
        }
        close_file(&file);
    }
    if (runtime) SAME(counter("largest_copy"), PIECE);
}

CASE(gpu_in_external32) {
    allocate();
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL));
    write_and_read(kinds, file, 20000 * rank, 20000, 2);
    close_file(&file);
    SAME(be32toh(int_at(4 * (20000 * rank + 19999))), 20000 * rank + 19999);
}

CASE(gpu_that_fails) {
    allocate();
    MPI_File file = open_file(NEW_FILE);
    if (runtime) *(int *)dlsym(runtime, "is_broken") = 1;
    FAILS(MPI_File_write_all(file, buffer, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, "error 700");
    if (runtime) *(int *)dlsym(runtime, "is_broken") = 0;
    close_file(&file);
}
