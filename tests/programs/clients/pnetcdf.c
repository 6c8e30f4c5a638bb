/* PnetCDF: fill values, records, nonblocking and independent access, and a header that grows and moves the data. */
#include <pnetcdf.h>

#include "client.h"

#define NC(call) REQUIRE((call) == NC_NOERR)

enum { FIXED, RECORDS, INDEPENDENT, VARIABLES };

static void write_file(const char *name) {
    static char note[20000];
    const char *names[] = {"fixed", "records", "independent"};
    MPI_Offset start[] = {0, rank * OWN_COLUMNS}, count[] = {ROWS, OWN_COLUMNS};
    int file, row, record, column, variable;
    NC(ncmpi_create(MPI_COMM_WORLD, name, NC_CLOBBER | NC_64BIT_DATA, MPI_INFO_NULL, &file));
    NC(ncmpi_set_fill(file, NC_FILL, NULL));
    NC(ncmpi_def_dim(file, "row", ROWS, &row));
    NC(ncmpi_def_dim(file, "record", NC_UNLIMITED, &record));
    NC(ncmpi_def_dim(file, "column", columns, &column));
    for (int i = 0; i < VARIABLES; i++)
        NC(ncmpi_def_var(file, names[i], NC_INT, 2, (int[]){i == RECORDS ? record : row, column}, &variable));
    NC(ncmpi_enddef(file));

    NC(ncmpi_put_vara_int_all(file, FIXED, start, count, *block));
    for (int i = 0; i < ROWS; i++)
        NC(ncmpi_iput_vara_int(file, RECORDS, (MPI_Offset[]){i, start[1]}, (MPI_Offset[]){1, OWN_COLUMNS}, block[i],
                               NULL));
    NC(ncmpi_wait_all(file, NC_REQ_ALL, NULL, NULL));
    NC(ncmpi_begin_indep_data(file));
    NC(ncmpi_put_vara_int(file, INDEPENDENT, start, (MPI_Offset[]){ROWS - 1, OWN_COLUMNS}, *block));
    NC(ncmpi_end_indep_data(file));

    NC(ncmpi_redef(file));
    NC(ncmpi_put_att_text(file, NC_GLOBAL, "note", sizeof note, note));
    NC(ncmpi_enddef(file));
    NC(ncmpi_close(file));
}

static void read_file(const char *name) {
    MPI_Offset start[] = {0, rank * OWN_COLUMNS}, count[] = {ROWS, OWN_COLUMNS};
    int file;
    REQUIRE(ncmpi_open(MPI_COMM_WORLD, "no such file", NC_NOWRITE, MPI_INFO_NULL, &file) == NC_ENOENT);
    NC(ncmpi_open(MPI_COMM_WORLD, name, NC_NOWRITE, MPI_INFO_NULL, &file));
    for (int i = 0; i < VARIABLES; i++) {
        NC(ncmpi_get_vara_int_all(file, i, start, count, *got));
        REQUIRE((got[ROWS - 1][0] == NC_FILL_INT) == (i == INDEPENDENT));
        REQUIRE(got_rows(i == INDEPENDENT ? ROWS - 1 : ROWS));
    }
    NC(ncmpi_close(file));
}
