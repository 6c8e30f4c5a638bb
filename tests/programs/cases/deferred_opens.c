/* Expectation: on a store across a network, a rank opens the file only once it needs to. */
#include "support/cases.h"

enum { RUN = 16, COUNT = 100 * RUN };

static int descriptors_of_file(void) {
    char link[PATH_MAX], target[PATH_MAX];
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        ssize_t length = readlink(link, target, sizeof target - 1);
        target[length < 0 ? 0 : length] = 0;
        count += !strcmp(target, path);
    }
    return count;
}

/* The job has two nodes, and only the first rank of each aggregates. */
CASE(ranks_that_only_take_part_open_nothing) {
    int *mine = dealt(COUNT, RUN), *got = blank(COUNT);
    MPI_File file = open_hinted(NEW_FILE, "cb_nodes", "2");
    view_dealt(file, RUN);
    OK(MPI_File_write_at_all(file, 0, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    sync_barrier_sync(file);
    OK(MPI_File_read_at_all(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, mine, COUNT);
    SAME(descriptors_of_file() > 0, rank % (ranks / 2) == 0);
    expect_read(file, 0, mine, COUNT);
    close_file(&file);
}

CASE(a_first_access_after_a_rename_and_during_the_close) {
    char old[PATH_MAX];
    MPI_File file = open_ints(NEW_FILE);
    strcpy(old, path);
    use_name("renamed");
    if (rank == 0) SAME(rename(old, path), 0);
    MPI_Barrier(WORLD);
    if (rank % (ranks / 2)) usleep(100000);
    write_ints(file, rank * COUNT, series(COUNT, rank * COUNT, 1), COUNT);
    close_file(&file);
    expect_reopened(WORLD, series(ranks * COUNT, 0, 1), ranks * COUNT);
}

CASE(a_first_access_after_a_delete) {
    MPI_File file = open_ints(NEW_FILE);
    if (rank == 0) SAME(unlink(path), 0);
    MPI_Barrier(WORLD);
    write_ints(file, rank * COUNT, series(COUNT, rank, 1), COUNT);
    expect_read(file, rank * COUNT, series(COUNT, rank, 1), COUNT);
    close_file(&file);
}
