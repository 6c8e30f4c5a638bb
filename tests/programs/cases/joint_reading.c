/* Expectation: with the cache on, nodes whose ranks read in turns fetch the file once between them. No read depends on
 * another node, or gives old bytes.
 */
#include "support/cases.h"
#include "support/random_types.h"

enum { COUNT = 3 * MIB + 77 };

/* Collective: the file's ints count up from `first`. */
static void write_generation(int first) {
    int share = (COUNT + ranks - 1) / ranks, at = rank * share, count = at + share > COUNT ? COUNT - at : share;
    int *values = series(count, first + at, 1);
    MPI_File file = open_ints(NEW_FILE);
    OK(MPI_File_write_at_all(file, at, values, count, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    free(values);
}

/* Reads this rank's turns that start in a range of ints, into every `step`th int of memory. */
static void read_turns(MPI_File file, int each, int step, int from, int to, int first) {
    int *got = blank(each * step), turn = ranks * each;
    MPI_Datatype item = resized(MPI_INT, 0, 4 * step);
    MPI_Type_commit(&item);
    for (int at = (from + turn - 1) / turn * turn; at < to && !has_complaint(); at += turn) {
        MPI_Status status;
        int own = at + far_rank() * each, count = own >= COUNT ? 0 : COUNT - own < each ? COUNT - own : each;
        OK(MPI_File_read_at(file, own, got, each, item, &status));
        SAME(count_of(&status, MPI_INT), count);
        for (int i = 0; i < count; i++)
            if (got[i * step] != first + own + i) expect(0, "int %d is %d", own + i, got[i * step]);
    }
    MPI_Type_free(&item);
    free(got);
}

/* What all ranks read from the store and the nodes' copies for one pass over the file. */
static long bytes_for_a_pass(int each, int step) {
    long bytes = -read_bytes();
    MPI_File file = open_ints(MPI_MODE_RDONLY);
    read_turns(file, each, step, 0, COUNT + 20 * ranks * each, 1);
    close_file(&file);
    bytes += read_bytes();
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_LONG, MPI_SUM, WORLD);
    return bytes;
}

/* Each node alone would fetch all, and its ranks then read that again from its copy. */
CASE(the_file_is_fetched_once_for_all_nodes) {
    const struct { int each, step; } reads[] = {{101, 1}, {1024, 1}, {777, 2}};
    write_generation(1);
    for (int i = 0; i < LENGTH(reads); i++) {
        /* On a busy machine a rank may run out of patience. */
        long bytes = LONG_MAX, most = 2 * 4L * COUNT;
        for (int attempt = 0; attempt < 5 && bytes > most; attempt++) bytes = bytes_for_a_pass(reads[i].each, reads[i].step);
        expect(bytes <= most, "%ld bytes for reads of %d ints", bytes, reads[i].each);
    }
}

CASE(one_rank_reads_alone) {
    write_generation(1);
    MPI_File file = open_ints(MPI_MODE_RDONLY);
    if (rank == 1) read_turns(file, 1000, 1, 0, COUNT - ranks * 1000, 1);
    MPI_Barrier(WORLD);
    close_file(&file);
}

CASE(reads_end_while_the_other_ranks_are_elsewhere) {
    write_generation(1);
    MPI_File file = open_ints(MPI_MODE_RDONLY);
    if (rank == 0) read_turns(file, 1000, 1, 0, COUNT, 1);
    MPI_Barrier(WORLD);
    if (rank != 0) read_turns(file, 1000, 1, 0, COUNT / (rank == 1 ? 1 : 3), 1);
    MPI_Barrier(WORLD);
    close_file(&file);
}

/* The opens share a communicator, on which no message may be left over. */
CASE(reads_that_jump_and_stop_leave_nothing_for_the_next_open) {
    for (int generation = 1; generation <= 3; generation++) {
        write_generation(generation);
        MPI_File file = open_ints(MPI_MODE_RDONLY);
        read_turns(file, 500, 1, COUNT / 2, COUNT / 2 + COUNT / 8, generation);
        read_turns(file, 333, 1, 0, COUNT / 8 + rank * 9999, generation);
        OK(MPI_File_read_at_all(file, rank * MIB / 8, blank(MIB / 8), MIB / 8, MPI_INT, MPI_STATUS_IGNORE));
        read_turns(file, 333, 1, COUNT / 8, COUNT / 4, generation);
        close_file(&file);
    }
}

CASE(seeded_streams_with_ranks_that_pause_or_stay_away) {
    seed_choices(setting("SEED", 1));
    write_generation(1);
    MPI_File file = open_ints(MPI_MODE_RDONLY);
    for (int stream = 0; stream < setting("STREAMS", 12); stream++) {
        int each = 50 + below(one_in(2) ? 500 : 16000), step = 1 + below(2), from = below(COUNT), length = below(COUNT / 2);
        int away = below(4 * ranks), late = below(2 * ranks), pause = below(150000);
        doing("stream %d", stream);
        if (rank == late) usleep(pause);
        if (rank != away) read_turns(file, each, step, from, from + length, 1);
        if (one_in(2)) MPI_Barrier(WORLD);
    }
    close_file(&file);
}

CASE(what_was_asked_for_before_a_sync_is_not_used_after_it) {
    write_generation(1);
    MPI_File file = open_ints(MPI_MODE_RDONLY);
    read_turns(file, 1000, 1, 0, COUNT / 4, 1);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_File writer = open_with(MPI_COMM_SELF, MPI_MODE_WRONLY, hint("adio_cache", "disable"));
        write_ints(writer, 0, series(COUNT, 2, 1), COUNT);
        OK(MPI_File_close(&writer));
    }
    sync_barrier_sync(file);
    read_turns(file, 1000, 1, COUNT / 4, COUNT / 2, 2);
    close_file(&file);
}

/* As without the cache, and whether the writer came before the readers or after. */
CASE(a_nodes_ranks_see_its_cached_writes_with_no_sync) {
    for (int comes_first = 0; comes_first < 2; comes_first++) {
        write_generation(1);
        MPI_File writer = MPI_FILE_NULL;
        MPI_Info lazily = hint("adio_cache_flush", "onclose");
        if (rank == 0 && comes_first) writer = open_with(MPI_COMM_SELF, MPI_MODE_WRONLY, lazily);
        MPI_File file = open_ints(MPI_MODE_RDONLY);
        read_turns(file, 1000, 1, 0, COUNT / 4, 1);
        MPI_Barrier(WORLD);
        if (rank == 0 && !comes_first) writer = open_with(MPI_COMM_SELF, MPI_MODE_WRONLY, lazily);
        if (rank == 0) write_ints(writer, 0, series(COUNT / 2, 2, 1), COUNT / 2);
        MPI_Barrier(WORLD);
        if (rank < 2) read_turns(file, 1000, 1, COUNT / 4, COUNT / 3, 2);
        close_file(&file);
        if (rank == 0) OK(MPI_File_close(&writer));
        MPI_Barrier(WORLD);
    }
}

/* MPI_Finalize closes them, with requests that were never looked at and replies that nobody has read. */
CASE(files_that_are_left_open) {
    write_generation(1);
    MPI_File files[] = {open_ints(MPI_MODE_RDONLY), MPI_FILE_NULL};
    use_name("second");
    write_generation(2);
    files[1] = open_ints(MPI_MODE_RDONLY);
    read_turns(files[0], 1000, 1, 0, COUNT / 4, 1);
    if (rank == 1) read_turns(files[1], 1000, 1, 0, COUNT / 8, 2);
}
