/* Two ranks open one file, each on its own: opens SCENARIO FILE */
#include <unistd.h>

#include "../binding/check.h"

enum { COUNT = 1 << 18, STEPS = 4, WRITER = MPI_MODE_CREATE | MPI_MODE_RDWR };

static int rank, ints[COUNT];
static const char *name;

static MPI_File open_alone(int mode, const char *cache) {
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    if (cache) MPI_Info_set(info, "adio_cache", cache);
    OK(MPI_File_open(MPI_COMM_SELF, name, mode, info, &file));
    MPI_Info_free(&info);
    return file;
}

static void write_block(MPI_File file, int block, int seed) {
    for (int i = 0; i < COUNT; i++) ints[i] = seed * COUNT + i;
    OK(MPI_File_write_at(file, 4L * COUNT * block, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
}

static void expect_block(MPI_File file, int block, int seed) {
    memset(ints, 0, sizeof ints);
    OK(MPI_File_read_at(file, 4L * COUNT * block, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < COUNT; i++) CHECK(ints[i] == seed * COUNT + i);
}

static void expect_blocks(MPI_File file, int blocks) {
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    CHECK(size == 4L * COUNT * blocks);
}

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

/* Each reads what the other wrote before a barrier. */
static void exchange(void) {
    MPI_File file = open_alone(WRITER, NULL);
    for (int step = 1; step <= STEPS; step++) {
        write_block(file, rank, 2 * step + rank);
        barrier();
        expect_block(file, !rank, 2 * step + !rank);
        barrier();
    }
    OK(MPI_File_close(&file));
}

/* Rank 0 corrects what rank 1 wrote, and ends first. */
static void overwrite(void) {
    MPI_File file = open_alone(WRITER, NULL);
    for (int block = 0; block < STEPS; block++) {
        if (rank == 1) write_block(file, block, 99);
        barrier();
        if (rank == 0) write_block(file, block, 1);
    }
    if (rank == 0) OK(MPI_File_close(&file));
    barrier();
    if (rank == 1) OK(MPI_File_close(&file));
}

/* The reader is there before the writer. */
static void read_along(void) {
    if (rank == 1) fclose(fopen(name, "w"));
    MPI_File file = rank == 1 ? open_alone(MPI_MODE_RDONLY, NULL) : MPI_FILE_NULL;
    barrier();
    if (rank == 0) file = open_alone(WRITER, NULL);
    for (int block = 0; block < STEPS; block++) {
        if (rank == 0) write_block(file, block, 1);
        barrier();
        if (rank == 1) expect_blocks(file, block + 1), expect_block(file, block, 1);
        barrier();
    }
    OK(MPI_File_close(&file));
}

/* Rank 1 rewrites, last block first, what rank 0 has closed. */
static void take_over(const char *cache) {
    MPI_File file;
    if (rank == 0) {
        file = open_alone(WRITER, NULL);
        for (int block = 0; block < STEPS; block++) write_block(file, block, 99);
        OK(MPI_File_close(&file));
    }
    barrier();
    if (rank == 1) {
        file = open_alone(WRITER, cache);
        expect_blocks(file, STEPS);
        for (int block = STEPS; block--;) write_block(file, block, 1);
        OK(MPI_File_sync(file));
        OK(MPI_File_close(&file));
    }
}

/* Each rank forks a helper, which has left the job and lives for as long as the file `helpers` does. */
static void fork_and_die(void) {
    int has_left[2];
    MPI_File file = open_alone(WRITER, NULL);
    for (int block = rank; block < STEPS; block += 2) write_block(file, block, 1);
    CHECK(pipe(has_left) == 0);
    if (fork() == 0) {
        setsid();
        /* The launcher waits for every holder of the job's pipes and sockets. */
        for (int descriptor = 0; descriptor < 1024; descriptor++)
            if (lseek(descriptor, 0, SEEK_CUR) < 0) close(descriptor);
        for (int naps = 0; naps < 6000 && access("helpers", F_OK) == 0; naps++) usleep(20000);
        _exit(0);
    }
    close(has_left[1]);
    CHECK(read(has_left[0], ints, 1) == 0);
    barrier();
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(argc == 3);
    context = argv[1], name = argv[2];
    if (!strcmp(context, "exchange")) exchange();
    else if (!strcmp(context, "overwrite")) overwrite();
    else if (!strcmp(context, "read_along")) read_along();
    else if (!strcmp(context, "take_over")) take_over(NULL);
    else if (!strcmp(context, "take_over_uncached")) take_over("disable");
    else if (!strcmp(context, "fork_and_die")) fork_and_die();
    else CHECK(!"the scenario is known");
    return MPI_Finalize();
}
