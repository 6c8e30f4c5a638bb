/* The shared file pointer and ordered access. */
#include "support/cases.h"

/* Racing writes through the shared pointer neither overlap nor leave gaps. */
CASE(shared_race) {
    enum { EACH = 300 };
    int total = EACH * ranks, *got = blank(total), *seen = series(total, 0, 0);
    MPI_File file = open_file(NEW_FILE);
    for (int i = rank * EACH + 1; i <= (rank + 1) * EACH; i++)
        OK(MPI_File_write_shared(file, &i, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    SAME(shared_position(file), 4 * total);
    close_file(&file);
    SAME(bytes_on_disk(), 4 * total);
    get_bytes(0, got, 4 * total);
    for (int i = 0; i < total; i++)
        if (got[i] > 0 && got[i] <= total) seen[got[i] - 1]++;
    expect_ints("tally", seen, series(total, 1, 0), total);
}

/* Ordered access follows the ranks of the file's communicator, which the caller may free after opening. */
CASE(ordered_by_file_group) {
    MPI_Comm reversed;
    int place = ranks - 1 - rank, first = 1 + place * (place - 1) / 2, total = ranks * (ranks - 1) / 2;
    int *got = blank(place);
    MPI_Comm_split(WORLD, 0, place, &reversed);
    MPI_File file = open_with(reversed, NEW_FILE, MPI_INFO_NULL);
    MPI_Comm_free(&reversed);
    view_ints(file, 0, MPI_INT);
    OK(MPI_File_write_ordered(file, series(place, first, 1), place, MPI_INT, MPI_STATUS_IGNORE));
    sync_barrier_sync(file);
    SAME(shared_position(file), total);
    MPI_Barrier(WORLD);
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    OK(MPI_File_read_ordered(file, got, place, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, series(place, first, 1), place);
    close_file(&file);
    expect_file(series(total, 1, 1), total);
}

/* In sequential mode MPI_DISPLACEMENT_CURRENT starts the view at the shared pointer. */
CASE(sequential_displacement) {
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    for (int round = 0; round < 3; round++) {
        int value = round * ranks + rank + 1;
        if (round) view_ints(file, MPI_DISPLACEMENT_CURRENT, MPI_INT);
        OK(MPI_File_write_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    close_file(&file);
    expect_file(series(3 * ranks, 1, 1), 3 * ranks);
}
