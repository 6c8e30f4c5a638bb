/* Writes checkpoints as a program does that knows nothing of the cache: checkpoint ENDING KIB OFFSET FILE...
 *
 * Each file gets KIB kibibytes from byte OFFSET on, interleaved over the ranks; a 64-bit word holds its own offset
 * plus one. ENDING is what follows the write:
 *   close    close the file
 *   verify   close it, and at the end open every file again and check it
 *   restart  write nothing, and only check
 *   kill     die by SIGKILL once every rank's write has returned
 *   nospace  expect MPI_ERR_NO_SPACE, with the way to recover, from sync and from close on every rank
 */
#include <stdint.h>
#include <sys/time.h>
#include <unistd.h>

#include "../binding/check.h"

enum { BLOCK_WORDS = 128 };

static int rank, ranks;
static MPI_Offset start;

static uint64_t word(int index) {
    MPI_Offset block = (MPI_Offset)index / BLOCK_WORDS * ranks + rank;
    return start + 8 * (block * BLOCK_WORDS + index % BLOCK_WORDS) + 1;
}

static MPI_File open_share(const char *name, int mode) {
    MPI_File file;
    MPI_Datatype block, spaced;
    OK(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file));
    MPI_Type_contiguous(BLOCK_WORDS, MPI_UINT64_T, &block);
    MPI_Type_create_resized(block, 0, 8 * BLOCK_WORDS * ranks, &spaced);
    MPI_Type_commit(&spaced);
    OK(MPI_File_set_view(file, start + 8 * BLOCK_WORDS * rank, MPI_UINT64_T, spaced, "native", MPI_INFO_NULL));
    MPI_Type_free(&block);
    MPI_Type_free(&spaced);
    return file;
}

static void expect_no_space(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    context = text;
    FAILS(code, MPI_ERR_NO_SPACE);
    CHECK(text_has(code, "`adio cache flush --path "));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc > 4);
    const char *ending = argv[1];
    int count = atoi(argv[2]) * 128 / ranks;
    start = atoll(argv[3]);
    uint64_t *words = malloc(8 * (size_t)count);
    for (int i = 0; i < count; i++) words[i] = word(i);

    int restarts = !strcmp(ending, "restart"), verifies = restarts || !strcmp(ending, "verify");
    for (int name = 4; name < argc && !restarts; name++) {
        MPI_File file = open_share(argv[name], MPI_MODE_CREATE | MPI_MODE_WRONLY);
        OK(MPI_File_write_all(file, words, count, MPI_UINT64_T, MPI_STATUS_IGNORE));
        if (!strcmp(ending, "kill")) {
            MPI_Barrier(MPI_COMM_WORLD);
            raise(SIGKILL);
        } else if (!strcmp(ending, "sync-kill")) {
            OK(MPI_File_sync(file));
            MPI_Barrier(MPI_COMM_WORLD);
            raise(SIGKILL);
        } else if (!strcmp(ending, "kill-in-close")) {
            /* The alarm's default is to end the process. */
            MPI_Barrier(MPI_COMM_WORLD);
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = atoi(getenv("KILL_AFTER"))}, NULL);
            OK(MPI_File_close(&file));
            pause();
        } else if (!strcmp(ending, "nospace")) {
            expect_no_space(MPI_File_sync(file));
            expect_no_space(MPI_File_close(&file));
        } else {
            OK(MPI_File_close(&file));
        }
    }
    for (int name = 4; name < argc && verifies; name++) {
        MPI_File file = open_share(argv[name], MPI_MODE_RDONLY);
        memset(words, 0, 8 * (size_t)count);
        OK(MPI_File_read_all(file, words, count, MPI_UINT64_T, MPI_STATUS_IGNORE));
        for (int i = 0; i < count; i++) CHECK(words[i] == word(i));
        OK(MPI_File_close(&file));
    }
    free(words);
    return MPI_Finalize();
}
