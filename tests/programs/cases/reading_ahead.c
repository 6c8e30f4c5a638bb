/* Expectation: with the cache on, small reads in step are fetched ahead, and never give old bytes. */
#include "support/cases.h"

enum { EACH = 250, TURNS = 300 };

static void read_in_turns(MPI_File file, int first, int is_collective) {
    int *got = blank(EACH);
    for (int at = far_rank() * EACH; at < TURNS * ranks * EACH; at += ranks * EACH) {
        OK((is_collective ? MPI_File_read_at_all : MPI_File_read_at)(file, at, got, EACH, MPI_INT, MPI_STATUS_IGNORE));
        expect(got[0] == first + at && got[EACH - 1] == first + at + EACH - 1, "int %d is %d", at, got[0]);
    }
}

static void write_own_part(MPI_File file, int first) {
    int count = TURNS * EACH, at = rank * count;
    OK(MPI_File_write_at_all(file, at, series(count, first + at, 1), count, MPI_INT, MPI_STATUS_IGNORE));
}

CASE(each_round_finds_what_the_other_nodes_have_written) {
    MPI_File file = open_ints(NEW_FILE);
    for (int round = 1; round <= 4; round++) {
        write_own_part(file, round);
        sync_barrier_sync(file);
        read_in_turns(file, round, round % 2);
        MPI_Barrier(WORLD);
    }
    close_file(&file);
}

CASE(a_reader_that_stays_open_finds_a_rewrite_after_its_sync) {
    const char *policies[] = {"automatic", "all"};
    MPI_File writer = open_ints(NEW_FILE);
    for (int i = 0; i < LENGTH(policies); i++) {
        MPI_File reader = open_with(WORLD, MPI_MODE_RDONLY, hint("adio_cache_prefetch", policies[i]));
        view_ints(reader, 0, MPI_INT);
        for (int round = 1; round <= 2; round++) {
            write_own_part(writer, 10 * i + round);
            OK(MPI_File_sync(writer));
            MPI_Barrier(WORLD);
            OK(MPI_File_sync(reader));
            MPI_Request fetch = round == 2 ? start_prefetch(reader) : MPI_REQUEST_NULL;
            read_in_turns(reader, 10 * i + round, 0);
            OK(MPI_Wait(&fetch, MPI_STATUS_IGNORE));
            MPI_Barrier(WORLD);
        }
        close_file(&reader);
    }
    close_file(&writer);
}

CASE(a_restart) {
    MPI_File file = open_ints(NEW_FILE);
    write_own_part(file, 1);
    close_file(&file);
    file = open_ints(MPI_MODE_RDONLY);
    read_in_turns(file, 1, 0);
    read_in_turns(file, 1, 1);
    close_file(&file);
}
