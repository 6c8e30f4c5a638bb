/* Parallel HDF5: contiguous, chunked and compressed datasets, with collective and independent transfers. */
#include <hdf5.h>

#include "client.h"

static const struct dataset {
    const char *name;
    H5FD_mpio_xfer_t transfer;
    int chunked, compressed;
} datasets[] = {
    {"collective", H5FD_MPIO_COLLECTIVE, 0, 0}, {"independent", H5FD_MPIO_INDEPENDENT, 0, 0},
    {"chunked", H5FD_MPIO_COLLECTIVE, 1, 0},    {"chunked independent", H5FD_MPIO_INDEPENDENT, 1, 0},
    {"compressed", H5FD_MPIO_COLLECTIVE, 1, 1}, {0},
};

static hid_t parallel_access(void) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    REQUIRE(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL) >= 0);
    REQUIRE(H5Pset_coll_metadata_write(access, 1) >= 0);
    return access;
}

static void move_block(hid_t dataset, H5FD_mpio_xfer_t mode, int writing) {
    hsize_t start[] = {0, rank * OWN_COLUMNS}, count[] = {ROWS, OWN_COLUMNS};
    hid_t in_file = H5Dget_space(dataset), in_memory = H5Screate_simple(2, count, NULL);
    hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL);
    H5Pset_dxpl_mpio(transfer, mode);
    if (writing) REQUIRE(H5Dwrite(dataset, H5T_NATIVE_INT, in_memory, in_file, transfer, block) >= 0);
    else REQUIRE(H5Dread(dataset, H5T_NATIVE_INT, in_memory, in_file, transfer, got) >= 0 && got_rows(ROWS));
    REQUIRE(H5Dclose(dataset) >= 0);
}

static void write_file(const char *name) {
    hid_t file = H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, parallel_access());
    hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, columns}, NULL);
    REQUIRE(file >= 0);
    for (const struct dataset *each = datasets; each->name; each++) {
        hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
        H5Pset_fill_value(creation, H5T_NATIVE_INT, &(int){-1});
        if (each->chunked) H5Pset_chunk(creation, 2, (hsize_t[]){64, 32});
        if (each->compressed) H5Pset_deflate(creation, 1);
        move_block(H5Dcreate2(file, each->name, H5T_NATIVE_INT, space, H5P_DEFAULT, creation, H5P_DEFAULT),
                   each->transfer, 1);
    }
    REQUIRE(H5Fflush(file, H5F_SCOPE_GLOBAL) >= 0);
    move_block(H5Dopen2(file, "chunked", H5P_DEFAULT), H5FD_MPIO_INDEPENDENT, 0);
    REQUIRE(H5Fclose(file) >= 0);
}

/* The file is left for HDF5 to close, which it does within MPI_Finalize. */
static void read_file(const char *name) {
    hid_t file = H5Fopen(name, H5F_ACC_RDONLY, parallel_access());
    REQUIRE(file >= 0);
    for (const struct dataset *each = datasets; each->name; each++)
        move_block(H5Dopen2(file, each->name, H5P_DEFAULT), each->transfer, 0);
}
