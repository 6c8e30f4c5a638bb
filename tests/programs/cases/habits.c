/* Expectations: what programs do beyond the standard, and ROMIO or OMPIO accepts. */
#include "support/cases.h"

/* On Open MPI an I/O error's code is its class, so programs compare the two. */
CASE(error_code_compared) {
    MPI_File file;
    int missing = MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    FAILS(missing, MPI_ERR_NO_SUCH_FILE, strerror(ENOENT));
    int not_deleted = MPI_File_delete(path, MPI_INFO_NULL);
    put_ints(&ranks, 1);
    int exists = MPI_File_open(WORLD, path, NEW_FILE | MPI_MODE_EXCL, MPI_INFO_NULL, &file);
#ifndef OPEN_MPI
    missing = class_of(missing), not_deleted = class_of(not_deleted), exists = class_of(exists);
#endif
    SAME(missing, MPI_ERR_NO_SUCH_FILE);
    SAME(not_deleted, MPI_ERR_NO_SUCH_FILE);
    SAME(exists, MPI_ERR_FILE_EXISTS);
}

static MPI_Comm hoard[2048];
static int hoarded;

/* Takes all of MPICH's communicators but so many. */
static void leave_communicators(int spare) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (hoarded < LENGTH(hoard) && !MPI_Comm_dup(MPI_COMM_SELF, &hoard[hoarded])) hoarded++;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    while (spare--) MPI_Comm_free(&hoard[--hoarded]);
}

/* Each of 24 communicators is used for a file and kept. */
CASE(communicators_kept) {
    MPI_Comm comms[24];
    int made = 0;
    leave_communicators(40);
    put_ints(&ranks, 1);
    for (; made < LENGTH(comms); made++) {
        OK(made % 4 ? MPI_Comm_split(WORLD, 0, -rank, &comms[made]) : MPI_Comm_dup(WORLD, &comms[made]));
        MPI_File file = open_with(comms[made], MPI_MODE_RDONLY, MPI_INFO_NULL);
        OK(MPI_File_close(&file));
    }
    while (made) MPI_Comm_free(&comms[--made]);
    while (hoarded) MPI_Comm_free(&hoard[--hoarded]);
}

CASE(last_communicator) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    leave_communicators(1);
    /* The cache would warn that it has none left. */
    MPI_Info uncached = hint("adio_cache", "disable");
    MPI_File file = open_with(reversed, NEW_FILE, uncached);
    MPI_Info_free(&uncached);
    OK(MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(ranks, 0, 1), ranks);
    MPI_Comm_free(&reversed);
    while (hoarded) MPI_Comm_free(&hoard[--hoarded]);
}

/* A scratch file is to go at its close, but has gone already. */
CASE(delete_on_close_gone) {
    enum { UNLINKED, DELETED, RENAMED, FOLDER_REMOVED, FOLDER_REPLACED, WAYS };
    char below[PATH_MAX], kept[PATH_MAX];
    snprintf(below, sizeof below, "%s/below", folder);
    snprintf(kept, sizeof kept, "%s/kept", folder);
    use_name("below/data");
    for (int way = 0; way < WAYS; way++) {
        doing("way %d", way);
        mkdir(below, 0755);
        MPI_File file = open_file(NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
        OK(MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
        MPI_Barrier(WORLD);
        if (rank == 0) {
            if (way == DELETED) OK(MPI_File_delete(path, MPI_INFO_NULL));
            else SAME(way == RENAMED ? rename(path, kept) : unlink(path), 0);
            if (way >= FOLDER_REMOVED) SAME(rmdir(below), 0);
            if (way == FOLDER_REPLACED) close(creat(below, 0644));
        }
        MPI_Barrier(WORLD);
        close_file(&file);
    }
    use_name("kept");
    expect_file(series(ranks, 0, 1), ranks);
}

CASE(delete_on_close_by_each_rank) {
    MPI_File file = open_with(MPI_COMM_SELF, NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_Barrier(WORLD);
    close_file(&file);
    SAME(folder_entries(), 0);
}

/* Ints go through a view of doubles, and each pointer goes on from the byte where the last call ended. */
CASE(count_not_whole_etypes) {
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_set_view(file, 12 * rank, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL));
    for (int i = 0; i < 3; i++) OK(MPI_File_write(file, &(int){3 * rank + i}, 1, MPI_INT, MPI_STATUS_IGNORE));
    SAME(position(file), 1);
    OK(MPI_File_set_view(file, 12 * ranks, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL));
    for (int i = 3; i < 5; i++)
        OK(MPI_File_write_ordered(file, &(int){i * ranks + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    SAME(shared_position(file), ranks);
    close_file(&file);
    expect_file(series(5 * ranks, 0, 1), 5 * ranks);
}

CASE(create_on_one_rank) {
    for (int creator = 0; creator < ranks; creator++) {
        use_numbered_name(creator);
        MPI_File file = open_file(MPI_MODE_WRONLY | (rank == creator ? MPI_MODE_CREATE | MPI_MODE_EXCL : 0));
        OK(MPI_File_write_at(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
        close_file(&file);
        expect_file(series(ranks, 0, 1), ranks);
    }
}

/* Each rank is held to its own mode, though it may aggregate for others. Only rank 0 can have the file deleted. */
CASE(modes_differ) {
    int writes = rank == ranks - 1, got = UNTOUCHED, reported;
    int mode = writes ? MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE : MPI_MODE_RDONLY;
    put_ints(series(2, 0, 1), 2);
    MPI_File file = open_file(mode);
    OK(MPI_File_get_amode(file, &reported));
    SAME(reported, mode);
    OK(MPI_File_write_all(file, series(2, 2, 1), writes ? 2 : 0, MPI_INT, MPI_STATUS_IGNORE));
    if (!writes) {
        FAILS(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY, "only");
        OK(MPI_File_read(file, &got, 1, MPI_INT, MPI_STATUS_IGNORE));
        SAME(got, 0);
    }
    close_file(&file);
    expect_file(series(4, 0, 1), 4);
}

/* Sequential mode forbids nothing that has a meaning without it. */
CASE(sequential_mode_used_freely) {
    put_ints(series(100, 9, 0), 100);
    MPI_File file = open_file(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL);
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_preallocate(file, 4));
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    view_ints(file, 4 * ranks, MPI_INT);
    OK(MPI_File_write_at_all(file, rank, &(int){ranks + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_seek(file, ranks + rank, MPI_SEEK_SET));
    OK(MPI_File_write(file, &(int){2 * ranks + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    SAME(position(file), ranks + rank + 1);
    OK(MPI_File_seek_shared(file, 2 * ranks, MPI_SEEK_SET));
    OK(MPI_File_write_ordered(file, &(int){3 * ranks + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(4 * ranks, 0, 1), 4 * ranks);
}

/* A rank with nothing to write passes a senseless offset, no buffer, and a type of nothing or none at all. */
CASE(idle_rank_passes_anything) {
    MPI_Datatype nothing;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    int written = 0;
    MPI_File file = open_file(NEW_FILE);
    FOR_EACH_BASIC_KIND(kind) {
        if (kind->pointer != EXPLICIT) continue;
        for (int has_type = 0; has_type < 2; has_type++, written++) {
            MPI_Offset senseless = has_type ? LLONG_MAX : -1;
            MPI_Datatype type = has_type ? nothing : MPI_DATATYPE_NULL;
            if (rank == 0) OK(transfer(kind, WRITE, file, 4 * written, &written, 1, MPI_INT, NULL));
            else OK(transfer(kind, WRITE, file, senseless, NULL, has_type, type, NULL));
        }
    }
    close_file(&file);
    expect_file(series(written, 0, 1), written);
    MPI_Type_free(&nothing);
}

/* The program promises collective access only, and the last rank still asks for the size and writes alone. */
CASE(no_indep_rw_broken) {
    MPI_File file = open_hinted(NEW_FILE, "romio_no_indep_rw", "true");
    if (rank == ranks - 1) {
        SAME(size_of(file), 0);
        OK(MPI_File_write_at(file, 0, &(int){0}, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    MPI_Barrier(WORLD);
    OK(MPI_File_write_at_all(file, 4 + 4 * rank, &(int){rank + 1}, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    close_file(&file);
    expect_file(series(ranks + 1, 0, 1), ranks + 1);
}

/* Each rank has its own copy of the input under the same name, as on node-local disks. */
CASE(local_copies_read) {
    int *got = blank(64);
    MPI_File file;
    use_numbered_name(rank);
    expect(mkdir(path, 0755) == 0 && chdir(path) == 0, "cannot make the folder");
    int fd = creat("input", 0644);
    SAME(write(fd, series(64 * ranks, 0, 1), 256 * ranks), 256 * ranks);
    close(fd);
    OK(MPI_File_open(WORLD, "input", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    view_dealt(file, 2);
    OK(MPI_File_read_all(file, got, 64, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, dealt(64, 2), 64);
    close_file(&file);
}

/* That is how IOR tests for a folder. */
CASE(folder_opened_for_reading) {
    strcpy(path, folder);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    FAILS(MPI_File_read(file, blank(1), 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_BAD_FILE, strerror(EISDIR));
    close_file(&file);
}

/* With two-phase I/O off, only the last rank makes the collective calls, in either mode. */
CASE(collective_calls_uneven) {
    int written = 0;
    MPI_Info off = hint("romio_cb_write", "disable");
    MPI_Info_set(off, "romio_cb_read", "disable");
    MPI_File file = open_with(WORLD, NEW_FILE, off);
    for (int atomic = 0; atomic < 2; atomic++) {
        OK(MPI_File_set_atomicity(file, atomic));
        FOR_EACH_BASIC_KIND(kind) {
            int got = UNTOUCHED;
            if (!kind->collective || kind->pointer == ORDERED) continue;
            if (rank == ranks - 1) {
                OK(transfer(kind, WRITE, file, 4 * written, &written, 1, MPI_INT, NULL));
                OK(transfer(kind, READ, file, 4 * written, &got, 1, MPI_INT, NULL));
                SAME(got, written);
            }
            written++;
        }
    }
    close_file(&file);
    expect_file(series(written, 0, 1), written);
    MPI_Info_free(&off);
}

/* Under ROMIO's hint, the last rank's sync gets its bytes to the file while the others wait in a barrier. */
CASE(sync_by_the_writer_alone) {
    enum { COUNT = 64 };
    int writes = rank == ranks - 1, *got = blank(2 * COUNT);
    MPI_File file = open_hinted(NEW_FILE, "romio_synchronized_flush", "false");
    OK(MPI_File_write_at_all(file, 0, series(COUNT, 0, 1), writes ? COUNT : 0, MPI_INT, MPI_STATUS_IGNORE));
    if (writes) {
        OK(MPI_File_write_at(file, 4 * COUNT, series(COUNT, COUNT, 1), COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_sync(file));
    }
    MPI_Barrier(WORLD);
    expect_file(series(2 * COUNT, 0, 1), 2 * COUNT);
    if (rank == 0) {
        OK(MPI_File_sync(file));
        OK(MPI_File_read_at(file, 0, got, 2 * COUNT, MPI_INT, MPI_STATUS_IGNORE));
        expect_ints("buffer", got, series(2 * COUNT, 0, 1), 2 * COUNT);
    }
    close_file(&file);
}
