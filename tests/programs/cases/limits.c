/* Sizes far above real use. A cost that grew faster than they do would run into the job's time limit. */
#include "support/cases.h"

#include <malloc.h>

CASE(hundred_thousand_requests) { expect_outstanding_writes(100000); }

CASE(million_pieces) {
    enum { PIECES = 1000000, SMALL_READS = 20000 };
    MPI_Datatype ragged;
    int *lengths = blank(PIECES), *starts = blank(PIECES), *mine = blank(3 * PIECES), count = 0;
    for (int i = 0, next = 0; i < PIECES; i++) {
        lengths[i] = 1 + (i * 2654435761u >> 16) % 3;
        starts[i] = next + rank * lengths[i];
        next += ranks * lengths[i];
        for (int j = 0; j < lengths[i]; j++) mine[count++] = starts[i] + j;
    }
    int *got = blank(count);
    MPI_Type_indexed(PIECES, lengths, starts, MPI_INT, &ragged);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, ragged);
    OK(MPI_File_write_all(file, mine, count, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, got, count, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, mine, count);
    for (int at = count - 1; at > 0; at -= count / SMALL_READS) {
        OK(MPI_File_read_at(file, at, got, 1, MPI_INT, MPI_STATUS_IGNORE));
        SAME(got[0], mine[at]);
    }
    close_file(&file);
    expect_file(series(count * ranks, 0, 1), count * ranks);
}

static MPI_Datatype nested_int(int depth) {
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    while (--depth) {
        MPI_Datatype inner = type;
        MPI_Type_create_hvector(1, 1, 0, inner, &type);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}

CASE(nesting) {
    MPI_Datatype deep = nested_int(1000), too_deep = nested_int(2000);
    MPI_File file = open_file(NEW_FILE);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, too_deep, "native", MPI_INFO_NULL), MPI_ERR_TYPE, "1024");
    FAILS(MPI_File_write(file, &rank, 1, too_deep, MPI_STATUS_IGNORE), MPI_ERR_TYPE, "1024");
    OK(MPI_File_set_view(file, 0, MPI_INT, deep, "native", MPI_INFO_NULL));
    OK(MPI_File_write_at_all(file, rank, &(int){rank + 1}, 1, deep, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(ranks, 1, 1), ranks);
    MPI_Type_free(&deep);
    MPI_Type_free(&too_deep);
}

struct usage {
    long descriptors, threads, mappings, heap, next_communicator;
};

static long entries_of(const char *name) {
    long count = 0;
    DIR *dir = opendir(name);
    while (readdir(dir)) count++;
    closedir(dir);
    return count;
}

static struct usage usage_now(void) {
    struct mallinfo2 heap = mallinfo2();
    MPI_Comm probe;
    /* Both hosts hand out the lowest free number. */
    MPI_Comm_dup(MPI_COMM_SELF, &probe);
    long next_communicator = MPI_Comm_c2f(probe) & 0xffffff;
    MPI_Comm_free(&probe);
    return (struct usage){entries_of("/proc/self/fd"), entries_of("/proc/self/task"),
                          entries_of("/proc/self/map_files"), heap.uordblks + heap.hblkhd, next_communicator};
}

/* Some of the opens do what needs buffers, workers and the shared pointer, and some fail. */
static void open_and_close(int times) {
    int mine[] = {2 * rank, 2 * rank + 1};
    for (int i = 0; i < times; i++) {
        MPI_Request request;
        MPI_File file = open_file(NEW_FILE);
        if (i % 20 == 0) {
            OK(MPI_File_write_ordered(file, mine, 2, MPI_INT, MPI_STATUS_IGNORE));
            view_dealt(file, 2);
            OK(MPI_File_write_at_all(file, 0, mine, 2, MPI_INT, MPI_STATUS_IGNORE));
            OK(MPI_File_iwrite_at_all(file, 0, mine, 2, MPI_INT, &request));
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        }
        OK(MPI_File_close(&file));
        if (i % 20 == 1) expect(MPI_File_open(WORLD, path, NEW_FILE | MPI_MODE_EXCL, MPI_INFO_NULL, &file), "reopened");
    }
}

/* Pools may still grow a little after the first opens; a leak in every twentieth would be 500. */
CASE(ten_thousand_opens) {
    enum { POOL_GROWTH = 16 };
    open_and_close(200);
    struct usage before = usage_now();
    int opens = getenv("OPENS") ? atoi(getenv("OPENS")) : 10000;
    open_and_close(opens / 2);
    long heap_halfway = usage_now().heap;
    open_and_close(opens / 2);
    struct usage after = usage_now();
#define GROWS_AT_MOST(what, most) \
    expect(after.what - before.what <= (most), #what " grew from %ld to %ld", before.what, after.what)
    GROWS_AT_MOST(descriptors, 0);
    GROWS_AT_MOST(threads, POOL_GROWTH);
    GROWS_AT_MOST(mappings, POOL_GROWTH);
    GROWS_AT_MOST(next_communicator, POOL_GROWTH);
    /* Under MPICH 5 the heap takes one step of a mebibyte, however many opens follow. A leak shows in both halves. */
    expect(heap_halfway - before.heap <= 128 << 10 || after.heap - heap_halfway <= 128 << 10,
           "the heap grew from %ld over %ld to %ld", before.heap, heap_halfway, after.heap);
}
