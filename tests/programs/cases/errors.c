/* Mistakes come back with the standard's class, and with a text that names the path and the cause. */
#include "support/cases.h"

/* Common mistakes come back as errors, of the class that the standard names for them. */
CASE(error_classes) {
    MPI_File file;
    int opened_missing = MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    SAME(class_of(opened_missing), MPI_ERR_NO_SUCH_FILE);
    int deleted_missing = MPI_File_delete(path, MPI_INFO_NULL);
    SAME(class_of(deleted_missing), MPI_ERR_NO_SUCH_FILE);
    int created_read_only = MPI_File_open(WORLD, path, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
    SAME(class_of(created_read_only), MPI_ERR_AMODE);
    put_ints(series(4, 0, 1), 4);
    file = open_file(MPI_MODE_RDONLY);
    expect(MPI_File_write(file, &ranks, 1, MPI_INT, MPI_STATUS_IGNORE) != MPI_SUCCESS, "wrote to a read-only file");
    int unknown_datarep = MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unheard of", MPI_INFO_NULL);
    SAME(class_of(unknown_datarep), MPI_ERR_UNSUPPORTED_DATAREP);
    close_file(&file);
    expect_file(series(4, 0, 1), 4);
}

/* Expectation: when one rank cannot see the file, as on a node-local disk, the open fails on all and hangs none. */
CASE(open_fails_on_one) {
    MPI_File file;
    put_ints(&ranks, 1);
    use_name("elsewhere");
    mkdir(path, 0755);
    expect(chdir(rank == ranks - 1 ? path : folder) == 0, "cannot enter the folder");
    expect(MPI_File_open(WORLD, "data", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS,
           "the open succeeded here, though the last rank has no such file");
}

static int try_open(int mode) {
    MPI_File file = MPI_FILE_NULL;
    int code = MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file);
    expect(code == MPI_SUCCESS || file == MPI_FILE_NULL, "a failed open gave a handle");
    if (code == MPI_SUCCESS) MPI_File_close(&file);
    return code;
}

/* Every rank learns why a path cannot be opened. */
CASE(bad_paths) {
    char long_name[NAME_MAX + 2] = "";
    put_ints(&ranks, 1);
    use_name("missing/data");
    FAILS(try_open(NEW_FILE), MPI_ERR_NO_SUCH_FILE, strerror(ENOENT));
    FAILS(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, strerror(ENOENT));
    use_name("data/below");
    FAILS(try_open(NEW_FILE), MPI_ERR_BAD_FILE, strerror(ENOTDIR));
    use_name(memset(long_name, 'n', NAME_MAX + 1));
    FAILS(try_open(NEW_FILE), MPI_ERR_BAD_FILE, strerror(ENAMETOOLONG));
    strcpy(path, folder);
    FAILS(try_open(MPI_MODE_RDWR), MPI_ERR_BAD_FILE, strerror(EISDIR));
    strcpy(path, "");
    expect(try_open(NEW_FILE) != MPI_SUCCESS, "opened a file without a name");
}

/* A refused open creates nothing, whether all ranks or only one gave a senseless mode. */
CASE(refused_open_creates_nothing) {
    const int modes[] = {0,
                         MPI_MODE_CREATE,
                         NEW_FILE | MPI_MODE_WRONLY,
                         NEW_FILE | MPI_MODE_SEQUENTIAL,
                         MPI_MODE_RDONLY | MPI_MODE_EXCL,
                         NEW_FILE | 1 << 20};
    for (int i = 0; i < LENGTH(modes); i++) {
        doing("mode %#x", modes[i]);
        FAILS(try_open(modes[i]), MPI_ERR_AMODE, "mode");
        expect(try_open(rank == ranks - 1 ? modes[i] : NEW_FILE) != MPI_SUCCESS, "one rank's mode went unnoticed");
    }
    MPI_Barrier(WORLD);
    SAME(folder_entries(), 0);
}

/* A refused open neither changes nor deletes the file, MPI_MODE_DELETE_ON_CLOSE or not. */
CASE(refused_open_deletes_nothing) {
    put_ints(series(4, 0, 1), 4);
    FAILS(try_open(NEW_FILE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE), MPI_ERR_FILE_EXISTS, strerror(EEXIST));
    if (rank == ranks - 1) use_name("missing/data");
    expect(try_open(NEW_FILE | MPI_MODE_DELETE_ON_CLOSE) != MPI_SUCCESS, "the last rank's path went unnoticed");
    use_name("data");
    MPI_Barrier(WORLD);
    expect_file(series(4, 0, 1), 4);
}

/* An open that fails on a later rank takes back the file that the first rank created. */
CASE(refused_open_takes_back_its_file) {
    if (rank == ranks - 1) use_name("missing/data");
    SAME(class_of(try_open(NEW_FILE | MPI_MODE_EXCL)), MPI_ERR_NO_SUCH_FILE);
    MPI_Barrier(WORLD);
    SAME(folder_entries(), 0);
}

/* Every kind of call honours the access mode. */
CASE(calls_against_the_mode) {
    put_ints(series(4, 0, 1), 4);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    FOR_EACH_KIND(kind) FAILS(transfer(kind, WRITE, file, 0, blank(1), 1, MPI_INT, NULL), MPI_ERR_READ_ONLY, "only");
    expect(MPI_File_set_size(file, 0) != MPI_SUCCESS, "resized a read-only file");
    expect(MPI_File_preallocate(file, 100) != MPI_SUCCESS, "preallocated a read-only file");
    close_file(&file);
    file = open_file(MPI_MODE_WRONLY);
    FOR_EACH_KIND(kind) FAILS(transfer(kind, READ, file, 0, blank(1), 1, MPI_INT, NULL), MPI_ERR_ACCESS, "only");
    close_file(&file);
    expect_file(series(4, 0, 1), 4);
}
