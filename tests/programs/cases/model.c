/* Random steps on a file, held against an array of bytes. Only barriers order the steps.
 *
 * Every rank makes the same choices, so each knows what all do and keeps the whole array. What a step writes depends
 * only on the step and the offset, so ranks whose writes overlap agree.
 *
 *   MODEL_SEED, MODEL_STEPS   which steps, and how many
 *   MODEL_BYTES               about how far a transfer reaches at most
 *   MODEL_GRAIN               every run is a multiple of so many bytes, which spares a slow store
 *   MODEL_SYNC                if set, sync, barrier, sync orders the steps, as the standard asks
 *   MODEL_CLIENTS_CACHE       if set, only MPI calls look at the file
 */
#include "support/cases.h"

#include "support/random_types.h"

enum { MAX_IN_FLIGHT = 3, MEMORY_HOLE = 0xa5 };

static MPI_File file;
static long seed, step, reach;

static struct {
    unsigned char *bytes;
    long size;
} model;

static struct {
    MPI_Datatype etype;
    int etype_size, same_on_all;
    long displacements[MAX_RANKS];
    struct byte_map filetypes[MAX_RANKS];
} view;

/* One rank's share of a read or write. */
struct access {
    int owner;
    long bytes;
    struct byte_map memory;
    struct call call;
};

static long least(long a, long b) { return a < b ? a : b; }

static void describe(const char *action) { doing("seed %ld, step %ld, %s", seed, step, action); }

static unsigned char value_at(long offset) { return 1 + ((offset + 1) * 2654435761u + step * 40503) % 65521 % 255; }

static void resize_model(long size) {
    model.bytes = realloc(model.bytes, size + 1);
    if (size > model.size) memset(model.bytes + model.size, 0, size - model.size);
    model.size = size;
}

enum family { SAME_TYPE, OWN_TYPES, PARTITION };

/* Returns whether the types are small enough for the model, which keeps an offset for each of their bytes. */
static int draw_filetypes(enum family family, MPI_Datatype *filetypes) {
    int fit = 1;
    if (family == PARTITION) random_partition(view.etype, ranks, filetypes);
    for (int i = 0; i < ranks; i++) {
        MPI_Aint lower_bound, extent;
        if (family == OWN_TYPES || (family == SAME_TYPE && i == 0)) filetypes[i] = random_type(view.etype, below(4));
        else if (family == SAME_TYPE) MPI_Type_dup(filetypes[0], filetypes + i);
        MPI_Type_get_extent(filetypes[i], &lower_bound, &extent);
        fit &= extent <= 1 << 20;
    }
    return fit;
}

static void change_view(void) {
    static const int etype_sizes[] = {1, 1, 3, 4, 8, 24};
    enum family family = least(below(4), PARTITION);
    MPI_Datatype filetypes[MAX_RANKS];
    describe("new view");
    view.etype_size = etype_sizes[below(LENGTH(etype_sizes))] * setting("MODEL_GRAIN", 1);
    view.same_on_all = family == SAME_TYPE;
    MPI_Type_free(&view.etype);
    MPI_Type_contiguous(view.etype_size, MPI_BYTE, &view.etype);
    MPI_Type_commit(&view.etype);
    while (!draw_filetypes(family, filetypes))
        for (int i = 0; i < ranks; i++) MPI_Type_free(filetypes + i);
    for (int i = 0; i < ranks; i++) {
        int fresh = i == 0 || family == OWN_TYPES;
        view.displacements[i] = !fresh ? view.displacements[0] : one_in(2) ? 0 : below(reach / 4);
        MPI_Type_commit(filetypes + i);
        free(view.filetypes[i].offsets);
        view.filetypes[i] = map_of(filetypes[i]);
    }
    OK(MPI_File_set_view(file, view.displacements[rank], view.etype, filetypes[rank], "native", MPI_INFO_NULL));
    for (int i = 0; i < ranks; i++) MPI_Type_free(filetypes + i);
}

static long file_offset(const struct access *access, long byte) {
    long in_view = access->call.offset * view.etype_size + byte;
    return view.displacements[access->owner] + offset_in(view.filetypes + access->owner, in_view);
}

/* How many etypes of a rank's view lie in about so many bytes of the file. */
static long etypes_in(int owner, long bytes) {
    const struct byte_map *filetype = view.filetypes + owner;
    return filetype->size ? bytes * filetype->size / filetype->extent / view.etype_size : 0;
}

/* Chooses memory for about `length` bytes of the file from `start` on. */
static struct access choose_access(const struct kind *kind, enum direction direction, int owner, long start,
                                   long length) {
    struct access access = {.owner = owner, .call = {kind, direction, file, .offset = etypes_in(owner, start)}};
    long wanted = one_in(8) ? 0 : etypes_in(owner, length) * view.etype_size;
    int size;
    access.call.type = random_memory_type(view.etype);
    MPI_Type_size(access.call.type, &size);
    if (size > wanted || one_in(3)) {
        MPI_Type_free(&access.call.type);
        MPI_Type_dup(view.etype, &access.call.type);
        size = view.etype_size;
    }
    MPI_Type_commit(&access.call.type);
    access.call.count = wanted / size;
    access.bytes = (long)access.call.count * size;
    return access;
}

static void write_model(const struct access *access) {
    if (access->bytes && file_offset(access, access->bytes - 1) >= model.size)
        resize_model(file_offset(access, access->bytes - 1) + 1);
    for (long i = 0; i < access->bytes; i++) {
        long at = file_offset(access, i);
        model.bytes[at] = value_at(at);
    }
}

static long memory_size(const struct access *access) { return access->call.count * access->memory.extent; }

static void begin(struct access *access) {
    struct call *call = &access->call;
    access->memory = map_of(call->type);
    unsigned char *buffer = call->buffer = memset(malloc(memory_size(access) + 1), MEMORY_HOLE, memory_size(access));
    for (long i = 0; call->direction == WRITE && i < access->bytes; i++)
        buffer[offset_in(&access->memory, i)] = value_at(file_offset(access, i));
    if (call->kind->pointer == INDIVIDUAL) OK(MPI_File_seek(file, call->offset, MPI_SEEK_SET));
    OK(start_call(call));
    if (call->kind->pointer == INDIVIDUAL && call->direction == WRITE)
        SAME(position(file), call->offset + access->bytes / view.etype_size);
}

static void finish_and_check(struct access *access) {
    unsigned char *buffer = access->call.buffer;
    long moved = 0;
    OK(finish_call(&access->call));
    for (long i = 0; i < access->bytes; i++) {
        long at = file_offset(access, i);
        unsigned char *byte = buffer + offset_in(&access->memory, i);
        moved += at < model.size;
        if (at < model.size && *byte != model.bytes[at])
            expect(0, "data byte %ld, at %ld in the file, is %d, not %d", i, at, *byte, model.bytes[at]);
        *byte = MEMORY_HOLE;
    }
    SAME(count_of(&access->call.status, MPI_BYTE), moved);
    for (long i = 0; i < memory_size(access); i++)
        if (buffer[i] != MEMORY_HOLE) expect(0, "the hole at %ld in memory was written", i);
    free(buffer);
    free(access->memory.offsets);
}

static const struct kind *choose_kind(void) {
    for (;;) {
        const struct kind *kind = kinds + below(kind_count);
        if (view.same_on_all || kind->pointer == EXPLICIT || kind->pointer == INDIVIDUAL) return kind;
    }
}

/* One call by all ranks, or by one if they would race for the shared pointer. Returns how many this rank began. */
static int begin_on_all(const struct kind *kind, enum direction direction, struct access *mine) {
    long most = reach >> below(8), start = below(reach), length = below(most), pointer = etypes_in(0, start);
    int shared = kind->pointer == SHARED || kind->pointer == ORDERED, together = !one_in(3), only = below(ranks);
    if (shared) OK(MPI_File_seek_shared(file, pointer, MPI_SEEK_SET));
    for (int owner = 0; owner < ranks; owner++) {
        if (kind->pointer == SHARED && owner != only) continue;
        if (!together) start = below(reach), length = below(most);
        struct access access = choose_access(kind, direction, owner, start, length);
        if (shared) access.call.offset = pointer, pointer += access.bytes / view.etype_size;
        if (direction == WRITE) write_model(&access);
        if (owner == rank) *mine = access;
        else MPI_Type_free(&access.call.type);
    }
    if (kind->pointer == SHARED && rank != only) return 0;
    begin(mine);
    MPI_Type_free(&mine->call.type);
    return 1;
}

static void transfer_step(enum direction direction) {
    struct access mine[MAX_IN_FLIGHT];
    const struct kind *kind = choose_kind();
    int calls = kind->timing == NONBLOCKING && kind->pointer != SHARED ? 1 + below(MAX_IN_FLIGHT) : 1, begun = 0;
    doing("seed %ld, step %ld, %s by %s", seed, step, direction == READ ? "read" : "write", kind->name);
    while (calls--) begun += begin_on_all(kind, direction, mine + begun);
    while (begun--) finish_and_check(mine + begun);
}

static void write_step(void) { transfer_step(WRITE); }

static void read_step(void) { transfer_step(READ); }

static void resize(void) {
    long size = below(2 * reach) >> below(3);
    int allocate = one_in(3);
    describe(allocate ? "preallocate" : "resize");
    OK((allocate ? MPI_File_preallocate : MPI_File_set_size)(file, size));
    if (!allocate || size > model.size) resize_model(size);
}

static void check_size(void) {
    describe("size");
    SAME(size_of(file), model.size);
}

static void check_disk(void) {
    unsigned char *stored = calloc(model.size + 1, 1);
    long size = getenv("MODEL_CLIENTS_CACHE") ? get_through_mpi(stored, model.size + 1)
                                              : get_bytes(0, stored, model.size + 1);
    SAME(size, model.size);
    for (long i = 0; i < model.size; i++)
        if (stored[i] != model.bytes[i]) expect(0, "file byte %ld is %d, not %d", i, stored[i], model.bytes[i]);
    free(stored);
}

static void sync_file(void) {
    describe("sync");
    OK(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    check_disk();
}

static void switch_atomicity(void) {
    describe("atomicity");
    OK(MPI_File_set_atomicity(file, one_in(3)));
}

static void close_and_check(void) {
    describe("close");
    close_file(&file);
    check_disk();
}

static void reopen(void) {
    close_and_check();
    file = open_file(MPI_MODE_RDWR);
    change_view();
}

static void random_step(void) {
    static const struct {
        void (*take)(void);
        int percent;
    } steps[] = {{write_step, 36}, {read_step, 34}, {change_view, 12}, {check_size, 7},
                 {resize, 5},      {sync_file, 2},  {reopen, 2},       {switch_atomicity, 2}};
    int i = 0;
    for (long choice = below(100); choice >= steps[i].percent; i++) choice -= steps[i].percent;
    steps[i].take();
}

CASE(random_steps) {
    seed = setting("MODEL_SEED", 1);
    reach = setting("MODEL_BYTES", 50000);
    seed_choices(seed);
    file = open_file(NEW_FILE);
    MPI_Type_dup(MPI_BYTE, &view.etype);
    change_view();
    for (step = 1; step <= setting("MODEL_STEPS", 300) && !on_any_rank(has_complaint()); step++) {
        /* What was fetched before a step must hide no write. */
        MPI_Request fetch = step % 2 ? start_prefetch(file) : MPI_REQUEST_NULL;
        OK(MPI_Wait(&fetch, MPI_STATUS_IGNORE));
        random_step();
        if (getenv("MODEL_SYNC")) sync_barrier_sync(file);
    }
    close_and_check();
    MPI_Type_free(&view.etype);
}
