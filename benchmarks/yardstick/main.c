/* yardstick DRILL PATTERN FILE [mib=N] [run=BYTES] [calls=N] [files=N] [trips=N] [compute=SECONDS]
 *           [late=SECONDS] [HINT=VALUE ...]
 *
 * Prints one line of key=value figures; times are the slowest rank's, in seconds.
 * `driver` is the file's adio_driver hint, or "host" where the MPI's own layer served it.
 */
#include "yardstick.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

Options options = {.words = 256 << 17, .run = 512, .files = 4, .calls = 1, .trips = 2000, .compute = 1.0};
int rank, ranks;

static const struct {
    const char *name;
    void (*run)(const Share *);
} drills[] = {
    {"collective", collective},
    {"independent", independent},
    {"update", update},
    {"stream", stream},
    {"turns", turns},
    {"turns-all", turns_all},
    {"iwrites", small_iwrites},
    {"open", open_close},
    {"overlap", overlap_collective},
    {"overlap-independent", overlap_independent},
    {"checkpoints", checkpoints},
    {"checkpoints-late", checkpoints_closed_late},
    {"checkpoints-alone", checkpoints_alone},
    {"ping-pong", ping_pong},
    {"ping-pong-after-request", ping_pong_after_request},
    {"idle", idle},
#ifdef WITH_PNETCDF
    {"pnetcdf", pnetcdf_collective},
    {"pnetcdf-independent", pnetcdf_independent},
#endif
#ifdef WITH_HDF5
    {"hdf5", hdf5_collective},
#endif
};

static const struct {
    const char *name;
    Share (*build)(void);
} patterns[] = {
    {"contiguous", contiguous}, {"strided", strided}, {"block3d", block3d}, {"irregular", irregular},
    {"deep", deep},             {"ragged", ragged},   {"sparse", sparse},   {"ghost", ghost_cells},
    {"structs", structs},       {"flash", flash},     {"btio", btio},       {"columns", columns},
    {"holes", holes},           {"boxes", boxes},     {"dealt-rows", dealt_rows},
};

static void read_option(char *key) {
    char *value = strchr(key, '=');
    if (!value) die("options have the form key=value");
    *value++ = 0;
    if (!strcmp(key, "mib")) options.words = (int64_t)atoi(value) * (1 << 17);
    else if (!strcmp(key, "run")) options.run = atoi(value) / 8;
    else if (!strcmp(key, "calls")) options.calls = atoi(value);
    else if (!strcmp(key, "files")) options.files = atoi(value);
    else if (!strcmp(key, "trips")) options.trips = atoi(value);
    else if (!strcmp(key, "compute")) options.compute = atof(value);
    else if (!strcmp(key, "late")) options.late = atof(value);
    else MPI_Info_set(options.hints, key, value);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 4) die("usage: yardstick DRILL PATTERN FILE [key=value ...]");
    options.path = argv[3];
    MPI_Info_create(&options.hints);
    for (int i = 4; i < argc; i++) read_option(argv[i]);
    if (options.words < 1 || options.run < 1 || options.calls < 1 || options.files < 1 || options.trips < 1 ||
        options.compute < 0 || options.late < 0)
        die("mib, calls, files and trips must be at least 1, run at least 8, and compute and late at least 0");

    size_t drill = 0, pattern = 0;
    while (strcmp(drills[drill].name, argv[1]))
        if (++drill == LENGTH(drills)) die("unknown drill");
    while (strcmp(patterns[pattern].name, argv[2]))
        if (++pattern == LENGTH(patterns)) die("unknown pattern");

    Share share = patterns[pattern].build();
    MPI_Type_commit(&share.filetype);
    if (share.memory_type != WORD) MPI_Type_commit(&share.memory_type);
    drills[drill].run(&share);
    if (rank == 0) printf("driver=%s\n", driver);

    if (share.memory_type != WORD) MPI_Type_free(&share.memory_type);
    MPI_Type_free(&share.filetype);
    MPI_Info_free(&options.hints);
    free(share.data);
    return MPI_Finalize();
}
