/* A file system that starts to fail. These cases run on slowfs; STORE_SWITCH names its `.fail` file. */
#include "support/cases.h"

static void fail_with(int error) {
    MPI_Barrier(WORLD);
    if (rank == 0) {
        FILE *control = fopen(getenv("STORE_SWITCH"), "w");
        fprintf(control, "%d", error);
        fclose(control);
    }
    MPI_Barrier(WORLD);
}

/* Each rank hears of the loss: in the call, or with a cache at the latest in the sync. */
static void try_every_kind(int error, int error_class) {
    enum { EACH = 4096 };
    FOR_EACH_KIND(kind) {
        snprintf(path, sizeof path, "%s/%d", folder, (int)(kind - kinds));
        MPI_File file = open_hinted(NEW_FILE, "cb_buffer_size", "4096");
        int interleaved = kind->pointer == EXPLICIT || kind->pointer == INDIVIDUAL;
        if (interleaved) view_dealt(file, 256);
        else view_ints(file, 0, MPI_INT);
        fail_with(error);
        int written = transfer(kind, WRITE, file, interleaved ? 0 : EACH * rank, blank(EACH), EACH, MPI_INT, NULL);
        int synced = MPI_File_sync(file);
        expect(written != MPI_SUCCESS || getenv("STORE_IS_CACHED"), "the write succeeded");
        FAILS(written != MPI_SUCCESS ? written : synced, error_class, strerror(error));
        fail_with(0);
        MPI_File_close(&file);
    }
}

CASE(store_is_full) { try_every_kind(ENOSPC, MPI_ERR_NO_SPACE); }

CASE(quota_is_used_up) { try_every_kind(EDQUOT, MPI_ERR_QUOTA); }

CASE(store_is_broken) { try_every_kind(EIO, MPI_ERR_IO); }
