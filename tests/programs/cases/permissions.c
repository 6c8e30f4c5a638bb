/* Files that the user may not use. Root may use any, so these cases need another user. */
#include "support/cases.h"

static void protect(const char *name, mode_t mode) {
    MPI_Barrier(WORLD);
    if (rank == 0) expect(chmod(name, mode) == 0, "cannot protect %s", name);
    MPI_Barrier(WORLD);
}

CASE(read_only_file) {
    MPI_File file;
    int *got = blank(4);
    put_ints(series(4, 0, 1), 4);
    protect(path, 0444);
    FAILS(MPI_File_open(WORLD, path, MPI_MODE_WRONLY, MPI_INFO_NULL, &file), MPI_ERR_ACCESS, strerror(EACCES));
    FAILS(MPI_File_open(WORLD, path, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file), MPI_ERR_ACCESS,
          strerror(EACCES));
    file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_read_all(file, got, 4, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, series(4, 0, 1), 4);
    close_file(&file);
}

/* A file that cannot be read can still be written, through views with holes too. */
CASE(write_only_file) {
    put_ints(blank(1), 1);
    protect(path, 0200);
    MPI_File file = open_file(MPI_MODE_WRONLY);
    view_dealt(file, 1);
    OK(MPI_File_write_all(file, dealt(MIB, 1), MIB / 2, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write(file, dealt(MIB, 1) + MIB / 2, 100, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    protect(path, 0600);
    expect_file(series((MIB / 2 + 100) * ranks, 0, 1), (MIB / 2 + 100) * ranks);
}

/* In a read-only folder nothing is created or deleted, but the shared pointer works. */
CASE(read_only_folder) {
    MPI_File file;
    put_ints(blank(1), 1);
    protect(folder, 0555);
    file = open_file(MPI_MODE_WRONLY);
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    FAILS(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_ACCESS, strerror(EACCES));
    expect_file(series(ranks, 0, 1), ranks);
    use_name("new");
    FAILS(MPI_File_open(WORLD, path, NEW_FILE, MPI_INFO_NULL, &file), MPI_ERR_ACCESS, strerror(EACCES));
    protect(folder, 0755);
}
