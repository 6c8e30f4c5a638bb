/* Each pair of ranks makes collective calls that do not match, on a file of the mistake's name. The job never ends. */
#include <unistd.h>

#include "../binding/check.h"

enum mistake { LATE, UNEVEN, INFO, REQUEST, MISTAKES };
static const char *names[] = {"late", "uneven", "info", "request"};

static void first_rank(enum mistake mistake, MPI_File file) {
    MPI_Request request;
    if (mistake == LATE) {
        OK(MPI_File_sync(file));
        OK(MPI_File_close(&file));
        fputs("the late rank has come\n", stderr);
        OK(MPI_File_open(MPI_COMM_WORLD, "alone", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    }
    if (mistake == UNEVEN) OK(MPI_File_write_at_all(file, 0, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    if (mistake == INFO) OK(MPI_File_set_info(file, MPI_INFO_NULL));
    if (mistake == REQUEST)
        OK(MPI_File_iwrite_all(file, "x", 1, MPI_CHAR, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(!"the call has returned");
}

static void second_rank(enum mistake mistake, MPI_File file) {
    if (mistake == LATE) {
        while (access("reported", F_OK)) usleep(10000);
        OK(MPI_File_sync(file));
        OK(MPI_File_close(&file));
    }
    if (mistake == UNEVEN) OK(MPI_File_close(&file));
    if (mistake == INFO) OK(MPI_File_read_all(file, &(char){0}, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK(mistake == LATE || mistake == REQUEST);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Comm pair;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    enum mistake mistake = rank / 2 % MISTAKES;
    context = names[mistake];
    MPI_Comm_split(MPI_COMM_WORLD, mistake, rank, &pair);
    (rank % 2 ? second_rank : first_rank)(mistake, open_new(pair, context));
    for (;;) pause();
}
