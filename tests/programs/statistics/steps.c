/* steps STEP...: makes the calls that its arguments name, so that a test knows what the statistics must say.
 * Each rank has BYTES in each transfer, in a part of the file that no other step touches, unless it reads. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BYTES = 256 << 10, MOST_FILES = 4 };

static char data[BYTES];
static int rank, ranks, open_files;
static MPI_File files[MOST_FILES];
static MPI_Offset end;

/* The start of room for all ranks. */
static MPI_Offset fresh_room(void)
{
    end += (MPI_Offset)ranks * BYTES;
    return end - (MPI_Offset)ranks * BYTES;
}

static MPI_Offset own_offset(void) { return fresh_room() + (MPI_Offset)rank * BYTES; }

/* The ranks take turns with runs of that size. */
static void interleave(MPI_File file, int run_bytes)
{
    MPI_Datatype run, tile;
    MPI_Type_contiguous(run_bytes, MPI_BYTE, &run);
    MPI_Type_create_resized(run, 0, ranks * run_bytes, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, fresh_room() + rank * run_bytes, MPI_BYTE, tile, "native", MPI_INFO_NULL);
    MPI_Type_free(&tile);
    MPI_Type_free(&run);
}

static void plain_view(MPI_File file) { MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL); }

static void open_file(MPI_Comm comm, const char *name)
{
    if (open_files == MOST_FILES)
        MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &files[open_files++]);
}

/* Makes no call of MPI. The job's time limit ends a wait in vain. */
static void await_text(const char *name, const char *wanted)
{
    static char text[1 << 16];
    while (!strstr(text, wanted)) {
        FILE *file = fopen(name, "r");
        if (file) {
            text[fread(text, 1, sizeof text - 1, file)] = 0;
            fclose(file);
        }
        usleep(2000);
    }
}

static void take(const char *step)
{
    MPI_File file = open_files ? files[open_files - 1] : MPI_FILE_NULL;
    MPI_Request request;
    char name[64];
    int size;
    if (!strncmp(step, "open=", 5)) {
        open_file(MPI_COMM_WORLD, step + 5);
    } else if (!strcmp(step, "open_own")) {
        snprintf(name, sizeof name, "own.%d", rank);
        open_file(MPI_COMM_SELF, name);
    } else if (!strcmp(step, "close")) {
        MPI_File_close(&files[--open_files]);
    } else if (!strcmp(step, "sync")) {
        MPI_File_sync(file);
    } else if (!strcmp(step, "atomic")) {
        MPI_File_set_atomicity(file, 1);
    } else if (!strcmp(step, "write_at")) {
        MPI_File_write_at(file, own_offset(), data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    } else if (!strcmp(step, "read_at")) {
        MPI_File_read_at(file, (MPI_Offset)rank * BYTES, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    } else if (!strcmp(step, "iwrite_at")) {
        MPI_File_iwrite_at(file, own_offset(), data, BYTES, MPI_BYTE, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (!strcmp(step, "split")) {
        MPI_File_write_at_all_begin(file, own_offset(), data, BYTES, MPI_BYTE);
        MPI_File_write_at_all_end(file, data, MPI_STATUS_IGNORE);
    } else if (sscanf(step, "write_all=%d", &size) == 1) {
        interleave(file, size);
        MPI_File_write_all(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
        plain_view(file);
    } else if (sscanf(step, "write=%d", &size) == 1) {
        interleave(file, size);
        MPI_File_write(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
        plain_view(file);
    } else if (!strncmp(step, "await=", 6)) {
        await_text("stats", step + 6);
    } else {
        fprintf(stderr, "no step is named %s\n", step);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int i = 1; i < argc; i++)
        take(argv[i]);
    return MPI_Finalize();
}
