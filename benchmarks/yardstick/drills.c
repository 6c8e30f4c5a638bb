/* The ways in which a program moves its share. */
#include "yardstick.h"

#include <fcntl.h>
#include <limits.h>

static void write_share(MPI_File file, const Share *s, bool together) {
    for (int call = 0; call < s->calls; call++) {
        const uint64_t *from = s->data + s->words / s->calls * call;
        ok((together ? MPI_File_write_all : MPI_File_write)(file, from, s->count, s->memory_type, MPI_STATUS_IGNORE));
    }
}

static void read_share(MPI_File file, const Share *s, bool together, uint64_t *memory) {
    for (int call = 0; call < s->calls; call++) {
        uint64_t *into = memory + s->words / s->calls * call;
        ok((together ? MPI_File_read_all : MPI_File_read)(file, into, s->count, s->memory_type, MPI_STATUS_IGNORE));
    }
}

/* Open, set the view, transfer and close: once to write, once to read back. */
static void write_then_read(const Share *s, bool together) {
    uint64_t *back = filled_words(s->words);
    remove_file(options.path);
    double before = peak_mib(), start = start_together();
    MPI_File file = create(options.path, s);
    write_share(file, s, together);
    ok(MPI_File_close(&file));
    report("write", slowest_since(start));

    start = start_together();
    file = open_view(options.path, MPI_MODE_RDONLY, s);
    read_share(file, s, together, back);
    ok(MPI_File_close(&file));
    report("read", slowest_since(start));
    report("extra_mib", largest(peak_mib() - before));

    check_read(back, s);
    check_and_remove(options.path, s);
}

void collective(const Share *s) { write_then_read(s, true); }
void independent(const Share *s) { write_then_read(s, false); }

/* A collective write into a file that exists. */
void update(const Share *s) {
    prepare_file(options.path, s);
    double before = peak_mib(), start = start_together();
    MPI_File file = create(options.path, s);
    write_share(file, s, true);
    ok(MPI_File_close(&file));
    report("write", slowest_since(start));
    report("extra_mib", largest(peak_mib() - before));
    check_and_remove(options.path, s);
}

/* No view, a call for each run, and a sync. The ranks take turns, as in IO500's ior-hard, or each has a region.
 * The pattern only gives the size. Each rank reads back what a rank half the job away wrote.
 * The second half of the ranks may be `late` with their writes. */
static void call_by_call(const Share *s, bool in_turn, bool together) {
    const Share whole = {.filetype = WORD};
    int64_t run = options.run, calls = s->file_words / run / ranks;
    if (s->file_words % (run * ranks)) die("this drill needs a whole number of runs for each rank");
    int64_t call_pitch = in_turn ? run * ranks : run, rank_pitch = in_turn ? run : run * calls;
    uint64_t *data = filled_words(run);
    remove_file(options.path);
    double before = peak_mib(), start = start_together();
    MPI_File file = create(options.path, &whole);
    if (options.late > 0 && rank >= ranks / 2) usleep(options.late * 1e6);
    for (int64_t call = 0; call < calls; call++) {
        int64_t at = rank * rank_pitch + call * call_pitch;
        for (int64_t k = 0; k < run; k++) data[k] = word(at + k);
        ok((together ? MPI_File_write_at_all : MPI_File_write_at)(file, at, data, run, WORD, MPI_STATUS_IGNORE));
    }
    ok(MPI_File_sync(file));
    ok(MPI_File_close(&file));
    report("write", slowest_since(start));

    start = start_together();
    file = open_view(options.path, MPI_MODE_RDONLY, &whole);
    for (int64_t call = 0; call < calls; call++) {
        int64_t at = (rank + ranks / 2) % ranks * rank_pitch + call * call_pitch;
        ok((together ? MPI_File_read_at_all : MPI_File_read_at)(file, at, data, run, WORD, MPI_STATUS_IGNORE));
        for (int64_t k = 0; k < run; k++)
            if (data[k] != word(at + k)) die("the read returned wrong bytes");
    }
    ok(MPI_File_close(&file));
    report("read", slowest_since(start));
    report("extra_mib", largest(peak_mib() - before));
    free(data);
    check_and_remove(options.path, s);
}

void stream(const Share *s) { call_by_call(s, false, false); }
void turns(const Share *s) { call_by_call(s, true, false); }
void turns_all(const Share *s) { call_by_call(s, true, true); }

/* A nonblocking write for each run, 64 in flight. */
void small_iwrites(const Share *s) {
    enum { IN_FLIGHT = 64 };
    MPI_Request requests[IN_FLIGHT];
    MPI_Status statuses[IN_FLIGHT];
    int pending = 0;
    if (s->memory_type != WORD || s->words % options.run) die("this drill needs contiguous memory of whole runs");
    remove_file(options.path);
    double start = start_together();
    MPI_File file = create(options.path, s);
    for (int64_t at = 0; at < s->words; at += options.run) {
        ok(MPI_File_iwrite_at(file, at, s->data + at, options.run, WORD, &requests[pending++]));
        if (pending < IN_FLIGHT && at + options.run < s->words) continue;
        ok(MPI_Waitall(pending, requests, statuses));
        pending = 0;
    }
    ok(MPI_File_close(&file));
    report("write", slowest_since(start));
    check_and_remove(options.path, s);
}

/* The fixed cost of a file: 200 times open, set the view, write a new word each and close. */
void open_close(const Share *s) {
    uint64_t value = s->data[0];
    remove_file(options.path);
    double start = start_together();
    for (int i = 0; i < 200; i++) {
        MPI_File file = create(options.path, s);
        value++;
        ok(MPI_File_write_all(file, &value, 1, WORD, MPI_STATUS_IGNORE));
        ok(MPI_File_close(&file));
    }
    report("total", slowest_since(start));
    uint64_t first = 0;
    int fd = open(options.path, O_RDONLY);
    if (pread(fd, &first, 8, s->displacement) != 8 || first != value) die("the file holds wrong bytes");
    close(fd);
    remove_file(options.path);
}

/* One nonblocking write, computation, then the wait. */
static void overlap(const Share *s, bool together) {
    MPI_Request request;
    remove_file(options.path);
    double before = peak_mib();
    MPI_File file = create(options.path, s);
    double start = start_together();
    ok((together ? MPI_File_iwrite_all : MPI_File_iwrite)(file, s->data, s->count, s->memory_type, &request));
    double posting = MPI_Wtime() - start;
    compute();
    start = MPI_Wtime() - posting;
    ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
    report("blocked", slowest_since(start));
    ok(MPI_File_close(&file));
    report("extra_mib", largest(peak_mib() - before));
    check_and_remove(options.path, s);
}

void overlap_collective(const Share *s) { overlap(s, true); }
void overlap_independent(const Share *s) { overlap(s, false); }

static const char *checkpoint_name(int number) {
    static char name[PATH_MAX];
    snprintf(name, sizeof name, "%s.%d", options.path, number);
    return name;
}

/* Where the stamped words lie in memory. The list ends with NULL. */
static uint64_t **find_stamps(const Share *s) {
    int64_t count = 0;
    for (int64_t k = 0; k < s->words; k++) count += is_stamped(s->data[k]);
    uint64_t **stamps = calloc(count + 1, sizeof *stamps), **next = stamps;
    if (!stamps) die("out of memory");
    for (int64_t k = 0; k < s->words; k++)
        if (is_stamped(s->data[k])) *next++ = s->data + k;
    return stamps;
}

/* Makes the data that of the next file, and returns the time that this took. */
static double advance_stamps(uint64_t **stamps) {
    double start = MPI_Wtime();
    while (*stamps) ++**stamps++;
    return MPI_Wtime() - start;
}

/* A series of files with computation after each. Opening them again at the end waits for any deferred flush. */
static void checkpoint_series(const Share *s, bool close_after_computing, bool together) {
    uint64_t **stamps = find_stamps(s);
    for (int i = 0; i < options.files; i++) remove_file(checkpoint_name(i));
    double before = peak_mib(), blocked = 0, stamping = 0, begin = start_together();
    for (int i = 0; i < options.files; i++) {
        double start = MPI_Wtime();
        MPI_File file = create(checkpoint_name(i), s);
        write_share(file, s, together);
        if (!close_after_computing) ok(MPI_File_close(&file));
        blocked += slowest_since(start);
        stamping += advance_stamps(stamps);
        compute();
        start = MPI_Wtime();
        if (close_after_computing) ok(MPI_File_close(&file));
        blocked += slowest_since(start);
    }
    for (int i = 0; i < options.files; i++) {
        MPI_File file;
        double start = MPI_Wtime();
        ok(MPI_File_open(MPI_COMM_WORLD, checkpoint_name(i), MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
        ok(MPI_File_close(&file));
        blocked += slowest_since(start);
    }
    report("blocked", blocked);
    report("total", slowest_since(begin + stamping));
    report("extra_mib", largest(peak_mib() - before));
    for (Share each = *s; each.stamp < options.files; each.stamp++)
        check_and_remove(checkpoint_name(each.stamp), &each);
    free(stamps);
}

void checkpoints(const Share *s) { checkpoint_series(s, false, true); }
void checkpoints_closed_late(const Share *s) { checkpoint_series(s, true, true); }
void checkpoints_alone(const Share *s) { checkpoint_series(s, true, false); }
