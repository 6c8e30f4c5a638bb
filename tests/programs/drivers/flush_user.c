/* flush_user PREFIX FOLDER: flush requests on a driver's own cache, for the ranks of one node.
 *
 * The file PREFIXone is stored as FOLDER/one. While FOLDER/one.hold exists its flush does not end, and while
 * FOLDER/one.fail does it fails for lack of space.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "../binding/check.h"

#define WORLD MPI_COMM_WORLD
enum { BLOCK = 200000 };

static int rank, ranks;
static const char *prefix;
static char block[BLOCK];

static MPI_File open_file(const char *name) {
    char full[4096];
    MPI_File file;
    snprintf(full, sizeof full, "%s%s", prefix, name);
    OK(MPI_File_open(WORLD, full, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    return file;
}

static void set_switch(int folder, const char *name, int is_on) {
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK((is_on ? close(openat(folder, name, O_CREAT, 0600)) : unlinkat(folder, name, 0)) == 0);
    MPI_Barrier(WORLD);
}

static void write_blocks(MPI_File file, char first) {
    memset(block, first + rank, BLOCK);
    OK(MPI_File_write_at(file, rank * BLOCK, block, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
}

static int is_all(char value) { return block[0] == value && !memcmp(block, block + 1, BLOCK - 1); }

static int is_stored(int folder, const char *name, char first) {
    int stored = openat(folder, name, O_RDONLY), found = 0;
    for (int owner = 0; owner < ranks; owner++) found += read(stored, block, BLOCK) == BLOCK && is_all(first + owner);
    close(stored);
    return found == ranks;
}

static MPI_Request start_flush(MPI_File file) {
    int (*iflush)(MPI_File, MPI_Offset, MPI_Offset, MPI_Request *) = dlsym(RTLD_DEFAULT, "MPIX_File_iflush");
    MPI_Request request;
    OK(iflush(file, 0, 0, &request));
    return request;
}

static void on_fault(int number) { _exit(number); }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    signal(SIGSEGV, on_fault);
    prefix = argv[1];
    int folder = open(argv[2], O_RDONLY), is_done;
    MPI_Offset size;
    MPI_Request held = MPI_REQUEST_NULL, other;
    MPI_File one = open_file("one"), two = open_file("two");

    context = "a flush that does not end";
    set_switch(folder, "one.hold", 1);
    write_blocks(one, 'a');
    if (rank == 0) held = start_flush(one);
    for (int i = 0; i < 50 && rank == 0; i++) {
        OK(MPI_Test(&held, &is_done, MPI_STATUS_IGNORE));
        CHECK(!is_done);
        usleep(1000);
    }
    CHECK(!is_stored(folder, "one", 'a'));
    OK(MPI_File_get_size(one, &size));
    OK(MPI_File_read_at(one, (rank + 1) % ranks * BLOCK, block, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(size == ranks * BLOCK && is_all('a' + (rank + 1) % ranks));

    context = "the second file meanwhile";
    write_blocks(two, 'k');
    other = start_flush(two);
    OK(MPI_Wait(&other, MPI_STATUS_IGNORE));
    CHECK(is_stored(folder, "two", 'k'));
    OK(MPI_File_close(&two));

    context = "one rank's request for the node's writes";
    set_switch(folder, "one.hold", 0);
    OK(MPI_Wait(&held, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    CHECK(is_stored(folder, "one", 'a'));

    context = "a flush that fails";
    set_switch(folder, "one.fail", 1);
    write_blocks(one, 'A');
    other = start_flush(one);
    FAILS(MPI_Wait(&other, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    for (int i = 0; i < 2; i++) FAILS(MPI_File_sync(one), MPI_ERR_NO_SPACE);
    CHECK(is_stored(folder, "one", 'a'));

    context = "the next attempt";
    set_switch(folder, "one.fail", 0);
    OK(MPI_File_close(&one));
    CHECK(is_stored(folder, "one", 'A'));
    CHECK(signal(SIGSEGV, SIG_DFL) == on_fault);
    return MPI_Finalize();
}
