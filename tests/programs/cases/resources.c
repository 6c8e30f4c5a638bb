/* Expectations: a call takes no more of the disk, the memory or the descriptors than its data calls for. */
#include "support/cases.h"

/* 1 MiB goes into every other int at the start of 64 planes of 4 MiB, in a new file and in one of its final size. */
CASE(sparse_write_stays_sparse) {
    enum { PLANES = 64, INTS = MIB / 4 / PLANES };
    for (int is_sized = 0; is_sized < 2; is_sized++) {
        MPI_Datatype start;
        struct stat st;
        doing(is_sized ? "in a file of holes" : "in a new file");
        use_numbered_name(is_sized);
        MPI_Type_vector(INTS, 1, 2, MPI_INT, &start);
        MPI_File file = open_file(NEW_FILE);
        OK(MPI_File_set_size(file, is_sized * PLANES * 4L * MIB));
        view_ints(file, 0, resized(start, 0, 4 * MIB));
        long before = write_calls();
        OK(MPI_File_write_all(file, series(PLANES * INTS, 0, 1), rank ? 0 : PLANES * INTS, MPI_INT, MPI_STATUS_IGNORE));
        expect(write_calls() - before < INTS, "made %ld calls", write_calls() - before);
        OK(MPI_File_sync(file));
        close_file(&file);
        SAME(stat(path, &st), 0);
        expect(st.st_blocks * 512 <= 4 * MIB, "the file takes %ld KiB", (long)st.st_blocks / 2);
        for (int plane = 0; plane < PLANES; plane++)
            SAME(int_at(plane * 4L * MIB + 8 * (INTS - 1)), (plane + 1) * INTS - 1);
        MPI_Type_free(&start);
    }
}

CASE(close_without_a_spare_descriptor) {
    struct rlimit before;
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    getrlimit(RLIMIT_NOFILE, &before);
    /* Below any descriptor that the close could give back. */
    SAME(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, before.rlim_max}), 0);
    OK(MPI_File_close(&file));
    setrlimit(RLIMIT_NOFILE, &before);
    MPI_Barrier(WORLD);
    expect_file(series(ranks, 0, 1), ranks);
}
