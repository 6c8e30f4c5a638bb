/* Access modes. */
#include "support/cases.h"

/* MPI_MODE_APPEND starts both pointers at the end, and explicit offsets still go where they say. */
CASE(mode_append) {
    int zero = 0, value = 3 + rank;
    put_ints((int[]){UNTOUCHED, 1, 2}, 3);
    MPI_File file = open_file(MPI_MODE_WRONLY | MPI_MODE_APPEND);
    SAME(position(file), 12);
    SAME(shared_position(file), 12);
    MPI_Barrier(WORLD);
    OK(MPI_File_write_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    if (rank == 0) OK(MPI_File_write_at(file, 0, &zero, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(3 + ranks, 0, 1), 3 + ranks);
}

/* MPI_MODE_EXCL succeeds on every rank for a new file, then fails on every rank. */
CASE(mode_excl) {
    int mode = -1, value = rank + 1;
    MPI_File file = open_file(NEW_FILE | MPI_MODE_EXCL);
    OK(MPI_File_get_amode(file, &mode));
    SAME(mode, NEW_FILE | MPI_MODE_EXCL);
    OK(MPI_File_write_at(file, 4 * rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    int reopened = MPI_File_open(WORLD, path, NEW_FILE | MPI_MODE_EXCL, MPI_INFO_NULL, &file);
    expect(reopened != MPI_SUCCESS, "an existing file was opened");
    expect(on_any_rank(class_of(reopened) == MPI_ERR_FILE_EXISTS), "no rank got MPI_ERR_FILE_EXISTS");
    expect_file(series(ranks, 1, 1), ranks);
}

/* MPI_MODE_DELETE_ON_CLOSE leaves the folder empty, shared pointer use included. */
CASE(mode_delete_on_close) {
    MPI_File file = open_file(NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    SAME(folder_entries(), 0);
}

/* Creating a file that exists keeps its data, and so does a write-only strided write in its holes. */
CASE(mode_create_keeps_data) {
    int count = 64 * ranks, *want = series(count, 0, 1);
    put_ints(want, count);
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN);
    view_ints(file, 8 * rank, resized(MPI_INT, 0, 8 * ranks));
    OK(MPI_File_write_all(file, blank(32), 32, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    for (int i = 0; i < count; i += 2) want[i] = UNTOUCHED;
    expect_file(want, count);
}

/* Preallocating never shrinks the file or changes its data; resizing does both, and moves no pointer. */
CASE(preallocate_and_resize) {
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_seek(file, 16 * rank, MPI_SEEK_SET));
    OK(MPI_File_write_all(file, series(4, 4 * rank + 1, 1), 4, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_preallocate(file, 4));
    SAME(size_of(file), 16 * ranks);
    MPI_Barrier(WORLD);
    OK(MPI_File_preallocate(file, MIB));
    SAME(size_of(file), MIB);
    MPI_Barrier(WORLD);
    OK(MPI_File_set_size(file, 8));
    OK(MPI_File_set_size(file, 16));
    SAME(position(file), 16 * rank + 16);
    close_file(&file);
    expect_file((int[]){1, 2, 0, 0}, 4);
}
