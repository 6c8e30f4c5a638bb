// plugin_user NAME [RANK]: uses what a plugin gets from adio for free. RANK, if given, cannot find any plugin.
// Each rank prints the outcome of its open.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000 };

#define EXPECT(condition) \
    ((condition) ? 0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), MPI_Abort(MPI_COMM_WORLD, 1)))

static void use(MPI_File file, int rank, int ranks) {
    int mine[COUNT], found[COUNT];
    MPI_Offset size;
    MPI_Request request;
    MPI_Datatype alternate;
    for (int i = 0; i < COUNT; i++) mine[i] = rank + 1;
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);

    MPI_File_write_shared(file, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_get_size(file, &size);
    EXPECT(size == (MPI_Offset)sizeof mine * ranks);

    // All ranks write the same scattered integers at once; a reader sees one rank's or another's, never a mix.
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_set_view(file, 0, MPI_INT, alternate, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    for (int round = 1; round <= 5; round++) {
        // Each round has values of its own, so that a lost write shows.
        for (int i = 0; i < COUNT; i++) mine[i] = round * ranks + rank + 1;
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_File_iwrite_at(file, 0, mine, COUNT, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        EXPECT(found[0] > round * ranks && found[0] <= (round + 1) * ranks);
        for (int i = 0; i < COUNT; i++) EXPECT(found[i] == found[0]);
    }
    MPI_Type_free(&alternate);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    int rank, ranks, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_File file;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 2 && atoi(argv[2]) == rank) unsetenv("ADIO_PLUGIN_PATH");
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    int code = MPI_File_open(MPI_COMM_WORLD, argv[1], mode, MPI_INFO_NULL, &file);
    MPI_Error_string(code, text, &length);
    printf("%s\n", code == MPI_SUCCESS ? "opened" : text);
    if (code == MPI_SUCCESS) use(file, rank, ranks);
    return MPI_Finalize();
}
