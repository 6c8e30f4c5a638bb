/* File names, and the files beside them. */
#include "support/cases.h"

/* Writes each rank's number, counted from 1, through the shared pointer and checks the file. */
static void write_ranks_in_order(void) {
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_write_ordered(file, &(int){rank + 1}, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(ranks, 1, 1), ranks);
}

/* Expectation: no side file stays behind when only the last rank used the shared pointer. */
CASE(no_leftover_files) {
    MPI_File file = open_file(NEW_FILE);
    if (rank == ranks - 1) OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    SAME(folder_entries(), 1);
}

/* Expectation, as name formats are left to implementations: a colon after a slash is part of the name. */
CASE(name_with_colon) {
    use_name("run 12:30:00.dat");
    write_ranks_in_order();
}

/* Expectation: a name of the file system's greatest length works, shared pointer included. */
CASE(name_longest) {
    char name[NAME_MAX + 1] = "";
    use_name(memset(name, 'n', NAME_MAX));
    write_ranks_in_order();
}

/* Expectation: a relative name of one letter works. */
CASE(name_one_letter) {
    expect(chdir(folder) == 0, "cannot enter the folder");
    strcpy(path, "x");
    write_ranks_in_order();
}

/* Expectation: a name is bytes, whatever they spell. */
CASE(name_of_any_bytes) {
    const char *names[] = {"caf\xe9 \xff\xfe", " spaces around ", "line\nbreak", "100%s%n", "$HOME", "ufs:"};
    for (int i = 0; i < LENGTH(names); i++) {
        use_name(names[i]);
        write_ranks_in_order();
    }
    SAME(folder_entries(), LENGTH(names));
}

/* Expectation: a path of the system's greatest length works. */
CASE(path_longest) {
    char *end = stpcpy(path, folder);
    for (; path + PATH_MAX - end > NAME_MAX; end += 200) {
        *end = '/';
        memset(end + 1, 'd', 199);
        end[200] = 0;
        mkdir(path, 0755);
    }
    *end++ = '/';
    memset(end, 'n', path + PATH_MAX - 1 - end);
    path[PATH_MAX - 1] = 0;
    write_ranks_in_order();
}

/* A driver's prefix is no part of the name; any other is. */
CASE(name_with_prefix) {
    MPI_File file;
    expect(chdir(folder) == 0, "cannot enter the folder");
    strcpy(path, "12:30.dat");
    write_ranks_in_order();
    OK(MPI_File_open(WORLD, "ufs:12:30.dat", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    SAME(size_of(file), 4 * ranks);
    close_file(&file);
    if (rank == 0) OK(MPI_File_delete("ufs:12:30.dat", MPI_INFO_NULL));
    MPI_Barrier(WORLD);
    SAME(folder_entries(), 0);
}

/* Expectation: a relative name keeps its meaning when the program changes folder. */
CASE(name_outlives_chdir) {
    MPI_File file;
    use_name("other");
    mkdir(path, 0755);
    use_name("other/data");
    put_ints(&ranks, 1);
    expect(chdir(folder) == 0, "cannot enter the folder");
    OK(MPI_File_open(WORLD, "data", NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    expect(chdir("other") == 0, "cannot enter the other folder");
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(&ranks, 1);
    SAME(folder_entries(), 1);
}

/* Expectation: the prefixes of ROMIO's other drivers are no part of the name either. */
CASE(name_with_a_prefix_of_romio) {
    const char *names[] = {"gpfs:data", "XFS:data", "panfs:data", "pvfs2:data", "daos:data", "testfs:data"};
    for (int i = 0; i < LENGTH(names); i++) {
        MPI_File file;
        doing("%s", names[i]);
        expect(chdir(folder) == 0, "cannot enter the folder");
        OK(MPI_File_open(WORLD, names[i], NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
        expect_hint(file, "adio_driver", "ufs");
        SAME(bytes_on_disk(), 0);
        expect(chdir("/") == 0, "cannot leave the folder");
        close_file(&file);
        SAME(folder_entries(), 0);
        MPI_Barrier(WORLD);
    }
}
