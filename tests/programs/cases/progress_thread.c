/* With a progress thread, nothing waits for a rank that computes. */
#include "support/cases.h"

/* Makes no MPI call until the server's int at `at` is `want`. The job's time limit ends a wait in vain. */
static void compute_until(int at, int want) {
    for (int got = ~want; get_from_server(4L * at, &got, 4) != 4 || got != want;) usleep(2000);
}

CASE(thread_level_is_raised) {
    int level;
    MPI_Query_thread(&level);
    SAME(level, MPI_THREAD_MULTIPLE);
}

CASE(nonblocking_collectives_end_during_compute) {
    enum { RUN = 16, COUNT = 1000 * RUN };
    FOR_EACH_KIND(kind) {
        if (!kind->collective || kind->pointer != EXPLICIT || kind->timing == BLOCKING) continue;
        use_numbered_name(kind - kinds);
        MPI_File file = open_file(NEW_FILE);
        MPI_Request request = MPI_REQUEST_NULL;
        int *mine = dealt(COUNT, RUN);
        view_dealt(file, RUN);
        if (kind->timing == SPLIT) OK(MPI_File_write_at_all_begin(file, 0, mine, COUNT, MPI_INT));
        else OK(MPI_File_iwrite_at_all(file, 0, mine, COUNT, MPI_INT, &request));
        for (int other = 0; other < ranks; other++) {
            int last = ranks * COUNT - 1 - other * RUN;
            compute_until(last, last);
        }
        if (kind->timing == SPLIT) OK(MPI_File_write_at_all_end(file, mine, MPI_STATUS_IGNORE));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        close_file(&file);
        expect_reopened(WORLD, series(ranks * COUNT, 0, 1), ranks * COUNT);
    }
}

CASE(shared_pointer_moves_while_rank_0_computes) {
    enum { COUNT = 20 };
    MPI_File file = open_ints(NEW_FILE);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == ranks - 1 && i < COUNT; i++) OK(MPI_File_write_shared(file, &i, 1, MPI_INT, MPI_STATUS_IGNORE));
    if (rank != ranks - 1) compute_until(COUNT - 1, COUNT - 1);
    close_file(&file);
    expect_reopened(WORLD, series(COUNT, 0, 1), COUNT);
}
