/* Seeded choices and datatypes. Ranks that make the same calls get the same results. */
#pragma once

#include <mpi.h>

void seed_choices(unsigned long seed);
/* A number from 0 to limit - 1. */
long below(long limit);
int one_in(long chances);

/* Some `element`s, in rising order and with holes, nested up to `depth` deep. The caller commits and frees it. */
MPI_Datatype random_type(MPI_Datatype element, int depth);
/* The same in any order, as only memory allows. */
MPI_Datatype random_memory_type(MPI_Datatype element);
/* One tile's `element`s shared out among `parts` types, which do not overlap and may be empty or leave holes. */
void random_partition(MPI_Datatype element, int parts, MPI_Datatype *types);

/* Where the data bytes of a committed type lie, as the host's MPI_Pack sees it. */
struct byte_map {
    int size, *offsets;
    MPI_Aint extent;
};

struct byte_map map_of(MPI_Datatype type);
/* The offset of a data byte, when the type is repeated as often as needed. */
long offset_in(const struct byte_map *map, long byte);
