/* Expectation: a senseless argument on one rank gives that rank an error, hangs nobody, and spoils nothing. */
#include "support/cases.h"

struct mistake {
    const char *cause;
    int error_class;
    MPI_Offset offset;
    int has_buffer, count;
    MPI_Datatype type;
};

static void expect_still_usable(MPI_File file) {
    doing("afterwards");
    OK(MPI_File_set_size(file, 0));
    view_dealt(file, 2);
    OK(MPI_File_write_all(file, dealt(64, 2), 64, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(64 * ranks, 0, 1), 64 * ranks);
}

/* The culprit makes the mistake. Another rank may fail with it, but if it succeeds its data is in the file. */
static void try_mistake(MPI_File file, const struct kind *kind, const struct mistake *mistake, int culprit) {
    static int value;
    int got = UNTOUCHED, code;
    value++;
    doing("%s with a bad %s on rank %d", kind->name, mistake->cause, culprit);
    if (rank == culprit) {
        void *buffer = mistake->has_buffer ? &value : NULL;
        code = transfer(kind, WRITE, file, mistake->offset, buffer, mistake->count, mistake->type, NULL);
        FAILS(code, mistake->error_class, mistake->cause);
    } else {
        code = transfer(kind, WRITE, file, rank, &value, 1, MPI_INT, NULL);
    }
    if (code != MPI_SUCCESS || kind->pointer == ORDERED) return;
    OK(MPI_File_read_at(file, rank, &got, 1, MPI_INT, MPI_STATUS_IGNORE));
    SAME(got, value);
}

CASE(senseless_transfers) {
    const struct mistake mistakes[] = {
        {"count", MPI_ERR_COUNT, 0, 1, -1, MPI_INT}, {"type", MPI_ERR_TYPE, 0, 1, 1, MPI_DATATYPE_NULL},
        {"buffer", MPI_ERR_BUFFER, 0, 0, 1, MPI_INT}, {"offset", MPI_ERR_ARG, -1, 1, 1, MPI_INT},
        {"", MPI_ERR_ARG, LLONG_MAX / 2, 1, 1, MPI_INT},
    };
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, MPI_INT);
    FOR_EACH_KIND(kind) {
        for (int i = 0; i < LENGTH(mistakes); i++) {
            if (mistakes[i].offset && kind->pointer != EXPLICIT) continue;
            try_mistake(file, kind, mistakes + i, 0);
            try_mistake(file, kind, mistakes + i, ranks - 1);
        }
    }
    expect_still_usable(file);
}

static int view_on_last(MPI_File file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype) {
    if (rank < ranks - 1) return MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    return MPI_File_set_view(file, displacement, etype, filetype, "native", MPI_INFO_NULL);
}

/* A view that one rank gets wrong is refused on all, which keep the old one. */
CASE(senseless_views) {
    MPI_Offset byte = -1;
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 100, MPI_INT);
    FAILS(view_on_last(file, -8, MPI_INT, MPI_INT), MPI_ERR_ARG, "displacement");
    FAILS(view_on_last(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT), MPI_ERR_ARG, "");
    FAILS(view_on_last(file, 0, MPI_DATATYPE_NULL, MPI_INT), MPI_ERR_TYPE, "type");
    FAILS(view_on_last(file, 0, MPI_INT, MPI_DATATYPE_NULL), MPI_ERR_TYPE, "type");
    FAILS(view_on_last(file, 0, MPI_INT, MPI_SHORT), MPI_ERR_TYPE, "type");
    const char *representation = rank == 0 ? "unheard of" : "native";
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representation, MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP,
          "unheard of");
    OK(MPI_File_get_byte_offset(file, 1, &byte));
    SAME(byte, 104);
    expect_still_usable(file);
}

/* Arguments that must be the same on all ranks are checked on all. */
CASE(senseless_sizes_and_seeks) {
    int last = rank == ranks - 1;
    put_ints(series(4, 0, 1), 4);
    MPI_File file = open_file(MPI_MODE_RDWR);
    FAILS(MPI_File_set_size(file, last ? -1 : 0), MPI_ERR_ARG, "size");
    FAILS(MPI_File_preallocate(file, last ? -1 : 100), MPI_ERR_ARG, "size");
    FAILS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME, "size");
    FAILS(MPI_File_set_atomicity(file, last), MPI_ERR_NOT_SAME, "atomic");
    FAILS(MPI_File_seek_shared(file, 4, last ? 12345 : MPI_SEEK_SET), MPI_ERR_ARG, "whence");
    FAILS(MPI_File_seek_shared(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "");
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG, "");
    SAME(size_of(file), 16);
    SAME(position(file), 0);
    SAME(shared_position(file), 0);
    MPI_Barrier(WORLD);
    expect_still_usable(file);
}

/* No filetype reaches the bytes before its view, by a displacement or by an extent. */
CASE(filetype_before_the_view) {
    MPI_Datatype early, backwards = resized(MPI_INT, 0, -4);
    MPI_Type_indexed(1, (int[]){1}, (int[]){-1}, MPI_INT, &early);
    MPI_Type_commit(&early);
    MPI_File file = open_file(NEW_FILE);
    FAILS(view_on_last(file, 64, MPI_INT, early), MPI_ERR_TYPE, "negative displacement");
    view_ints(file, 64, backwards);
    FAILS(MPI_File_write_all(file, blank(2), 2, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_TYPE, "before the view");
    SAME(size_of(file), 0);
    expect_still_usable(file);
    MPI_Type_free(&early);
}
