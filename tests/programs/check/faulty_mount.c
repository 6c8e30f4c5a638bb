/* Preloaded, gives every file system the fault that FAULT names: it "garbles" writes, "hangs" in them, or "poses" as GPFS. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { GPFS = 0x47504653 };

static int has_fault(const char *name) { return !strcmp(getenv("FAULT"), name); }

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at) {
    ssize_t (*next)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
    while (has_fault("hangs")) pause();
    ssize_t written = next(fd, bytes, size, at);
    if (written > 0 && has_fault("garbles")) next(fd, "\xee", 1, at);
    return written;
}

int fstatfs64(int fd, struct statfs64 *facts) {
    int (*next)(int, struct statfs64 *) = dlsym(RTLD_NEXT, "fstatfs64");
    int code = next(fd, facts);
    if (has_fault("poses")) facts->f_type = GPFS;
    return code;
}
