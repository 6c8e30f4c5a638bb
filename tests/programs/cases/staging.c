/* Data that is converted goes in pieces of 16 MiB. The last rank has several, and the others have little. */
#include "support/cases.h"

enum { PIECE = 16 * MIB };

static long kibibytes(const char *field) {
    char line[100];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) value = atol(line + strlen(field));
    fclose(status);
    return value;
}

/* An int takes 6 bytes, so that no piece ends between two. */
static int widened_write(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset at, void *most) {
    (void)type;
    if (6L * count > *(long *)most) *(long *)most = 6L * count;
    for (long i = 0; i < count; i++) memset(mempcpy((char *)stored + 6 * i, (int *)user + at + i, 4), '#', 2);
    return MPI_SUCCESS;
}

static int widened_read(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset at, void *most) {
    (void)type;
    if (6L * count > *(long *)most) *(long *)most = 6L * count;
    for (long i = 0; i < count; i++) memcpy((int *)user + at + i, (char *)stored + 6 * i, 4);
    return MPI_SUCCESS;
}

static int widened_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)state;
    *extent = 6;
    return MPI_SUCCESS;
}

/* The last rank's read asks for more than the file has. */
CASE(registered_in_pieces) {
    static long most;
    enum { MANY = PIECE / 6 + 1000 };
    int is_last = rank == ranks - 1, count = is_last ? MANY : 1, *mine = series(count, rank, 1);
    OK(MPI_Register_datarep("widened", widened_read, widened_write, widened_extent, &most));
    for (int atomic = 0; atomic < 2; atomic++) {
        FOR_EACH_BASIC_KIND(kind) {
            if (kind->pointer != EXPLICIT || (atomic && kind->timing != BLOCKING)) continue;
            MPI_Status status;
            int *got = blank(count + 5);
            MPI_File file = open_file(NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
            OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "widened", MPI_INFO_NULL));
            OK(MPI_File_set_atomicity(file, atomic));
            OK(transfer(kind, WRITE, file, rank, mine, count, MPI_INT, &status));
            SAME(count_of(&status, MPI_INT), count);
            OK(transfer(kind, READ, file, rank, got, count + 5 * is_last, MPI_INT, &status));
            SAME(count_of(&status, MPI_INT), count);
            expect(!memcmp(got, mine, 4L * count) && got[count] == UNTOUCHED, "read other ints than were written");
            if (is_last) SAME(size_of(file), 6L * (rank + MANY));
            close_file(&file);
            free(got);
        }
    }
    expect(most <= PIECE, "converted %ld bytes at once", most);
}

static int fail_late(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset at, void *state) {
    (void)user, (void)type, (void)count, (void)stored, (void)state;
    return at ? MPI_ERR_OTHER : MPI_SUCCESS;
}

CASE(a_later_piece_fails_on_all) {
    int count = rank == ranks - 1 ? PIECE / 4 : 1, *mine = blank(count);
    OK(MPI_Register_datarep("failing late", fail_late, fail_late, widened_extent, NULL));
    MPI_File file = open_file(NEW_FILE | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "failing late", MPI_INFO_NULL));
    FAILS(MPI_File_write_at_all(file, rank, mine, count, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION,
          "write function");
    OK(MPI_File_set_size(file, 2 * PIECE));
    FAILS(MPI_File_read_at_all(file, rank, mine, count, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION,
          "read function");
    close_file(&file);
}

/* A limit on the memory leaves no room for a copy of the whole. */
CASE(external32_in_bounded_memory) {
    enum { COUNT = 4 * PIECE / 8 + 1 };
    struct rlimit before;
    if (rank != 0) return;
    long long *values = malloc(8L * COUNT), stored = 0;
    for (long i = 0; i < COUNT; i++) values[i] = i;
    MPI_File file = open_with(MPI_COMM_SELF, NEW_FILE, MPI_INFO_NULL);
    OK(MPI_File_set_view(file, 0, MPI_LONG_LONG, MPI_LONG_LONG, "external32", MPI_INFO_NULL));
    getrlimit(RLIMIT_DATA, &before);
    SAME(setrlimit(RLIMIT_DATA, &(struct rlimit){(kibibytes("VmData:") << 10) + 2 * PIECE, before.rlim_max}), 0);
    OK(MPI_File_write_at(file, 0, values, COUNT, MPI_LONG_LONG, MPI_STATUS_IGNORE));
    memset(values, 0, 8L * COUNT);
    OK(MPI_File_read_at_all(file, 0, values, COUNT, MPI_LONG_LONG, MPI_STATUS_IGNORE));
    setrlimit(RLIMIT_DATA, &before);
    OK(MPI_File_close(&file));
    long wrong = 0;
    for (long i = 0; i < COUNT; i++) wrong += values[i] != i;
    SAME(wrong, 0);
    get_bytes(8L * (COUNT - 1), &stored, 8);
    SAME(be64toh(stored), COUNT - 1);
    free(values);
}
