/* checkpoints FILE [KEY VALUE]...: a program that knows nothing of adio. It writes four interleaved checkpoints,
 * reads the last back, and prints the hints in effect. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { STEPS = 4, RUN = 16, COUNT = 1 << 16 };

static void print_hints(MPI_File file)
{
    MPI_Info info;
    int count, found;
    char key[MPI_MAX_INFO_KEY + 1], value[MPI_MAX_INFO_VAL + 1];
    MPI_File_get_info(file, &info);
    MPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
        printf("%s=%s\n", key, value);
    }
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    static int data[COUNT], back[COUNT];
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);

    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 2; i + 1 < argc; i += 2)
        MPI_Info_set(info, argv[i], argv[i + 1]);
    MPI_Datatype run, tile;
    MPI_Type_contiguous(RUN, MPI_INT, &run);
    MPI_Type_create_resized(run, 0, ranks * RUN * sizeof(int), &tile);
    MPI_Type_commit(&tile);

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_File_set_view(file, rank * RUN * sizeof(int), MPI_INT, tile, "native", info);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < COUNT; i++)
            data[i] = (step * COUNT + i) * ranks + rank;
        MPI_File_write_all(file, data, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    }
    MPI_File_read_at(file, (STEPS - 1) * COUNT, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    if (rank == 0)
        print_hints(file);
    MPI_File_close(&file);

    MPI_Type_free(&tile);
    MPI_Type_free(&run);
    MPI_Info_free(&info);
    MPI_Finalize();
    return memcmp(data, back, sizeof data) != 0;
}
