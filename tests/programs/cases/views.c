/* Views and datatypes. */
#include "support/cases.h"

/* Positions count etypes in the view; byte offsets add the displacement and the holes. */
CASE(view_offsets) {
    MPI_Offset byte = -1;
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 3);
    OK(MPI_File_write(file, dealt(7, 3), 7, MPI_INT, MPI_STATUS_IGNORE));
    SAME(position(file), 7);
    OK(MPI_File_seek(file, -4, MPI_SEEK_CUR));
    SAME(position(file), 3);
    for (int i = 0, *want = dealt(10, 3); i < 10; i++) {
        OK(MPI_File_get_byte_offset(file, i, &byte));
        SAME(byte, 4 * want[i]);
    }
    close_file(&file);
}

#if MPI_VERSION >= 4
/* Types from the large-count constructors work as filetypes. */
CASE(large_count_filetype) {
    MPI_Datatype column;
    MPI_Count sizes[] = {6, ranks}, subsizes[] = {6, 1}, starts[] = {0, rank};
    MPI_Type_create_subarray_c(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT, &column);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, column);
    OK(MPI_File_write_all_c(file, dealt(6, 1), 6, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(6 * ranks, 0, 1), 6 * ranks);
}
#endif

/* Blocks of length zero, first, between or last, add nothing to a filetype. */
CASE(zero_length_blocks) {
    MPI_Datatype blocks;
    int lengths[] = {0, 0, 1, 0, 1, 0}, at[] = {0, 0, rank, ranks, ranks + rank, 2 * ranks}, *got = blank(6);
    MPI_Type_indexed(6, lengths, at, MPI_INT, &blocks);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, resized(blocks, 0, 8 * ranks));
    OK(MPI_File_write_all(file, dealt(6, 1), 3, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write(file, dealt(6, 1) + 3, 3, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, got, 6, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, dealt(6, 1), 6);
    close_file(&file);
    expect_file(series(6 * ranks, 0, 1), 6 * ranks);
    MPI_Type_free(&blocks);
}

/* A rank may join a collective with a count of zero and no buffer; the file does not grow for it. */
CASE(idle_ranks) {
    MPI_Status status;
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_write_at_all(file, MIB, NULL, 0, MPI_INT, &status));
    SAME(count_of(&status, MPI_INT), 0);
    for (int writer = 0; writer < ranks; writer++) {
        int mine = rank == writer, value = rank + 1;
        OK(MPI_File_write_at_all(file, mine ? 4 * rank : MIB, mine ? &value : NULL, mine, MPI_INT, &status));
        SAME(count_of(&status, MPI_INT), mine);
    }
    close_file(&file);
    expect_file(series(ranks, 1, 1), ranks);
}

/* A memory type of one block at an absolute address works with MPI_BOTTOM. */
CASE(memory_bottom) {
    MPI_Datatype absolute;
    MPI_Aint address;
    int length = 4, *values = series(4, 4 * rank, 1);
    MPI_Get_address(values, &address);
    MPI_Type_create_hindexed(1, &length, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_write_at_all(file, 16 * rank, MPI_BOTTOM, 1, absolute, MPI_STATUS_IGNORE));
    sync_barrier_sync(file);
    memset(values, 0xff, 16);
    OK(MPI_File_read_at(file, 16 * rank, MPI_BOTTOM, 1, absolute, MPI_STATUS_IGNORE));
    expect_ints("buffer", values, series(4, 4 * rank, 1), 4);
    close_file(&file);
    expect_file(series(4 * ranks, 0, 1), 4 * ranks);
    MPI_Type_free(&absolute);
}

/* Subarrays keep their full extent when another type strings them together. */
CASE(indexed_subarrays) {
    MPI_Datatype column, columns;
    int sizes[] = {3, 2 * ranks}, subsizes[] = {3, 2}, starts[] = {0, 2 * rank}, lengths[] = {2, 1}, at[] = {0, 2};
    MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT, &column);
    MPI_Type_indexed(2, lengths, at, column, &columns);
    MPI_Type_free(&column);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, 0, columns);
    OK(MPI_File_write_all(file, dealt(36, 2), 36, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(36 * ranks, 0, 1), 36 * ranks);
}

/* Predefined pair types have padding in memory that does not go to the file. */
CASE(pair_type_padding) {
    struct {
        short value;
        int index;
    } pairs[] = {{1, 2}, {3, 4}};
    MPI_File file = open_file(NEW_FILE);
    OK(MPI_File_write_at(file, 12 * rank, pairs, 2, MPI_SHORT_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    SAME(bytes_on_disk(), 12 * ranks);
    SAME(int_at(12 * rank + 2), 2);
    SAME(int_at(12 * rank + 8), 4);
}

/* A rank whose filetype is empty joins collectives like any other. */
CASE(empty_filetype) {
    MPI_Datatype nothing;
    MPI_Status status;
    int count = rank == 0 ? 0 : 4, *mine = series(4, 4 * (rank - 1), 1), *got = blank(4);
    MPI_Type_contiguous(count, MPI_INT, &nothing);
    MPI_File file = open_file(NEW_FILE);
    view_ints(file, rank == 0 ? 0 : 16 * (rank - 1), nothing);
    OK(MPI_File_write_all(file, mine, count, MPI_INT, &status));
    SAME(count_of(&status, MPI_INT), count);
    OK(MPI_File_read_at_all(file, 0, got, count, MPI_INT, &status));
    expect_ints("buffer", got, mine, count);
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    close_file(&file);
    expect_file(series(4 * (ranks - 1), 0, 1), 4 * (ranks - 1));
}

/* Every kind of call takes a null buffer with a count of zero. */
CASE(null_buffers) {
    MPI_Status status;
    MPI_File file = open_file(NEW_FILE);
    FOR_EACH_KIND(kind) {
        for (enum direction direction = READ; direction <= WRITE; direction++) {
            OK(transfer(kind, direction, file, 100, NULL, 0, MPI_INT, &status));
            SAME(count_of(&status, MPI_INT), 0);
        }
    }
    close_file(&file);
    SAME(bytes_on_disk(), 0);
}

/* The filetype of a read-only file may name the same bytes twice. */
CASE(overlapping_filetype) {
    MPI_Datatype overlapping;
    int *got = blank(6), want[] = {rank, rank + 1, rank + 2, rank + 1, rank + 2, rank + 3};
    put_ints(series(16, 0, 1), 16);
    MPI_Type_vector(2, 3, 1, MPI_INT, &overlapping);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    view_ints(file, 4 * rank, overlapping);
    OK(MPI_File_read_all(file, got, 6, MPI_INT, MPI_STATUS_IGNORE));
    expect_ints("buffer", got, want, 6);
    close_file(&file);
}

/* MPI_File_get_view gives types that the caller may free, and that set the same view again. */
CASE(view_given_back) {
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_File file = open_file(NEW_FILE);
    view_dealt(file, 2);
    OK(MPI_File_seek(file, 5, MPI_SEEK_SET));
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, representation));
    SAME(displacement, 8 * rank);
    expect(etype == MPI_INT && !strcmp(representation, "native"), "the etype or the representation changed");
    view_ints(file, 0, MPI_INT);
    view_ints(file, displacement, filetype);
    OK(MPI_File_write_all(file, dealt(6, 2), 6, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(6 * ranks, 0, 1), 6 * ranks);
}
