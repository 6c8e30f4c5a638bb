/* A drill that moves a slab through parallel HDF5, as one contiguous dataset. */
#include "../yardstick.h"

#include <hdf5.h>

#define SIZES(array) ((hsize_t[]){(array)[0], (array)[1], (array)[2]})

static hid_t h5(hid_t result) {
    if (result < 0) die("an HDF5 call failed");
    return result;
}

void hdf5_collective(const Share *s) {
    Share stored = *s;
    const Slab *slab = &s->slab;
    void *handle;
    uint64_t *back = filled_words(s->words);
    require_slab(s);
    hid_t access = h5(H5Pcreate(H5P_FILE_ACCESS)), transfer = h5(H5Pcreate(H5P_DATASET_XFER));
    h5(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, options.hints));
    h5(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    hid_t in_file = h5(H5Screate_simple(3, SIZES(slab->size), NULL));
    hid_t in_memory = h5(H5Screate_simple(3, SIZES(slab->count), NULL));
    h5(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, SIZES(slab->start), SIZES(slab->stride), SIZES(slab->count), NULL));

    remove_file(options.path);
    double before = peak_mib(), start = start_together();
    hid_t file = h5(H5Fcreate(options.path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hid_t dataset = h5(H5Dcreate2(file, "words", H5T_NATIVE_UINT64, in_file, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    h5(H5Dwrite(dataset, H5T_NATIVE_UINT64, in_memory, in_file, transfer, s->data));
    h5(H5Dclose(dataset));
    h5(H5Fclose(file));
    report("write", slowest_since(start));

    start = start_together();
    file = h5(H5Fopen(options.path, H5F_ACC_RDONLY, access));
    dataset = h5(H5Dopen2(file, "words", H5P_DEFAULT));
    stored.header_bytes = H5Dget_offset(dataset);
    h5(H5Fget_vfd_handle(file, access, &handle));
    note_driver(*(MPI_File *)handle);
    h5(H5Dread(dataset, H5T_NATIVE_UINT64, in_memory, in_file, transfer, back));
    h5(H5Dclose(dataset));
    h5(H5Fclose(file));
    report("read", slowest_since(start));
    report("extra_mib", largest(peak_mib() - before));

    check_read(back, s);
    check_and_remove(options.path, &stored);
    h5(H5close());
}
