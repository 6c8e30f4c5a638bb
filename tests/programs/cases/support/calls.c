#include "cases.h"

/* The arguments of a function, by its pointer and its timing. */
#define EXPLICIT_ARGUMENTS call->file, call->offset, call->buffer, call->count, call->type
#define INDIVIDUAL_ARGUMENTS call->file, call->buffer, call->count, call->type
#define SHARED_ARGUMENTS INDIVIDUAL_ARGUMENTS
#define ORDERED_ARGUMENTS INDIVIDUAL_ARGUMENTS
#define BLOCKING_RESULT , &call->status
#define NONBLOCKING_RESULT , &call->request
#define SPLIT_RESULT
#define ENDS(suffix) .end_read = MPI_File_read##suffix##_end, .end_write = MPI_File_write##suffix##_end

/* What stands before and after "read" or "write" in the name, the pointer, whether it is collective, the timing. */
#define KINDS(X, c)                                           \
    X(, _at##c, EXPLICIT, 0, BLOCKING, )                      \
    X(, _at_all##c, EXPLICIT, 1, BLOCKING, )                  \
    X(i, _at##c, EXPLICIT, 0, NONBLOCKING, )                  \
    X(i, _at_all##c, EXPLICIT, 1, NONBLOCKING, )              \
    X(, _at_all_begin##c, EXPLICIT, 1, SPLIT, ENDS(_at_all))  \
    X(, c, INDIVIDUAL, 0, BLOCKING, )                         \
    X(, _all##c, INDIVIDUAL, 1, BLOCKING, )                   \
    X(i, c, INDIVIDUAL, 0, NONBLOCKING, )                     \
    X(i, _all##c, INDIVIDUAL, 1, NONBLOCKING, )               \
    X(, _all_begin##c, INDIVIDUAL, 1, SPLIT, ENDS(_all))      \
    X(, _shared##c, SHARED, 0, BLOCKING, )                    \
    X(i, _shared##c, SHARED, 0, NONBLOCKING, )                \
    X(, _ordered##c, ORDERED, 1, BLOCKING, )                  \
    X(, _ordered_begin##c, ORDERED, 1, SPLIT, ENDS(_ordered))

#if MPI_VERSION >= 4
#define ALL_KINDS(X) KINDS(X, ) KINDS(X, _c)
#else
#define ALL_KINDS(X) KINDS(X, )
#endif

#define START(name, pointer, timing) \
    static int start_##name(struct call *call) { return MPI_File_##name(pointer##_ARGUMENTS timing##_RESULT); }
#define DEFINE(before, after, pointer, collective, timing, ...) \
    START(before##read##after, pointer, timing) START(before##write##after, pointer, timing)
#define DESCRIBE(before, after, pointer, collective, timing, ...) \
    {"MPI_File_" #before "{read,write}" #after, pointer, collective, timing, \
     .start = {start_##before##read##after, start_##before##write##after}, __VA_ARGS__},

ALL_KINDS(DEFINE)
const struct kind kinds[] = {ALL_KINDS(DESCRIBE)};
#define COUNT(...) +1
const int kind_count = LENGTH(kinds), basic_kind_count = KINDS(COUNT, );

int start_call(struct call *call) { return call->kind->start[call->direction](call); }

int finish_call(struct call *call) {
    if (call->kind->timing == BLOCKING) return MPI_SUCCESS;
    if (call->kind->timing == NONBLOCKING) return MPI_Wait(&call->request, &call->status);
    if (call->direction == READ) return call->kind->end_read(call->file, call->buffer, &call->status);
    return call->kind->end_write(call->file, call->buffer, &call->status);
}

static int whole_call(struct call *call) {
    int code = start_call(call);
    return code == MPI_SUCCESS ? finish_call(call) : code;
}

static void seek_shared_to_offset_of(int leader, const struct call *call) {
    MPI_Offset offset = call->offset;
    MPI_Bcast(&offset, 1, MPI_OFFSET, leader, WORLD);
    OK(MPI_File_seek_shared(call->file, offset, MPI_SEEK_SET));
}

static int call_at_offset(struct call *call) {
    if (call->kind->pointer == INDIVIDUAL) OK(MPI_File_seek(call->file, call->offset, MPI_SEEK_SET));
    if (call->kind->pointer == ORDERED) seek_shared_to_offset_of(0, call);
    if (call->kind->pointer != SHARED) return whole_call(call);

    int code = MPI_SUCCESS;
    for (int turn = 0; turn < ranks; turn++) {
        seek_shared_to_offset_of(turn, call);
        if (turn == rank) code = whole_call(call);
        MPI_Barrier(WORLD);
    }
    return code;
}

int transfer(const struct kind *kind, enum direction direction, MPI_File file, MPI_Offset offset, void *buffer,
             int count, MPI_Datatype type, MPI_Status *status) {
    struct call call = {kind, direction, file, offset, buffer, count, type, .request = MPI_REQUEST_NULL};
    int code = call_at_offset(&call);
    if (status) *status = call.status;
    return code;
}
