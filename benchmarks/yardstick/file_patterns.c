/* Patterns whose memory is contiguous. */
#include "yardstick.h"

#include <limits.h>

/* `words` of memory, all moved by one call. */
Share new_share(int64_t words, int64_t file_words) {
    if (file_words < 1) die("mib is too small for this pattern");
    if (words > INT_MAX) die("mib is too large for this number of ranks");
    return (Share){.data = filled_words(words), .words = words, .calls = 1, .count = words, .memory_type = WORD,
                   .file_words = file_words};
}

/* For a pattern that learns its share by walking the file: the memory grows by one run. */
static void append(Share *s, int64_t at, int64_t run) {
    for (int64_t k = 0; k < run; k++) s->data[s->count++] = word(at + k);
    s->words = s->count;
}

/* Room to `append` to. Pages that stay untouched cost nothing. */
static Share growing_share(void) {
    Share s = new_share(0, options.words);
    if (options.words > INT_MAX || !(s.data = realloc(s.data, options.words * 8))) die("mib is too large");
    return s;
}

/* Runs dealt to so many `hands` in turn. The first hands are the ranks. */
static Share deal(int64_t run, int hands) {
    int64_t runs = options.words / (run * hands * options.calls) * options.calls;
    Share s = new_share(runs * run, runs * run * hands);
    for (int64_t k = 0; k < s.words; k++) s.data[k] = word((k / run * hands + rank) * run + k % run);
    s.calls = options.calls;
    s.count /= s.calls;
    s.displacement = rank * run * 8;
    MPI_Type_vector(runs, run, run * hands, WORD, &s.filetype);
    return s;
}

Share strided(void) { return deal(options.run, ranks); }
Share contiguous(void) { return deal(options.words / (ranks * options.calls), ranks); }

static bool is_in_hole(int64_t at) { return at / options.run % (ranks + 1) == ranks; }

/* After each turn of the ranks comes a run that is nobody's, as when one field of a record stays. */
Share holes(void) {
    Share s = deal(options.run, ranks + 1);
    s.is_kept = is_in_hole;
    return s;
}

/* An array of planes of 512 x 512 words, cut in blocks along its fastest dimension. */
Share block3d(void) {
    int sizes[] = {options.words / (512 * 512), 512, 512}, grid[] = {1, 1, ranks};
    int how[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_BLOCK};
    int arguments[] = {MPI_DISTRIBUTE_DFLT_DARG, MPI_DISTRIBUTE_DFLT_DARG, MPI_DISTRIBUTE_DFLT_DARG};
    int64_t rows = sizes[0] * 512, block = (512 + ranks - 1) / ranks, first = rank * block;
    int64_t width = first >= 512 ? 0 : first + block > 512 ? 512 - first : block;
    Share s = new_share(rows * width, rows * 512);
    for (int64_t k = 0; k < s.words; k++) s.data[k] = word(k / width * 512 + first + k % width);
    MPI_Type_create_darray(ranks, rank, 3, sizes, how, arguments, grid, MPI_ORDER_C, WORD, &s.filetype);
    return s;
}

/* The same sequence on every rank. */
static uint64_t next_random(void) {
    static uint64_t state = 42;
    return state = state * 6364136223846793005u + 1442695040888963407u;
}

/* Runs of 1 to 32 words with random owners, as an unstructured mesh gives.
 * Its lists are never freed: that would hide as much of the I/O layer's memory below the earlier peak. */
Share irregular(void) {
    Share s = growing_share();
    int pieces = 0, *lengths = malloc(options.words / 4 * sizeof *lengths);
    MPI_Aint *places = malloc(options.words / 4 * sizeof *places);
    for (int64_t at = 0, run; at < options.words; at += run) {
        uint64_t random = next_random();
        run = 1 + (random >> 33) % 32;
        if (run > options.words - at) run = options.words - at;
        if ((int)((random >> 45) % ranks) != rank) continue;
        lengths[pieces] = run;
        places[pieces++] = at * 8;
        append(&s, at, run);
    }
    MPI_Type_create_hindexed(pieces, lengths, places, WORD, &s.filetype);
    return s;
}

/* Columns of one word with scattered owners, the same in each of 256 planes, as a climate model gives.
 * Its list is never freed, for the same reason. */
Share columns(void) {
    enum { PLANES = 256 };
    Share s = growing_share();
    int width = options.words / PLANES, owned = 0, *places = malloc(width * sizeof *places);
    for (int column = 0; column < width; column++)
        if ((word(column) * word(column + 7) >> 40) % ranks == (uint64_t)rank) places[owned++] = column;
    for (int plane = 0; plane < PLANES; plane++)
        for (int k = 0; k < owned; k++) append(&s, plane * width + places[k], 1);
    MPI_Datatype one_plane;
    MPI_Type_create_indexed_block(owned, 1, places, WORD, &one_plane);
    MPI_Type_create_resized(one_plane, 0, (MPI_Aint)width * 8, &s.filetype);
    MPI_Type_free(&one_plane);
    return s;
}

/* Patches of 64 shapes in random order, as mesh refinement gives. The ranks share each row of a patch. */
Share ragged(void) {
    enum { SHAPES = 64, FEWEST_ROWS = 4 };
    Share s = growing_share();
    MPI_Datatype shapes[SHAPES];
    int widths[SHAPES], patches = 0;
    for (int i = 0; i < SHAPES; i++) {
        widths[i] = 1 + (next_random() >> 33) % 24;
        MPI_Type_vector(FEWEST_ROWS + i, widths[i], widths[i] * ranks, WORD, &shapes[i]);
    }
    int64_t most = options.words / FEWEST_ROWS, at = 0;
    int *ones = malloc(most * sizeof *ones);
    MPI_Aint *places = malloc(most * sizeof *places);
    MPI_Datatype *types = malloc(most * sizeof *types);
    for (;; patches++) {
        int shape = (next_random() >> 33) % SHAPES, rows = FEWEST_ROWS + shape, width = widths[shape];
        if (at + (int64_t)rows * width * ranks > options.words) break;
        ones[patches] = 1;
        places[patches] = (at + rank * width) * 8;
        types[patches] = shapes[shape];
        for (int row = 0; row < rows; row++, at += width * ranks) append(&s, at + rank * width, width);
    }
    s.file_words = at;
    MPI_Type_create_struct(patches, ones, places, types, &s.filetype);
    for (int i = 0; i < SHAPES; i++) MPI_Type_free(&shapes[i]);
    return s;
}

enum { LEAF = 5, BRANCHES = 3, LEVELS = 8 };

/* The leaves of a tree of `words` whose path adds up to `sum`, modulo the ranks; null if there are none. */
static MPI_Datatype leaves(int64_t words, int sum) {
    MPI_Datatype tree = MPI_DATATYPE_NULL, branches[BRANCHES];
    MPI_Aint places[BRANCHES];
    int ones[BRANCHES], found = 0;
    if (words == LEAF) {
        if (sum % ranks == 0) MPI_Type_contiguous(LEAF, WORD, &tree);
        return tree;
    }
    for (int i = 0; i < BRANCHES; i++) {
        ones[found] = 1;
        places[found] = words / BRANCHES * i * 8;
        branches[found] = leaves(words / BRANCHES, sum - i);
        if (branches[found] != MPI_DATATYPE_NULL) found++;
    }
    if (found) MPI_Type_create_struct(found, ones, places, branches, &tree);
    while (found) MPI_Type_free(&branches[--found]);
    return tree;
}

/* Structs nested eight deep, with owners that no stride describes, tiled by the view. */
Share deep(void) {
    int64_t tile = LEAF;
    for (int level = 0; level < LEVELS; level++) tile *= BRANCHES;
    Share s = growing_share();
    s.file_words = options.words / tile * tile;
    for (int64_t at = 0; at < s.file_words; at += LEAF) {
        int sum = 0;
        for (int64_t path = at % tile / LEAF; path; path /= BRANCHES) sum += path % BRANCHES;
        if (sum % ranks == rank) append(&s, at, LEAF);
    }
    MPI_Datatype tree = leaves(tile, rank);
    if (tree == MPI_DATATYPE_NULL) die("too many ranks for this pattern");
    MPI_Type_create_resized(tree, 0, tile * 8, &s.filetype);
    MPI_Type_free(&tree);
    return s;
}

/* Four words a rank in each of five places, 2 TiB apart. */
Share sparse(void) {
    enum { RUN = 4, ISLANDS = 5 };
    int64_t pitch = (int64_t)1 << 38;
    Share s = new_share(ISLANDS * RUN, (ISLANDS - 1) * pitch + RUN * ranks);
    for (int k = 0; k < s.words; k++) s.data[k] = word(k / RUN * pitch + rank * RUN + k % RUN);
    s.island = RUN * ranks;
    s.pitch = pitch;
    s.displacement = rank * RUN * 8;
    MPI_Type_create_hvector(ISLANDS, RUN, pitch * 8, WORD, &s.filetype);
    return s;
}
