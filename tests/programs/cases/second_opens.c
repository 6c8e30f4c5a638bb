/* Expectation: a rank may open a file again on MPI_COMM_SELF and use both handles in turn, with only barriers between,
 * as PnetCDF does. */
#include "support/cases.h"

enum { COUNT = 3000 };

static void write_together(MPI_File file, int step) {
    int *mine = series(COUNT, rank * COUNT * step, step);
    OK(MPI_File_write_at_all(file, 4L * rank * COUNT, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
}

CASE(second_open_overwrites) {
    int next = (rank + 1) % ranks, *got = blank(COUNT);
    MPI_File common = open_file(NEW_FILE);
    write_together(common, 7);
    MPI_File own = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
    OK(MPI_File_write_at(own, 4L * next * COUNT, series(COUNT, next * COUNT, 1), COUNT, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    OK(MPI_File_read_at_all(common, 4L * rank * COUNT, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, series(COUNT, rank * COUNT, 1), COUNT);
    OK(MPI_File_close(&own));
    close_file(&common);
    expect_file(series(COUNT * ranks, 0, 1), COUNT * ranks);
}

/* The reader came first, and by another name. */
CASE(second_open_reads_measures_and_cuts) {
    char alias[PATH_MAX];
    int *got = blank(COUNT * ranks);
    MPI_File own;
    put_ints(got, 1);
    snprintf(alias, sizeof alias, "%s/../%s/data", folder, strrchr(folder, '/') + 1);
    OK(MPI_File_open(MPI_COMM_SELF, alias, MPI_MODE_RDONLY, MPI_INFO_NULL, &own));
    MPI_File common = open_file(MPI_MODE_RDWR), second = open_file(MPI_MODE_RDWR);
    write_together(common, 3);
    SAME(size_of(own), 4L * COUNT * ranks);
    write_together(common, 2);
    OK(MPI_File_read_at(own, 0, got, COUNT * ranks, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, series(COUNT * ranks, 0, 2), COUNT * ranks);
    write_together(common, 1);
    OK(MPI_File_set_size(second, 40));
    OK(MPI_File_close(&own));
    close_file(&second);
    close_file(&common);
    expect_file(series(10, 0, 1), 10);
}

CASE(second_open_outlives_the_cache) {
    MPI_File common = open_file(NEW_FILE), own = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
    write_together(common, 7);
    OK(MPI_File_close(&common));
    expect_file(series(COUNT * ranks, 0, 7), COUNT * ranks);
    OK(MPI_File_close(&own));
}

CASE(second_open_of_an_uncached_writer) {
    MPI_File common = open_hinted(NEW_FILE, "adio_cache", "disable");
    MPI_File own = open_with(MPI_COMM_SELF, MPI_MODE_RDWR, MPI_INFO_NULL);
    write_together(own, 1);
    expect_file(series(COUNT * ranks, 0, 1), COUNT * ranks);
    OK(MPI_File_close(&own));
    close_file(&common);
}
