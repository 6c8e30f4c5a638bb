/* netCDF-4: a fixed variable written independently, and one that grows collectively. */
#include "client.h"

#include <netcdf.h>
#include <netcdf_par.h>

#define NC(call) REQUIRE((call) == NC_NOERR)

enum { FIXED, RECORDS, VARIABLES };

static void write_file(const char *name) {
    size_t start[] = {0, rank * OWN_COLUMNS}, count[] = {ROWS, OWN_COLUMNS};
    int file, row, record, column, variable;
    NC(nc_create_par(name, NC_CLOBBER | NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    NC(nc_def_dim(file, "row", ROWS, &row));
    NC(nc_def_dim(file, "record", NC_UNLIMITED, &record));
    NC(nc_def_dim(file, "column", columns, &column));
    NC(nc_def_var(file, "fixed", NC_INT, 2, (int[]){row, column}, &variable));
    NC(nc_def_var(file, "records", NC_INT, 2, (int[]){record, column}, &variable));
    NC(nc_enddef(file));
    for (int i = 0; i < VARIABLES; i++) {
        NC(nc_var_par_access(file, i, i == FIXED ? NC_INDEPENDENT : NC_COLLECTIVE));
        NC(nc_put_vara_int(file, i, start, count, *block));
    }
    NC(nc_close(file));
}

static void read_file(const char *name) {
    size_t start[] = {0, rank * OWN_COLUMNS}, count[] = {ROWS, OWN_COLUMNS};
    int file;
    NC(nc_open_par(name, NC_NOWRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    for (int i = 0; i < VARIABLES; i++) {
        NC(nc_var_par_access(file, i, NC_COLLECTIVE));
        NC(nc_get_vara_int(file, i, start, count, *got));
        REQUIRE(got_rows(ROWS));
    }
    NC(nc_close(file));
}
