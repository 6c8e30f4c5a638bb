/* A client may remember that a name was missing, or which file it meant, after another node has changed that. */
#include "support/cases.h"

enum { ROUNDS = 4, OLD = 200, NEW = 100 };

static void write_blocks(int mode, int each, int first) {
    MPI_File file = open_ints(mode);
    write_ints(file, rank * each, series(each, first + rank * each, 1), each);
    close_file(&file);
}

CASE(create_after_lookup) {
    for (int round = 0; round < ROUNDS; round++) {
        use_numbered_name(round);
        expect(access(path, F_OK) != 0, "the file exists already");
        MPI_Barrier(WORLD);
        write_blocks(round % 2 ? NEW_FILE | MPI_MODE_EXCL : NEW_FILE, NEW, round);
        expect_reopened(WORLD, series(ranks * NEW, round, 1), ranks * NEW);
    }
}

/* Rank 0 has freed the name. It is created anew by the open, or in odd rounds before it. */
static void write_the_new_file(int round) {
    if (rank == 0 && round % 2) expect(close(creat(path, 0644)) == 0, "cannot create the file");
    MPI_Barrier(WORLD);
    write_blocks(round % 2 ? MPI_MODE_RDWR : NEW_FILE, NEW, round);
    expect_reopened(WORLD, series(ranks * NEW, round, 1), ranks * NEW);
}

CASE(create_after_delete) {
    for (int round = 0; round < ROUNDS; round++) {
        doing("round %d", round);
        write_blocks(NEW_FILE, OLD, -1000);
        if (rank == 0) OK(MPI_File_delete(path, MPI_INFO_NULL));
        write_the_new_file(round);
    }
}

CASE(create_after_rename) {
    char aside[PATH_MAX];
    for (int round = 0; round < ROUNDS; round++) {
        doing("round %d", round);
        use_numbered_name(round);
        strcpy(aside, path);
        use_name("data");
        write_blocks(NEW_FILE, OLD, -1000);
        if (rank == 0) expect(rename(path, aside) == 0, "cannot rename the file");
        write_the_new_file(round);
        use_numbered_name(round);
        expect_reopened(WORLD, series(ranks * OLD, -1000, 1), ranks * OLD);
    }
}
