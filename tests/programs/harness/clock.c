/* Puts this process's clock $SKEW seconds off that of the kernel, which stamps the files. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*next)(clockid_t, struct timespec *);
    if (!next) *(void **)&next = dlsym(RTLD_NEXT, "clock_gettime");
    int code = next(clock, time);
    if (code == 0 && clock == CLOCK_REALTIME) time->tv_sec += atoi(getenv("SKEW"));
    return code;
}
