/* Split collectives. */
#include "support/cases.h"

/* The pointer moves at the beginning; messages, and the types' release, may come before the end. */
CASE(split_with_work_between) {
    enum { COUNT = 6000 };
    MPI_Status status;
    MPI_Datatype pair;
    int *mine = dealt(COUNT, 3), *got = blank(COUNT);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 3);
    OK(MPI_File_write_all_begin(file, mine, COUNT / 2, pair));
    MPI_Type_free(&pair);
    SAME(position(file), COUNT);
    MPI_Barrier(WORLD);
    OK(MPI_File_write_all_end(file, mine, &status));
    SAME(count_of(&status, MPI_INT), COUNT);
    OK(MPI_File_read_at_all_begin(file, 0, got, COUNT, MPI_INT));
    MPI_Barrier(WORLD);
    OK(MPI_File_read_at_all_end(file, got, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, mine, COUNT);
    close_file(&file);
    expect_file(series(COUNT * ranks, 0, 1), COUNT * ranks);
}

/* Each file has its own split collective, and they may end in any order. */
CASE(split_on_two_files) {
    const char *names[] = {"first", "second"};
    MPI_File files[2];
    int *mine = dealt(64, 2);
    for (int i = 0; i < 2; i++) {
        use_name(names[i]);
        files[i] = open_file(NEW_FILE);
        view_dealt(files[i], 2);
    }
    for (int i = 0; i < 2; i++) OK(MPI_File_write_all_begin(files[i], mine, 64, MPI_INT));
    for (int i = 1; i >= 0; i--) {
        OK(MPI_File_write_all_end(files[i], mine, MPI_STATUS_IGNORE));
        close_file(&files[i]);
        use_name(names[i]);
        expect_file(series(64 * ranks, 0, 1), 64 * ranks);
    }
}

/* Expectation: an end without its beginning and a second beginning are refused, and spoil nothing. */
CASE(split_out_of_order) {
    int value = rank + 1;
    MPI_File file = open_file(NEW_FILE);
    expect(MPI_File_write_at_all_end(file, &value, MPI_STATUS_IGNORE) != MPI_SUCCESS, "ended what had not begun");
    OK(MPI_File_write_at_all_begin(file, 4 * rank, &value, 1, MPI_INT));
    expect(MPI_File_write_at_all_begin(file, 400, &ranks, 1, MPI_INT) != MPI_SUCCESS, "began twice");
    expect(MPI_File_read_at_all_end(file, &value, MPI_STATUS_IGNORE) != MPI_SUCCESS, "ended a write as a read");
    OK(MPI_File_write_at_all_end(file, &value, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(ranks, 1, 1), ranks);
}
