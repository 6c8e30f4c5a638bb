/* Expectation: ranks that open together, but name different existing files, each write the file that they named. */
#include "support/cases.h"

enum { RUN = 100, COUNT = 30 * RUN };

static int alone(int of) { return of; }
static int with_the_next(int of) { return of / 2; }
static int with_every_other(int of) { return of % 2; }

/* The ranks' views interleave, so that an aggregator which took the files for one would mix them. */
static void write_own_files(int (*file_of)(int), int collectively) {
    int *want = series(COUNT * ranks, 0, 0), *got = blank(COUNT), end = 0, first = 0;
    for (int i = 0; i < COUNT * ranks; i++)
        if (file_of(i / RUN % ranks) == file_of(rank)) want[i] = i, end = i + 1;
    while (file_of(first) != file_of(rank)) first++;

    FOR_EACH_BASIC_KIND(kind) {
        if (kind->pointer != EXPLICIT || kind->collective != collectively) continue;
        use_numbered_name((kind - kinds) * ranks + file_of(rank));
        if (rank == first) expect(close(creat(path, 0644)) == 0, "cannot create the file");
        MPI_Barrier(WORLD);
        MPI_File file = open_file(NEW_FILE);
        view_dealt(file, RUN);
        OK(transfer(kind, WRITE, file, 0, dealt(COUNT, RUN), COUNT, MPI_INT, NULL));
        OK(transfer(kind, READ, file, 0, got, COUNT, MPI_INT, NULL));
        expect_ints("buffer", got, dealt(COUNT, RUN), COUNT);
        close_file(&file);
        expect_reopened(MPI_COMM_SELF, want, end);
    }
}

CASE(own_file_on_world) { write_own_files(alone, 0); }

CASE(own_file_written_collectively) { write_own_files(alone, 1); }

CASE(a_file_for_each_pair) {
    for (int collectively = 0; collectively < 2; collectively++) write_own_files(with_the_next, collectively);
}

CASE(a_file_for_even_and_odd_ranks) {
    for (int collectively = 0; collectively < 2; collectively++) write_own_files(with_every_other, collectively);
}

/* Gives each rank a file of its own, with ints that no other holds. Returns them, and more to follow them. */
static int *make_own_file(int count) {
    int *mine = series(count + RUN, rank + 1, ranks);
    use_numbered_name(rank);
    MPI_File file = open_with(MPI_COMM_SELF, NEW_FILE, MPI_INFO_NULL);
    write_ints(file, 0, mine, count);
    close_file(&file);
    return mine;
}

CASE(set_size_cuts_each_own_file) {
    int *mine = make_own_file(COUNT + rank);
    MPI_File file = open_file(MPI_MODE_RDWR);
    OK(MPI_File_set_size(file, 4 * RUN));
    SAME(size_of(file), 4 * RUN);
    close_file(&file);
    expect_reopened(MPI_COMM_SELF, mine, RUN);
}

CASE(append_starts_at_each_own_end) {
    int count = (rank + 1) * RUN, *mine = make_own_file(count);
    MPI_File file = open_file(MPI_MODE_WRONLY | MPI_MODE_APPEND);
    SAME(position(file), 4 * count);
    OK(MPI_File_write(file, mine + count, RUN, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_reopened(MPI_COMM_SELF, mine, count + RUN);
}

/* Each rank looks for its own file only, since its node may remember the other nodes' names. */
CASE(delete_on_close_removes_each_own_file) {
    int *mine = make_own_file(RUN);
    MPI_File file = open_ints(MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    write_ints(file, RUN, mine + RUN, RUN);
    close_file(&file);
    expect(access(path, F_OK) != 0 && errno == ENOENT, "the rank's file is still there");
}
