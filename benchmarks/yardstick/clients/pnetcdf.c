/* Drills that move a slab through PnetCDF, as one variable. */
#include "../yardstick.h"

#include <pnetcdf.h>

#define OFFSETS(array) ((MPI_Offset[]){(array)[0], (array)[1], (array)[2]})
#define SELECTION(slab) OFFSETS((slab).start), OFFSETS((slab).count), OFFSETS((slab).stride)

enum { VARIABLE = 0 };

static void nc(int code) {
    if (code != NC_NOERR) die(ncmpi_strerror(code));
}

static int define_file(const Slab *slab) {
    int file, dimensions[3], variable;
    nc(ncmpi_create(MPI_COMM_WORLD, options.path, NC_CLOBBER | NC_64BIT_DATA, options.hints, &file));
    for (int d = 0; d < 3; d++) nc(ncmpi_def_dim(file, (char[]){'x' + d, 0}, slab->size[d], &dimensions[d]));
    nc(ncmpi_def_var(file, "words", NC_UINT64, 3, dimensions, &variable));
    nc(ncmpi_enddef(file));
    return file;
}

static void put_then_get(const Share *s, bool together) {
    Share stored = *s;
    MPI_Info used;
    uint64_t *back = filled_words(s->words);
    require_slab(s);
    remove_file(options.path);
    double before = peak_mib(), start = start_together();
    int file = define_file(&s->slab);
    if (!together) nc(ncmpi_begin_indep_data(file));
    nc((together ? ncmpi_put_vars_all : ncmpi_put_vars)(file, VARIABLE, SELECTION(s->slab), s->data, s->count,
                                                        MPI_UNSIGNED_LONG_LONG));
    nc(ncmpi_close(file));
    report("write", slowest_since(start));

    start = start_together();
    nc(ncmpi_open(MPI_COMM_WORLD, options.path, NC_NOWRITE, options.hints, &file));
    nc(ncmpi_inq_varoffset(file, VARIABLE, &stored.header_bytes));
    nc(ncmpi_inq_file_info(file, &used));
    if (!together) nc(ncmpi_begin_indep_data(file));
    nc((together ? ncmpi_get_vars_all : ncmpi_get_vars)(file, VARIABLE, SELECTION(s->slab), back, s->count,
                                                        MPI_UNSIGNED_LONG_LONG));
    nc(ncmpi_close(file));
    report("read", slowest_since(start));
    report("extra_mib", largest(peak_mib() - before));

    note_driver_in(used);
    stored.is_big_endian = true;
    check_read(back, s);
    check_and_remove(options.path, &stored);
}

void pnetcdf_collective(const Share *s) { put_then_get(s, true); }
void pnetcdf_independent(const Share *s) { put_then_get(s, false); }
