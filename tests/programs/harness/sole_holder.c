/* Checks the test cluster: while a process holds an exclusive lock, no process of another node does.
 *
 *   mpiexec sole_holder FILE MARK     MARK is a free name that all nodes reach without the store
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TURNS = 20, TURN_MICROSECONDS = 100000 };

static void set_lock(int file, short type) {
    if (fcntl(file, F_OFD_SETLKW, &(struct flock){.l_type = type})) err(1, "cannot set the lock");
}

int main(int argc, char **argv) {
    MPI_Init(NULL, NULL);
    if (argc != 3) errx(2, "usage: sole_holder FILE MARK");
    int file = open(argv[1], O_RDWR | O_CREAT, 0644), shared_turns = 0;
    if (file < 0) err(1, "%s", argv[1]);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Barrier(MPI_COMM_WORLD);
        set_lock(file, F_WRLCK);
        int is_alone = mkdir(argv[2], 0755) == 0;
        shared_turns += !is_alone;
        usleep(TURN_MICROSECONDS);
        if (is_alone && rmdir(argv[2])) err(1, "%s", argv[2]);
        set_lock(file, F_UNLCK);
    }
    MPI_Finalize();
    if (shared_turns) errx(1, "found the mark taken in %d of %d turns", shared_turns, TURNS);
}
