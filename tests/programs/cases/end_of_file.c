/* Reads and seeks that meet the end of the file. */
#include "support/cases.h"

/* A collective read that meets the end of the file counts only the items it got. */
CASE(eof_read_all) {
    MPI_Status status;
    int *got = blank(16);
    put_ints(series(10, 0, 1), 10);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_read_at_all(file, 4 * rank, got, 16, MPI_INT, &status));
    SAME(count_of(&status, MPI_INT), 10 - rank);
    expect_ints("buffer", got, series(10, rank, 1), 10 - rank);
    close_file(&file);
}

/* MPI_SEEK_END is the first etype of the view that starts after the last byte of the file. */
CASE(seek_end) {
    int last = 1, rows = 2 * MIB;
    put_bytes(4L * rows * ranks, &last, 4);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_seek(file, -4, MPI_SEEK_END));
    SAME(position(file), 4L * rows * ranks);
    view_dealt(file, 1);
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    SAME(position(file), rows + (rank == 0));
    close_file(&file);
}

/* Every kind of read counts only the items that it got, through a view with holes too, wherever the file ends. */
CASE(eof_in_every_kind_of_read) {
    enum { EACH = 8 };
    for (int stride = 1; stride <= 3; stride += 2) {
        for (int items = 0; items < EACH * ranks; items += EACH - 3) {
            int left = items - EACH * rank, mine = left < 0 ? 0 : left < EACH ? left : EACH;
            snprintf(path, sizeof path, "%s/%d-%d", folder, stride, items);
            put_ints(series(items * stride, 0, 1), items * stride);
            MPI_File file = open_file(MPI_MODE_RDONLY);
            view_ints(file, 0, resized(MPI_INT, 0, 4 * stride));
            FOR_EACH_KIND(kind) {
                MPI_Status status;
                int *got = blank(EACH);
                OK(transfer(kind, READ, file, EACH * rank, got, EACH, MPI_INT, &status));
                SAME(count_of(&status, MPI_INT), mine);
                expect_ints("buffer", got, series(mine, EACH * rank * stride, stride), mine);
            }
            close_file(&file);
        }
    }
}

/* A read that ends within a derived type has no whole count, but counts its elements. */
CASE(eof_within_a_datatype) {
    MPI_Datatype triple;
    MPI_Status status;
    int elements = -1;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    put_ints(series(7, 0, 1), 7);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    OK(MPI_File_read_all(file, blank(12), 4, triple, &status));
    SAME(count_of(&status, triple), MPI_UNDEFINED);
    MPI_Get_elements(&status, triple, &elements);
    SAME(elements, 7);
    close_file(&file);
    MPI_Type_free(&triple);
}
