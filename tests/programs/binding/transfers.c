/* Each of the reads and writes moves data the way that its name says, and moves only the pointer that it should. */
#include "check.h"

enum { INTS = 3, SKIPPED = 10 };
enum pointer { EXPLICIT, INDIVIDUAL, SHARED };

static int rank, ranks, values[INTS], serial;
static MPI_File file;
static MPI_Offset at;
static MPI_Request request;
static MPI_Status status;

/* The rank's place is a different one for each kind of pointer, so a call that takes the wrong one shows. */
static MPI_Offset place(enum pointer pointer) { return (pointer * ranks + rank) * SKIPPED; }

static void rewind_pointers(void) {
    at = place(EXPLICIT);
    OK(MPI_File_seek(file, place(INDIVIDUAL), MPI_SEEK_SET));
    OK(MPI_File_seek_shared(file, SHARED * ranks * SKIPPED, MPI_SEEK_SET));
    memset(&status, 0, sizeof status);
}

/* Every rank has the same values, since unordered calls through the shared pointer race. */
static void expect_transfer(enum pointer pointer) {
    MPI_Offset individual, shared;
    int stored[INTS];
    CHECK(count_of(&status, MPI_INT) == INTS);
    OK(MPI_File_sync(file));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_sync(file));
    OK(MPI_File_get_position(file, &individual));
    OK(MPI_File_get_position_shared(file, &shared));
    CHECK(individual == place(INDIVIDUAL) + (pointer == INDIVIDUAL) * INTS);
    CHECK(shared == SHARED * ranks * SKIPPED + (pointer == SHARED) * INTS * ranks);
    MPI_Offset start = pointer == SHARED ? SHARED * ranks * SKIPPED + rank * INTS : place(pointer);
    OK(MPI_File_read_at(file, start, stored, INTS, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < INTS; i++) CHECK(stored[i] == serial + i && values[i] == serial + i);
    MPI_Barrier(MPI_COMM_WORLD);
}

#define BLOCKING(name, size, ...) MPI_File_##name##size(__VA_ARGS__, values, INTS, MPI_INT, &status)
#define NONBLOCKING(name, size, ...) \
    (MPI_File_i##name##size(__VA_ARGS__, values, INTS, MPI_INT, &request) || MPI_Wait(&request, &status))
#define SPLIT(name, size, ...) \
    (MPI_File_##name##_begin##size(__VA_ARGS__, values, INTS, MPI_INT) || MPI_File_##name##_end(file, values, &status))

#define PAIR(pointer, HOW, suffix, size, ...)              \
    context = #HOW #suffix #size;                          \
    serial += INTS;                                        \
    for (int i = 0; i < INTS; i++) values[i] = serial + i; \
    rewind_pointers();                                     \
    OK(HOW(write##suffix, size, __VA_ARGS__));             \
    expect_transfer(pointer);                              \
    memset(values, 0, sizeof values);                      \
    rewind_pointers();                                     \
    OK(HOW(read##suffix, size, __VA_ARGS__));              \
    expect_transfer(pointer)

#define EVERY_PAIR(size)                                  \
    PAIR(EXPLICIT, BLOCKING, _at, size, file, at);        \
    PAIR(EXPLICIT, BLOCKING, _at_all, size, file, at);    \
    PAIR(EXPLICIT, NONBLOCKING, _at, size, file, at);     \
    PAIR(EXPLICIT, NONBLOCKING, _at_all, size, file, at); \
    PAIR(EXPLICIT, SPLIT, _at_all, size, file, at);       \
    PAIR(INDIVIDUAL, BLOCKING, , size, file);             \
    PAIR(INDIVIDUAL, BLOCKING, _all, size, file);         \
    PAIR(INDIVIDUAL, NONBLOCKING, , size, file);          \
    PAIR(INDIVIDUAL, NONBLOCKING, _all, size, file);      \
    PAIR(INDIVIDUAL, SPLIT, _all, size, file);            \
    PAIR(SHARED, BLOCKING, _shared, size, file);          \
    PAIR(SHARED, BLOCKING, _ordered, size, file);         \
    PAIR(SHARED, NONBLOCKING, _shared, size, file);       \
    PAIR(SHARED, SPLIT, _ordered, size, file)

static void queries(void) {
    char name[MPI_MAX_DATAREP_STRING], value[MPI_MAX_INFO_VAL + 1];
    MPI_Offset offset;
    MPI_Datatype etype, filetype;
    MPI_Group group;
    MPI_Info info;
    int number;
    context = "queries";
    OK(MPI_File_get_view(file, &offset, &etype, &filetype, name));
    CHECK(offset == 8 && etype == MPI_INT && filetype == MPI_INT && !strcmp(name, "native"));
    OK(MPI_File_get_byte_offset(file, 2, &offset));
    CHECK(offset == 16);
    OK(MPI_File_get_group(file, &group));
    OK(MPI_Group_size(group, &number) || MPI_Group_free(&group));
    CHECK(number == ranks);
    OK(MPI_File_set_atomicity(file, 2) || MPI_File_get_atomicity(file, &number));
    CHECK(number == 1);
    OK(MPI_File_set_size(file, 5) || MPI_File_preallocate(file, 7) || MPI_File_get_size(file, &offset));
    CHECK(offset == 7);
    OK(MPI_Info_create(&info) || MPI_Info_set(info, "romio_cb_write", "disable"));
    OK(MPI_File_set_info(file, info) || MPI_Info_free(&info) || MPI_File_get_info(file, &info));
    OK(MPI_Info_get(info, "romio_cb_write", MPI_MAX_INFO_VAL, value, &number) || MPI_Info_free(&info));
    CHECK(number && !strcmp(value, "disable"));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    file = open_new(MPI_COMM_WORLD, "data");
    OK(MPI_File_set_view(file, 8, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    EVERY_PAIR();
#if MPI_VERSION >= 4
    EVERY_PAIR(_c);
#endif
    queries();
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
