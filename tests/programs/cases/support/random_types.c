#include "cases.h"

#include "random_types.h"

enum { MAX_BLOCKS = 40 };

static struct drand48_data choices;

void seed_choices(unsigned long seed) { srand48_r(seed, &choices); }

long below(long limit) {
    double fraction;
    drand48_r(&choices, &fraction);
    return fraction * limit;
}

int one_in(long chances) { return below(chances) == 0; }

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

/* Gives the type the bounds 0 and `extent`, and frees the original. */
static MPI_Datatype framed(MPI_Datatype type, MPI_Aint extent) {
    MPI_Datatype result;
    MPI_Type_create_resized(type, 0, extent, &result);
    MPI_Type_free(&type);
    return result;
}

static MPI_Datatype strided(MPI_Datatype inner) {
    MPI_Datatype type;
    int count = 1 + below(5), length = 1 + below(4), stride = length + below(3);
    MPI_Type_vector(count, length, stride, inner, &type);
    return type;
}

static MPI_Datatype ragged(MPI_Datatype inner, int backwards) {
    MPI_Datatype type;
    int count = 1 + below(6), lengths[MAX_BLOCKS], starts[MAX_BLOCKS], end = 0;
    for (int i = 0; i < count; i++) {
        int block = backwards ? count - 1 - i : i;
        starts[block] = end + below(3);
        lengths[block] = below(4) + (i == 0);
        end = starts[block] + lengths[block];
    }
    MPI_Type_indexed(count, lengths, starts, inner, &type);
    return framed(type, (end + below(2)) * extent_of(inner));
}

static MPI_Datatype boxed(MPI_Datatype inner) {
    MPI_Datatype type;
    int sizes[2], subsizes[2], starts[2];
    for (int i = 0; i < 2; i++) {
        subsizes[i] = 1 + below(3);
        starts[i] = below(2);
        sizes[i] = starts[i] + subsizes[i] + below(2);
    }
    MPI_Type_create_subarray(2, sizes, subsizes, starts, one_in(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, inner, &type);
    return type;
}

static MPI_Datatype paired(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Aint starts[] = {0, extent_of(first) + below(2) * extent_of(second)};
    int lengths[] = {1, 1 + below(3)};
    MPI_Type_create_struct(2, lengths, starts, (MPI_Datatype[]){first, second}, &type);
    return framed(type, starts[1] + lengths[1] * extent_of(second));
}

MPI_Datatype random_type(MPI_Datatype element, int depth) {
    MPI_Datatype type;
    if (depth == 0 || one_in(5)) {
        MPI_Type_contiguous(1 + below(one_in(4) ? 100 : 4), element, &type);
        return type;
    }
    MPI_Datatype inner = random_type(element, depth - 1);
    switch (below(4)) {
    case 0: type = strided(inner); break;
    case 1: type = ragged(inner, 0); break;
    case 2: type = boxed(inner); break;
    default: type = paired(inner, element);
    }
    MPI_Type_free(&inner);
    return type;
}

MPI_Datatype random_memory_type(MPI_Datatype element) {
    MPI_Datatype inner = random_type(element, below(3));
    if (!one_in(4)) return inner;
    MPI_Datatype type = ragged(inner, 1);
    MPI_Type_free(&inner);
    return type;
}

static void deal_blocks(MPI_Datatype element, int parts, MPI_Datatype *types) {
    int counts[MAX_RANKS + 1] = {0}, lengths[MAX_RANKS + 1][MAX_BLOCKS], starts[MAX_RANKS + 1][MAX_BLOCKS], end = 0;
    int longest = one_in(3) ? 500 : 8, owners = parts + one_in(2);
    for (int blocks = 1 + below(MAX_BLOCKS); blocks > 0; blocks--) {
        int owner = below(owners), block = counts[owner]++;
        starts[owner][block] = end;
        end += lengths[owner][block] = 1 + below(longest);
    }
    for (int i = 0; i < parts; i++) {
        MPI_Type_indexed(counts[i], lengths[i], starts[i], element, types + i);
        types[i] = framed(types[i], end * extent_of(element));
    }
}

static void distribute_array(MPI_Datatype element, int parts, MPI_Datatype *types) {
    int grid[3] = {0}, sizes[3], ways[3], blocks[3], order = one_in(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Dims_create(parts, 3, grid);
    for (int i = 0; i < 3; i++) {
        sizes[i] = grid[i] * (2 + below(6));
        ways[i] = one_in(2) ? MPI_DISTRIBUTE_BLOCK : MPI_DISTRIBUTE_CYCLIC;
        blocks[i] = ways[i] == MPI_DISTRIBUTE_BLOCK ? MPI_DISTRIBUTE_DFLT_DARG : 1 + below(2);
    }
    for (int i = 0; i < parts; i++)
        MPI_Type_create_darray(parts, i, 3, sizes, ways, blocks, grid, order, element, types + i);
}

void random_partition(MPI_Datatype element, int parts, MPI_Datatype *types) {
    (one_in(2) ? deal_blocks : distribute_array)(element, parts, types);
}

struct byte_map map_of(MPI_Datatype type) {
    struct byte_map map = {.extent = extent_of(type)};
    MPI_Type_size(type, &map.size);
    map.offsets = calloc(map.size + 1, sizeof *map.offsets);
    unsigned char *labels = malloc(map.extent + 1), *packed = malloc(map.size + 1);
    /* Each byte is labelled with its offset, eight bits a pass. */
    for (int shift = 0; map.size && map.extent >> shift; shift += 8) {
        for (MPI_Aint i = 0; i < map.extent; i++) labels[i] = i >> shift;
        MPI_Pack(labels, 1, type, packed, map.size, &(int){0}, MPI_COMM_SELF);
        for (int i = 0; i < map.size; i++) map.offsets[i] |= packed[i] << shift;
    }
    free(labels);
    free(packed);
    return map;
}

long offset_in(const struct byte_map *map, long byte) {
    return byte / map->size * map->extent + map->offsets[byte % map->size];
}
