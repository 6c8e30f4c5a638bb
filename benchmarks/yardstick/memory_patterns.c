/* Patterns that are noncontiguous in memory as well as in the file. */
#include "yardstick.h"

/* A block of a 3-D array of points, each of `depth` words. */
static MPI_Datatype box(const int array[3], const int block[3], const int start[3], int depth) {
    MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){array[0], array[1], array[2] * depth},
                             (int[]){block[0], block[1], block[2] * depth},
                             (int[]){start[0], start[1], start[2] * depth}, MPI_ORDER_C, WORD, &type);
    return type;
}

enum { GHOSTS = 2 };

static int64_t points_with_ghosts(const int block[3]) {
    return (int64_t)(block[0] + 2 * GHOSTS) * (block[1] + 2 * GHOSTS) * (block[2] + 2 * GHOSTS);
}

/* A block within its ghost cells. */
static MPI_Datatype interior(const int block[3], int depth) {
    int padded[] = {block[0] + 2 * GHOSTS, block[1] + 2 * GHOSTS, block[2] + 2 * GHOSTS};
    return box(padded, block, (int[]){GHOSTS, GHOSTS, GHOSTS}, depth);
}

/* Fills the interior with the block at `start` of an array that begins at word `origin` of the file. */
static void fill_interior(uint64_t *memory, const int array[3], const int block[3], const int start[3], int depth,
                          int64_t origin) {
    for (int64_t z = 0; z < block[0]; z++)
        for (int64_t y = 0; y < block[1]; y++) {
            int64_t to = ((z + GHOSTS) * (block[1] + 2 * GHOSTS) + y + GHOSTS) * (block[2] + 2 * GHOSTS) + GHOSTS;
            int64_t from = ((z + start[0]) * array[1] + y + start[1]) * array[2] + start[2];
            for (int k = 0; k < block[2] * depth; k++) memory[to * depth + k] = word(origin + from * depth + k);
        }
}

/* A stencil code's array, cut along its fastest dimension. */
Share ghost_cells(void) {
    int block[] = {options.words / (128 * 128 * ranks), 128, 128};
    int array[] = {block[0], block[1], block[2] * ranks}, start[] = {0, 0, block[2] * rank};
    Share s = new_share(points_with_ghosts(block), (int64_t)array[0] * array[1] * array[2]);
    fill_interior(s.data, array, block, start, 1, 0);
    s.count = 1;
    s.memory_type = interior(block, 1);
    s.filetype = box(array, block, start, 1);
    return s;
}

/* Some fields of an array of particles. The ranks take turns in the file, a batch at a time. */
Share structs(void) {
    typedef struct {
        uint64_t position[3], velocity[3], id, mass;
    } Particle;
    enum { SAVED = 4, BATCH = 128 };
    int64_t batches = options.words / (SAVED * BATCH * ranks), particles = batches * BATCH;
    Share s = new_share(particles * (int64_t)sizeof(Particle) / 8, particles * SAVED * ranks);
    for (int64_t i = 0; i < particles; i++) {
        Particle *particle = (Particle *)s.data + i;
        int64_t at = ((i / BATCH * ranks + rank) * BATCH + i % BATCH) * SAVED;
        for (int k = 0; k < 3; k++) particle->position[k] = word(at + k);
        particle->id = word(at + 3);
    }
    MPI_Datatype fields;
    MPI_Aint places[] = {offsetof(Particle, position), offsetof(Particle, id)};
    MPI_Type_create_struct(2, (int[]){3, 1}, places, (MPI_Datatype[]){WORD, WORD}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(Particle), &s.memory_type);
    MPI_Type_free(&fields);
    s.count = particles;
    s.displacement = rank * BATCH * SAVED * 8;
    MPI_Type_vector(batches, BATCH * SAVED, BATCH * SAVED * ranks, WORD, &s.filetype);
    return s;
}

/* After FLASH's checkpoint: blocks of 8^3 cells within four layers of guard cells. Memory keeps a cell's 24 variables
 * together, and the file keeps each variable together. */
Share flash(void) {
    enum { SIDE = 8, GUARDS = 4, PADDED = SIDE + 2 * GUARDS, VARIABLES = 24 };
    enum { CELLS = SIDE * SIDE * SIDE, PADDED_CELLS = PADDED * PADDED * PADDED };
    int64_t blocks = options.words / (CELLS * VARIABLES * ranks), run = blocks * CELLS;
    Share s = new_share(blocks * PADDED_CELLS * VARIABLES, run * VARIABLES * ranks);
    for (int64_t i = 0; i < run; i++) {
        int x = GUARDS + i % SIDE, y = GUARDS + i / SIDE % SIDE, z = GUARDS + i / (SIDE * SIDE) % SIDE;
        uint64_t *cell = s.data + (i / CELLS * PADDED_CELLS + (z * PADDED + y) * PADDED + x) * VARIABLES;
        for (int v = 0; v < VARIABLES; v++) cell[v] = word((v * ranks + rank) * run + i);
    }
    MPI_Datatype in_cell, in_block, in_all_blocks;
    MPI_Type_create_resized(WORD, 0, VARIABLES * 8, &in_cell);
    MPI_Type_create_subarray(3, (int[]){PADDED, PADDED, PADDED}, (int[]){SIDE, SIDE, SIDE},
                             (int[]){GUARDS, GUARDS, GUARDS}, MPI_ORDER_C, in_cell, &in_block);
    MPI_Type_contiguous(blocks, in_block, &in_all_blocks);
    MPI_Type_create_hvector(VARIABLES, 1, 8, in_all_blocks, &s.memory_type);
    MPI_Type_free(&in_cell);
    MPI_Type_free(&in_block);
    MPI_Type_free(&in_all_blocks);
    s.count = 1;
    s.displacement = rank * run * 8;
    MPI_Type_vector(VARIABLES, run, run * ranks, WORD, &s.filetype);
    return s;
}

/* After NAS BT-IO: a cube with five words a point, appended once for each call. A rank owns one cell of every slab,
 * along a diagonal. BT cuts slabs both ways and needs a square number of ranks; this cuts them one way, for any. */
Share btio(void) {
    enum { DEPTH = 5 };
    int side = 0;
    for (int64_t next = ranks; next * next * next * DEPTH * options.calls <= options.words; next += ranks) side = next;
    int array[] = {side, side, side}, cell[] = {side / ranks, side, side / ranks};
    int64_t cell_words = points_with_ghosts(cell) * DEPTH, step_words = (int64_t)side * side * side * DEPTH;
    Share s = new_share(cell_words * ranks * options.calls, step_words * options.calls);
    MPI_Datatype cells[ranks], diagonal;
    MPI_Aint places[ranks];
    int ones[ranks];
    for (int slab = 0; slab < ranks; slab++) {
        int start[] = {slab * cell[0], 0, (rank + slab) % ranks * cell[2]};
        for (int step = 0; step < options.calls; step++)
            fill_interior(s.data + (step * ranks + slab) * cell_words, array, cell, start, DEPTH, step * step_words);
        cells[slab] = box(array, cell, start, DEPTH);
        places[slab] = 0;
        ones[slab] = 1;
    }
    MPI_Type_create_struct(ranks, ones, places, cells, &diagonal);
    MPI_Type_create_resized(diagonal, 0, step_words * 8, &s.filetype);
    MPI_Type_free(&diagonal);
    for (int slab = 0; slab < ranks; slab++) MPI_Type_free(&cells[slab]);
    s.calls = options.calls;
    s.count = ranks;
    s.memory_type = interior(cell, DEPTH);
    return s;
}
