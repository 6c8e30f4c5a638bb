/* A file's marks while other nodes remove attributes, as each renewal does. GlusterFS then cuts a listing short, or
 * fails it. Each case is a race.
 */
#include "support/cases.h"

#include <sys/xattr.h>

enum { ROUNDS = 100 };

/* Rank 0 takes its steps while the others' attributes come and go. A short name is listed before any mark. */
static void beside_removals(void (*step)(void)) {
    MPI_Request end;
    char name[16];
    snprintf(name, sizeof name, "user.%d", rank);
    MPI_Barrier(WORLD);
    for (int round = 0; rank == 0 && round < setting("ROUNDS", ROUNDS) && !has_complaint(); round++) {
        doing("round %d", round);
        step();
    }
    MPI_Ibarrier(WORLD, &end);
    for (int has_ended = 0; !has_ended; MPI_Test(&end, &has_ended, MPI_STATUS_IGNORE)) {
        SAME(setxattr(path, name, "", 0, 0), 0);
        SAME(removexattr(path, name), 0);
    }
}

static void open_in_vain(void) {
    MPI_File file;
    MPI_Info strictly = hint("adio_cache_recover", "refuse");
    FAILS(MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDONLY, strictly, &file), MPI_ERR_IO, "cached on gone");
}

CASE(no_open_overlooks_a_dead_jobs_mark) {
    put_ints(series(1, 0, 0), 1);
    if (rank == 0) SAME(setxattr(path, "user.adio.held,1,left,1,1,0,0,0,0,0,gone,job,", "", 0, 0), 0);
    beside_removals(open_in_vain);
}

static void write_through_the_cache(void) {
    MPI_File file = open_with(MPI_COMM_SELF, MPI_MODE_WRONLY, hint("adio_cache", "enable"));
    write_ints(file, 0, &rank, 1);
    OK(MPI_File_sync(file));
    write_ints(file, 0, &rank, 1);
    OK(MPI_File_close(&file));
}

CASE(no_close_leaves_its_mark_behind) {
    char names[4096];
    put_ints(series(1, 0, 0), 1);
    beside_removals(write_through_the_cache);
    MPI_Barrier(WORLD);
    ssize_t len = listxattr(path, names, sizeof names);
    expect(len >= 0 && !memmem(names, len, "user.adio.", 10), "the file has marks");
}
