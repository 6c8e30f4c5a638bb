/* Every kind of read and write behind one interface, so that a case can try them all. */
#pragma once

#include <mpi.h>

enum direction { READ, WRITE };
enum pointer { EXPLICIT, INDIVIDUAL, SHARED, ORDERED };
enum timing { BLOCKING, NONBLOCKING, SPLIT };

struct call;

/* A read and its write, such as MPI_File_iread_at_all and MPI_File_iwrite_at_all. */
struct kind {
    const char *name;
    enum pointer pointer;
    int collective;
    enum timing timing;
    int (*start[2])(struct call *);
    int (*end_read)(MPI_File, void *, MPI_Status *);
    int (*end_write)(MPI_File, const void *, MPI_Status *);
};

/* The basic kinds, and then their large-count forms, where the host has them. */
extern const struct kind kinds[];
extern const int kind_count, basic_kind_count;

#define FOR_FIRST_KINDS(each, count) \
    for (const struct kind *each = kinds; each < kinds + (count) && (doing("%s", each->name), 1); each++)
#define FOR_EACH_KIND(each) FOR_FIRST_KINDS(each, kind_count)
#define FOR_EACH_BASIC_KIND(each) FOR_FIRST_KINDS(each, basic_kind_count)

struct call {
    const struct kind *kind;
    enum direction direction;
    MPI_File file;
    MPI_Offset offset;
    void *buffer;
    int count;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Status status;
};

/* Makes the call, or its first half. Only explicit kinds use `offset`. */
int start_call(struct call *call);
/* Waits for the call or ends it, which fills in `status`. */
int finish_call(struct call *call);

/* Collective: makes the whole call at `offset`, moving the kind's pointer there first, and returns its first error.
 * The shared pointer needs the same view on all ranks, and ordered kinds need each rank's data to follow the last's.
 * `status` may be NULL.
 */
int transfer(const struct kind *kind, enum direction direction, MPI_File file, MPI_Offset offset, void *buffer,
             int count, MPI_Datatype type, MPI_Status *status);
