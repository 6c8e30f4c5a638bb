/* calls FILE KIND COUNT: one process makes COUNT of the cheapest calls of a KIND, and prints the nanoseconds of each. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 512 };

static MPI_File file;
static long word;

static void write_at(MPI_Offset at) { MPI_File_write_at(file, at, &word, 1, MPI_LONG, MPI_STATUS_IGNORE); }
static void read_at(MPI_Offset at) { MPI_File_read_at(file, at, &word, 1, MPI_LONG, MPI_STATUS_IGNORE); }
static void write_at_all(MPI_Offset at) { MPI_File_write_at_all(file, at, &word, 1, MPI_LONG, MPI_STATUS_IGNORE); }
static void seek(MPI_Offset at) { MPI_File_seek(file, at, MPI_SEEK_SET); }

static void iwrite_at(MPI_Offset at)
{
    MPI_Request request;
    MPI_File_iwrite_at(file, at, &word, 1, MPI_LONG, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static const struct {
    const char *name;
    void (*call)(MPI_Offset);
} KINDS[] = {
    {"seek", seek}, {"read_at", read_at}, {"write_at", write_at}, {"write_at_all", write_at_all}, {"iwrite_at", iwrite_at},
};

/* Callgrind counts what happens within this function. */
__attribute__((noipa)) static void measured(void (*call)(MPI_Offset), long count)
{
    for (long i = 0; i < count; i++)
        call(i % WORDS * (MPI_Offset)sizeof word);
}

int main(int argc, char **argv)
{
    void (*call)(MPI_Offset) = NULL;
    for (size_t kind = 0; argc == 4 && kind < sizeof KINDS / sizeof *KINDS; kind++)
        call = strcmp(KINDS[kind].name, argv[2]) ? call : KINDS[kind].call;
    if (!call || atol(argv[3]) <= 0) {
        fprintf(stderr, "usage: %s FILE KIND COUNT\n", argv[0]);
        return 2;
    }
    MPI_Init(NULL, NULL);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);

    MPI_Info info;
    int length, is_adio;
    MPI_File_get_info(file, &info);
    MPI_Info_get_valuelen(info, "adio_driver", &length, &is_adio);
    MPI_Info_free(&info);
    if (!is_adio) {
        fprintf(stderr, "adio is not preloaded\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    for (int i = 0; i < WORDS; i++) {
        write_at(i * (MPI_Offset)sizeof word);
        call(0);
    }
    double start = MPI_Wtime();
    measured(call, atol(argv[3]));
    printf("%f\n", (MPI_Wtime() - start) * 1e9 / atof(argv[3]));
    MPI_File_close(&file);
    return MPI_Finalize();
}
