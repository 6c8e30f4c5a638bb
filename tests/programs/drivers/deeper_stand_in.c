/* Stands in for libbeegfs-deeper.so and its daemon, with the manners of release 7.0. It aborts where that would hang or crash.
 *
 * The global folder is $DEEPER_GLOBAL, and the node's cache is $TMPDIR. Each range that is submitted adds a line to
 * $DEEPER_LOG. While these files exist beside a global FILE:
 *
 *   FILE.hold     its flush does not end
 *   FILE.fail     its flush fails for lack of space
 *   FILE.forget   its flush is called finished and copies nothing, as by a daemon that has been restarted
 *   FILE.dead     the daemon does not answer for it
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static struct flush {
    char global[PATH_MAX], cached[PATH_MAX];
    off_t offset;
    size_t length;
    /* The cached file, whose lock shows the flush to the node's other processes. */
    int source;
    atomic_int is_running, error;
} flushes[64];

static void insist(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "deeper: %s\n", otherwise);
    signal(SIGABRT, SIG_DFL);
    abort();
}

/* The library's destructor frees a pointer that it never set, unless this is null. */
void *instance __asm__("_ZN11DeeperCache13cacheInstanceE") = flushes;
__attribute__((destructor)) static void destroy(void) { insist(!instance, "the destructor may crash"); }

static int failure(int error) { return errno = error, -1; }

static int has_switch(const char *path, const char *ending) {
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, "%s.%s", path, ending);
    return access(name, F_OK) == 0;
}

static void on_fault(int number) { _exit(128 + number); }

/* What every call begins with. False for a path outside the global folder. */
static int enter(const char *path, char *cached) {
    const char *global = getenv("DEEPER_GLOBAL");
    size_t length = strlen(global);
    signal(SIGSEGV, on_fault);
    signal(SIGBUS, on_fault);
    if (strncmp(path, global, length) || (path[length] && path[length] != '/')) return 0;
    snprintf(cached, PATH_MAX, "%s%s", getenv("TMPDIR"), path + length);
    return 1;
}

static struct flush *flush_of(const char *path) {
    struct flush *flush = flushes;
    while (*flush->global && strcmp(flush->global, path)) insist(++flush < flushes + 64, "too many files");
    strcpy(flush->global, path);
    return flush;
}

static int copy(const struct flush *flush) {
    char *bytes = malloc(flush->length);
    int target = open(flush->global, O_WRONLY | O_CREAT, 0600);
    ssize_t count = pread(flush->source, bytes, flush->length, flush->offset);
    int error = count < 0 || pwrite(target, bytes, count, flush->offset) != count ? errno : 0;
    close(target);
    free(bytes);
    return error;
}

static void *run(void *argument) {
    struct flush *flush = argument;
    while (has_switch(flush->global, "hold")) usleep(1000);
    if (has_switch(flush->global, "fail")) flush->error = ENOSPC;
    else if (!has_switch(flush->global, "forget")) flush->error = copy(flush);
    close(flush->source);
    flush->is_running = 0;
    return NULL;
}

int deeper_cache_mkdir(const char *path, mode_t mode) {
    char cached[PATH_MAX];
    return enter(path, cached) ? mkdir(cached, mode) : -1;
}

int deeper_cache_open(const char *path, int oflag, mode_t mode, int flags) {
    char cached[PATH_MAX];
    insist(flags == 0, "an open has flags");
    return enter(path, cached) ? open(cached, oflag, mode) : -1;
}

int deeper_cache_close(int descriptor) { return close(descriptor); }

int deeper_cache_flush_range(const char *path, off_t offset, size_t length, int flags) {
    struct flush *flush = flush_of(path);
    pthread_t thread;
    insist(flags == 0, "a flush has flags");
    if (!enter(path, flush->cached)) return failure(EINVAL);
    if (has_switch(path, "dead")) return failure(ENOENT);
    int source = open(flush->cached, O_RDONLY | O_CLOEXEC);
    insist(source >= 0, "the cache lacks the file that is to be flushed");
    insist(flock(source, LOCK_EX | LOCK_NB) == 0, "two ranges of a file are in flight");
    int log = open(getenv("DEEPER_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(log, "%s %zu\n", basename(path), length);
    close(log);
    flush->offset = offset, flush->length = length, flush->source = source;
    flush->error = 0;
    flush->is_running = 1;
    insist(!pthread_create(&thread, NULL, run, flush) && !pthread_detach(thread), "there is no thread");
    return 0;
}

int deeper_cache_flush_is_finished(const char *path, int flags) {
    char cached[PATH_MAX];
    insist(flags == 0, "a question has flags");
    insist(gettid() != getpid(), "the program's own thread waits for the daemon");
    if (!enter(path, cached)) return failure(EINVAL);
    return has_switch(path, "dead") ? failure(ENOENT) : !flush_of(path)->is_running;
}

/* The only call that tells of a failure, and only once. */
int deeper_cache_flush_wait(const char *path, int flags) {
    struct flush *flush = flush_of(path);
    insist(flags == 0 && !flush->is_running, "somebody waits for a flush that has not finished");
    int error = atomic_exchange(&flush->error, 0);
    return error ? failure(error) : 0;
}
