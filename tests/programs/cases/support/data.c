#include "cases.h"

int *series(int count, int first, int step) {
    int *values = malloc((count + 1) * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = first + i * step;
    return values;
}

int *blank(int count) { return series(count, UNTOUCHED, 0); }

int count_of(MPI_Status *status, MPI_Datatype type) {
    int count = -1;
    MPI_Get_count(status, type, &count);
    return count;
}

MPI_Datatype resized(MPI_Datatype type, MPI_Aint lower_bound, MPI_Aint extent) {
    MPI_Datatype result;
    MPI_Type_create_resized(type, lower_bound, extent, &result);
    MPI_Type_commit(&result);
    return result;
}

void view_ints(MPI_File file, MPI_Offset displacement, MPI_Datatype filetype) {
    if (filetype != MPI_INT) MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, displacement, MPI_INT, filetype, "native", MPI_INFO_NULL));
    if (filetype != MPI_INT) MPI_Type_free(&filetype);
}

void view_dealt(MPI_File file, int block) {
    MPI_Datatype run;
    MPI_Type_contiguous(block, MPI_INT, &run);
    view_ints(file, 4L * block * rank, resized(run, 0, 4L * block * ranks));
    MPI_Type_free(&run);
}

int *dealt(int count, int block) {
    int *values = blank(count);
    for (int i = 0; i < count; i++) values[i] = (i / block * ranks + rank) * block + i % block;
    return values;
}
