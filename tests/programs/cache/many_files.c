/* Writes FOLDER/0, FOLDER/1 and so on, and prints what rank 0 needed: many_files at_once|in_a_row FILES ULIMIT FOLDER
 *
 * A file holds its own number once for each rank. The output is the most descriptors and threads beyond those at the
 * start, the files that were cached, and the read and write calls of each half of the files.
 */
#include <dirent.h>

#include "../binding/check.h"

static int rank;
static long descriptors, threads, cached;

static long entries_of(const char *name) {
    long count = 0;
    DIR *dir = opendir(name);
    CHECK(dir != NULL);
    while (readdir(dir)) count++;
    closedir(dir);
    return count;
}

static void note_peaks(void) {
    long open = entries_of("/proc/self/fd"), running = entries_of("/proc/self/task");
    if (open > descriptors) descriptors = open;
    if (running > threads) threads = running;
}

static long calls_so_far(void) {
    long reads, writes;
    FILE *io = fopen("/proc/self/io", "r");
    CHECK(io && fscanf(io, "rchar: %*d wchar: %*d syscr: %ld syscw: %ld", &reads, &writes) == 2);
    fclose(io);
    return reads + writes;
}

static MPI_File start_file(const char *folder, int number) {
    char name[4096], mode[32];
    int is_set;
    MPI_Info info;
    snprintf(name, sizeof name, "%s/%d", folder, number);
    MPI_File file = open_new(MPI_COMM_WORLD, name);
    OK(MPI_File_write_at(file, 4 * rank, &number, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get(info, "adio_cache", sizeof mode - 1, mode, &is_set);
    cached += is_set && !strcmp(mode, "enable");
    MPI_Info_free(&info);
    return file;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(argc == 5);
    int at_once = !strcmp(argv[1], "at_once"), count = atoi(argv[2]);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if ((rlim_t)atoi(argv[3]) < limit.rlim_max) limit.rlim_max = atoi(argv[3]);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    MPI_File *files = calloc(count, sizeof *files);

    note_peaks();
    long first_descriptors = descriptors, first_threads = threads, start = calls_so_far(), halfway = 0;
    for (int number = 0; number < count; number++) {
        if (number == count / 2) halfway = calls_so_far();
        files[number] = start_file(argv[4], number);
        if (!at_once || number == count - 1) note_peaks();
        if (!at_once) OK(MPI_File_close(&files[number]));
    }
    long end = calls_so_far();
    for (int number = 0; number < count && at_once; number++) OK(MPI_File_close(&files[number]));
    if (rank == 0)
        printf("%ld %ld %ld %ld %ld\n", descriptors - first_descriptors, threads - first_threads, cached,
               halfway - start, end - halfway);
    free(files);
    return MPI_Finalize();
}
