/* Patterns that a hyperslab describes, so that PnetCDF and HDF5 can move them too. */
#include "yardstick.h"

enum { EDGE = 512 };

static Slab whole_array(void) {
    int64_t planes = options.words / (EDGE * EDGE);
    return (Slab){.size = {planes, EDGE, EDGE}, .count = {planes, EDGE, EDGE}, .stride = {1, 1, 1}};
}

static Share share_of(Slab slab) {
    Share s = new_share(slab.count[0] * slab.count[1] * slab.count[2], slab.size[0] * slab.size[1] * slab.size[2]);
    if (!s.words) die("mib is too small for this number of ranks");
    s.slab = slab;
    for (int64_t k = 0; k < s.words; k++) {
        int64_t at = 0, rest = k, pitch = 1;
        for (int d = 2; d >= 0; rest /= slab.count[d], pitch *= slab.size[d], d--)
            at += (slab.start[d] + rest % slab.count[d] * slab.stride[d]) * pitch;
        s.data[k] = word(at);
    }
    MPI_Type_dup(WORD, &s.filetype);
    for (int64_t d = 2, pitch = 8; d >= 0; pitch *= slab.size[d--]) {
        MPI_Datatype inner = s.filetype;
        MPI_Type_create_hvector(slab.count[d], 1, slab.stride[d] * pitch, inner, &s.filetype);
        MPI_Type_free(&inner);
        s.displacement += slab.start[d] * pitch;
    }
    return s;
}

/* A 3-D array over a 3-D grid of ranks, with the most cuts in its fastest dimension. */
Share boxes(void) {
    Slab slab = whole_array();
    int grid[3] = {0}, rest = rank;
    MPI_Dims_create(ranks, 3, grid);
    for (int d = 2; d >= 0; d--) {
        int cuts = grid[2 - d], place = rest % cuts;
        slab.start[d] = slab.size[d] * place / cuts;
        slab.count[d] = slab.size[d] * (place + 1) / cuts - slab.start[d];
        rest /= cuts;
    }
    return share_of(slab);
}

/* The same array, with each plane's rows dealt to the ranks in turn. */
Share dealt_rows(void) {
    Slab slab = whole_array();
    slab.start[1] = rank;
    slab.stride[1] = ranks;
    slab.count[1] = (EDGE - rank + ranks - 1) / ranks;
    return share_of(slab);
}

void require_slab(const Share *s) {
    if (!s->slab.size[0]) die("this drill needs the pattern boxes or dealt-rows");
}
