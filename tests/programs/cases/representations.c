/* Data representations. */
#include "support/cases.h"

/* Converters get the program's datatype, which here is one int, perhaps with a hole after it. */
static int *item(void *user, MPI_Datatype type, MPI_Offset index) {
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    return (int *)((char *)user + index * extent);
}

static int inverted_read(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset at, void *state) {
    (void)state;
    for (int i = 0; i < count; i++) *item(user, type, at + i) = ~((int *)stored)[i];
    return MPI_SUCCESS;
}

static int inverted_write(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset at, void *state) {
    (void)state;
    for (int i = 0; i < count; i++) ((int *)stored)[i] = ~*item(user, type, at + i);
    return MPI_SUCCESS;
}

static int inverted_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)state;
    MPI_Aint lower_bound;
    return MPI_Type_get_extent(type, &lower_bound, extent);
}

/* external32 is big-endian IEEE in the file, and the caller's buffer is left as it was. */
CASE(external32_bytes) {
    unsigned char want[] = {1, 2, 3, 4, 0xc0, 4, 0, 0, 0, 0, 0, 0}, stored[12] = {0};
    int whole = 0x01020304, whole_back = 0;
    double real = -2.5, real_back = 0;
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_set_view(file, 12 * rank, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL));
    OK(MPI_File_write(file, &whole, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, 0, &whole_back, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, 12 * rank + 4, MPI_DOUBLE, MPI_DOUBLE, "external32", MPI_INFO_NULL));
    OK(MPI_File_write_all(file, &real, 1, MPI_DOUBLE, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, &real_back, 1, MPI_DOUBLE, MPI_STATUS_IGNORE));
    close_file(&file);
    get_bytes(12 * rank, stored, 12);
    for (int i = 0; i < 12; i++) expect(stored[i] == want[i], "file byte %d is %#x, not %#x", i, stored[i], want[i]);
    expect(whole == 0x01020304 && real == -2.5, "the write changed its buffer");
    expect(whole_back == whole && real_back == real, "the values read back differ");
}

/* In external32 MPI_LONG takes 4 bytes, in extents and in offsets. */
CASE(external32_long) {
    MPI_Aint extent = -1;
    long values[] = {-2, 0x01020304}, back[2] = {0};
    unsigned char stored[8] = {0};
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "external32", MPI_INFO_NULL));
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    OK(MPI_File_write_at(file, 2 * rank, values, 2, MPI_LONG, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, 2 * rank, back, 2, MPI_LONG, MPI_STATUS_IGNORE));
    close_file(&file);
    SAME(bytes_on_disk(), 8 * ranks);
    SAME(extent, 4);
    get_bytes(8 * rank, stored, 8);
    expect(!memcmp(stored, "\377\377\377\376\1\2\3\4", 8), "the file does not hold 4-byte big-endian longs");
    expect(!memcmp(back, values, sizeof back), "the values read back differ");
}

/* Writes and reads ints with holes in memory and in the file, in every kind of call. `stored` converts one. */
static void try_every_kind(const char *representation, int (*stored)(int)) {
    enum { EACH = 700 };
    MPI_Datatype every_other = resized(MPI_INT, 0, 8);
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_INT, every_other, representation, MPI_INFO_NULL));
    FOR_EACH_KIND(kind) {
        MPI_Status status;
        int first = ((kind - kinds) * ranks + rank) * EACH, *mine = blank(2 * EACH), *got = blank(2 * EACH);
        for (int i = 0; i < EACH; i++) mine[2 * i] = first + i;
        OK(transfer(kind, WRITE, file, first, mine, EACH, every_other, &status));
        SAME(count_of(&status, every_other), EACH);
        OK(transfer(kind, READ, file, first, got, EACH, every_other, &status));
        SAME(count_of(&status, every_other), EACH);
        expect_ints("buffer", got, mine, 2 * EACH);
    }
    close_file(&file);
    MPI_Type_free(&every_other);

    int total = kind_count * ranks * EACH, *want = series(2 * total, 0, 0);
    for (int i = 0; i < total; i++) want[2 * i] = stored(i);
    expect_file(want, 2 * total - 1);
}

static int unchanged(int value) { return value; }
static int big_endian(int value) { return htobe32(value); }
static int inverted(int value) { return ~value; }

CASE(native_in_every_kind) { try_every_kind("native", unchanged); }

CASE(internal_in_every_kind) { try_every_kind("internal", unchanged); }

CASE(external32_in_every_kind) { try_every_kind("external32", big_endian); }

CASE(registered_in_every_kind) {
    OK(MPI_Register_datarep("inverted", inverted_read, inverted_write, inverted_extent, NULL));
    int registered_again = MPI_Register_datarep("inverted", inverted_read, inverted_write, inverted_extent, NULL);
    SAME(class_of(registered_again), MPI_ERR_DUP_DATAREP);
    try_every_kind("inverted", inverted);
}

/* Where the file's items are smaller than memory's, a short read counts and converts whole items of memory. */
CASE(external32_short_read) {
    int items = 2 * ranks - 1, *stored = blank(items), mine = rank == ranks - 1 ? 1 : 2;
    for (int i = 0; i < items; i++) stored[i] = big_endian(-i);
    put_ints(stored, items);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "external32", MPI_INFO_NULL));
    FOR_EACH_KIND(kind) {
        MPI_Status status;
        long got[2] = {1, 1};
        OK(transfer(kind, READ, file, 2 * rank, got, 2, MPI_LONG, &status));
        SAME(count_of(&status, MPI_LONG), mine);
        for (int i = 0; i < mine; i++) SAME(got[i], -(2 * rank + i));
    }
    close_file(&file);
}

static int fail_on_rank_0(void *user, MPI_Datatype type, int count, void *stored, MPI_Offset at, void *state) {
    (void)user, (void)type, (void)at, (void)state;
    memset(stored, 0, 4 * count);
    return rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

/* A conversion that fails on one rank gives it MPI_ERR_CONVERSION, and hangs nobody. */
CASE(conversion_fails_on_one) {
    OK(MPI_Register_datarep("failing", fail_on_rank_0, fail_on_rank_0, inverted_extent, NULL));
    put_ints(blank(ranks), ranks);
    FOR_EACH_KIND(kind) {
        MPI_File file = open_file(MPI_MODE_RDWR);
        OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "failing", MPI_INFO_NULL));
        for (enum direction direction = READ; direction <= WRITE; direction++) {
            int code = transfer(kind, direction, file, rank, blank(1), 1, MPI_INT, NULL);
            if (rank == 0) FAILS(code, MPI_ERR_CONVERSION, "conver");
        }
        MPI_File_close(&file);
    }
}
