/* Random calls of ranks that keep to their own bytes, with no sync, held against an array of ints.
 *
 * The file is rows of a block for each rank. Every rank makes the same choices and keeps the whole array.
 *
 *   MODEL_SEED, MODEL_STEPS   which steps, and how many for each size of block
 */
#include "support/cases.h"

#include "support/random_types.h"

enum { ROWS = 8 };

static MPI_File file;
static long seed, step;
/* `end` is one past the last int that anybody has written, `own_end` the same for this rank. */
static int block, *model, end, own_end;
/* A rank sees `length` ints of each of its blocks from `start` on, or under a flat view the whole file. */
static struct { int is_flat, start, length; } view;

struct span {
    int offset, count;
};

static int in_file(int owner, int in_view) {
    if (view.is_flat) return in_view;
    return (in_view / view.length * ranks + owner) * block + view.start + in_view % view.length;
}

static void change_view(void) {
    MPI_Datatype run;
    doing("seed %ld, step %ld, new view", seed, step);
    view.is_flat = one_in(2);
    view.start = one_in(2) ? 0 : below(block);
    view.length = block - view.start - (one_in(2) ? 0 : below(block - view.start));
    MPI_Type_contiguous(view.length, MPI_INT, &run);
    if (view.is_flat) view_ints(file, 0, MPI_INT);
    else view_ints(file, 4L * (rank * block + view.start), resized(run, 0, 4L * ranks * block));
    MPI_Type_free(&run);
}

static struct span choose_span(const struct kind *kind, int owner, int row) {
    int first = (row * ranks + owner) * block, room = view.is_flat ? block : ROWS * view.length;
    if (kind->pointer == ORDERED) return (struct span){first, block};
    int start = one_in(3) ? 0 : below(room), count = one_in(8) ? 0 : 1 + below(room - start);
    return (struct span){view.is_flat ? first + start : start, count};
}

static void write_model(int owner, struct span span) {
    for (int i = 0; i < span.count; i++) {
        int at = in_file(owner, span.offset + i);
        model[at] = (step << 20) + at;
        if (at >= end) end = at + 1;
        if (at >= own_end && owner == rank) own_end = at + 1;
    }
}

/* Past its own end, a rank cannot know where the file ends. */
static void check_read(struct span span, const int *got, int moved) {
    expect(moved >= 0 && moved <= span.count, "%d of %d ints were read", moved, span.count);
    for (int i = 0; i < span.count; i++) {
        int at = in_file(rank, span.offset + i);
        if (i >= moved) expect(at >= own_end, "the read ended at int %d, before the rank's own end at %d", at, own_end);
        else if (got[i] != model[at]) expect(0, "int %d is %#x, not %#x", at, got[i], model[at]);
    }
}

static void transfer_step(enum direction direction) {
    const struct kind *kind;
    do kind = kinds + below(kind_count);
    while (!view.is_flat && (kind->pointer == SHARED || kind->pointer == ORDERED));
    doing("seed %ld, step %ld, %s by %s", seed, step, direction == READ ? "read" : "write", kind->name);

    struct span mine = {0};
    int row = below(ROWS), same_row = kind->pointer == ORDERED || one_in(2);
    for (int owner = 0; owner < ranks; owner++) {
        struct span span = choose_span(kind, owner, same_row ? row : below(ROWS));
        if (direction == WRITE) write_model(owner, span);
        if (owner == rank) mine = span;
    }
    MPI_Status status;
    int *buffer = blank(mine.count);
    for (int i = 0; direction == WRITE && i < mine.count; i++) buffer[i] = model[in_file(rank, mine.offset + i)];
    OK(transfer(kind, direction, file, mine.offset, buffer, mine.count, MPI_INT, &status));
    if (direction == READ) check_read(mine, buffer, count_of(&status, MPI_INT));
    else SAME(count_of(&status, MPI_INT), mine.count);
    free(buffer);
}

static void check_size(void) {
    doing("seed %ld, step %ld, size", seed, step);
    long size = size_of(file);
    expect(size >= 4L * own_end, "the size is %ld, but the rank has written up to %ld", size, 4L * own_end);
    expect(size <= 4L * ROWS * ranks * block, "the size is %ld, past all blocks", size);
}

/* Blocks that share a page, that straddle pages, and that take several rounds of a small buffer. */
CASE(random_own_steps) {
    const int blocks[] = {9, 700, 10000};
    seed_choices(seed = setting("MODEL_SEED", 1));
    for (int i = 0; i < LENGTH(blocks); i++) {
        block = blocks[i], end = own_end = 0;
        model = series(ROWS * ranks * block, 0, 0);
        use_numbered_name(block);
        file = open_file(NEW_FILE);
        change_view();
        for (long left = setting("MODEL_STEPS", 100); left > 0; left--) {
            long choice = below(10);
            /* What is fetched before a step, or during it, must hide no write. */
            MPI_Request fetch = ++step % 3 ? start_prefetch(file) : MPI_REQUEST_NULL;
            if (step % 3 == 1) OK(MPI_Wait(&fetch, MPI_STATUS_IGNORE));
            if (choice < 8) transfer_step(choice % 2 ? READ : WRITE);
            else (choice == 8 ? change_view : check_size)();
            OK(MPI_Wait(&fetch, MPI_STATUS_IGNORE));
        }
        doing("seed %ld, after step %ld", seed, step);
        close_file(&file);
        expect_reopened(WORLD, model, end);
    }
}
