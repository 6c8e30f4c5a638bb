/* Takes the steps that its arguments name, on all ranks, as a program does that knows nothing of the cache.
 *
 *   open FILE        open it for reading and writing, and create it if need be
 *   write N          write generation N: $KIB kibibytes dealt to the ranks, each word N and its own place.
 *                    A run has $RUN_WORDS, or else 4096
 *   read             read all, and print `generation N`, or `refused: ` and the error. Wrong bytes end the job
 *   load FILE        open it for reading, read and close. A missing file prints `missing`
 *   sync, close, empty, delete FILE, protect FILE, rename OLD NEW
 *   put FILE TEXT    rank 0 replaces a file's text
 *   pause MS, alarm MS, kill, exit
 *
 * Any other failure prints `failed: ` and its text, and ends the job with status 3.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "../binding/check.h"

#define WORLD MPI_COMM_WORLD
enum { GENERATION_SHIFT = 40 };

static int rank, ranks, count, run = 4096;
static uint64_t *words;
static MPI_File file;

static void say(const char *verdict, int code) {
    char text[MPI_MAX_ERROR_STRING] = "";
    if (code != MPI_SUCCESS) MPI_Error_string(code, text, &(int){0});
    if (rank == 0) printf("%s%s\n", verdict, text), fflush(stdout);
}

static void must(int code) {
    if (code == MPI_SUCCESS) return;
    say("failed: ", code);
    MPI_Finalize();
    exit(3);
}

static uint64_t word(uint64_t generation, int index) {
    return generation << GENERATION_SHIFT | (((uint64_t)index / run * ranks + rank) * run + index % run);
}

static int open_dealt(const char *name, int mode) {
    MPI_Datatype block, spaced;
    int code = MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file);
    if (code != MPI_SUCCESS) return code;
    MPI_Type_contiguous(run, MPI_UINT64_T, &block);
    MPI_Type_create_resized(block, 0, 8 * run * ranks, &spaced);
    MPI_Type_commit(&spaced);
    code = MPI_File_set_view(file, 8 * run * rank, MPI_UINT64_T, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&block);
    MPI_Type_free(&spaced);
    return code;
}

static void write_generation(uint64_t generation) {
    for (int i = 0; i < count; i++) words[i] = word(generation, i);
    must(MPI_File_write_at_all(file, 0, words, count, MPI_UINT64_T, MPI_STATUS_IGNORE));
}

static void read_generation(void) {
    memset(words, 0, 8 * (size_t)count);
    int code = MPI_File_read_at_all(file, 0, words, count, MPI_UINT64_T, MPI_STATUS_IGNORE);
    if (code != MPI_SUCCESS) return say("refused: ", code);
    uint64_t generation = words[0] >> GENERATION_SHIFT;
    MPI_Bcast(&generation, 1, MPI_UINT64_T, 0, WORLD);
    for (int i = 0; i < count; i++) CHECK(generation > 0 && words[i] == word(generation, i));
    if (rank == 0) printf("generation %d\n", (int)generation), fflush(stdout);
}

static void load(const char *name) {
    int class, code = open_dealt(name, MPI_MODE_RDONLY);
    MPI_Error_class(code, &class);
    if (class == MPI_ERR_NO_SUCH_FILE) return say("missing", MPI_SUCCESS);
    must(code);
    read_generation();
    must(MPI_File_close(&file));
}

static void rename_on_first(const char *old, const char *new) {
    int error = rank == 0 && rename(old, new) ? errno : 0;
    if (error) printf("failed: rename: %s\n", strerror(error)), fflush(stdout);
    MPI_Bcast(&error, 1, MPI_INT, 0, WORLD);
    if (error) MPI_Finalize(), exit(3);
}

static void delete_on_first(const char *name) {
    if (rank == 0) OK(MPI_File_delete(name, MPI_INFO_NULL));
}

/* In one step, so that a kill leaves the old text or the new. */
static void put(const char *name, const char *text) {
    char draft[4096];
    snprintf(draft, sizeof draft, "%s.new", name);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text) && close(fd) == 0 && rename(draft, name) == 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    count = atoi(getenv("KIB")) * 128 / ranks;
    if (getenv("RUN_WORDS")) run = atoi(getenv("RUN_WORDS"));
    CHECK(count % run == 0);
    words = malloc(8 * (size_t)count);
    while (*++argv) {
        const char *step = context = *argv;
        MPI_Barrier(WORLD);
        if (!strcmp(step, "open")) must(open_dealt(*++argv, MPI_MODE_CREATE | MPI_MODE_RDWR));
        else if (!strcmp(step, "write")) write_generation(atoi(*++argv));
        else if (!strcmp(step, "read")) read_generation();
        else if (!strcmp(step, "load")) load(*++argv);
        else if (!strcmp(step, "sync")) must(MPI_File_sync(file));
        else if (!strcmp(step, "close")) must(MPI_File_close(&file));
        else if (!strcmp(step, "empty")) must(MPI_File_set_size(file, 0));
        else if (!strcmp(step, "delete")) delete_on_first(*++argv);
        else if (!strcmp(step, "rename")) rename_on_first(argv[1], argv[2]), argv += 2;
        else if (!strcmp(step, "put")) (rank == 0 ? put(argv[1], argv[2]) : (void)0), argv += 2;
        else if (!strcmp(step, "protect")) CHECK(chmod(*++argv, 0444) == 0);
        else if (!strcmp(step, "pause")) usleep(1000 * atoi(*++argv));
        else if (!strcmp(step, "kill")) raise(SIGKILL);
        else if (!strcmp(step, "exit")) exit(0);
        else {
            /* The alarm's default is to end the process. The ranks die one after the other. */
            CHECK(!strcmp(step, "alarm"));
            long time = 1000L * atoi(*++argv) + 1 + 1500 * rank;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {time / 1000000, time % 1000000}}, NULL);
        }
    }
    free(words);
    return MPI_Finalize();
}
