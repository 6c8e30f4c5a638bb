/* MPICH's waiting ranks spin on UCX. With more ranks than cores every message then costs a time slice, unless an
 * idle poll gives up the core.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

static unsigned (*poll_ucx)(void *);

static void find_ucx(void) { poll_ucx = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress"); }

unsigned ucp_worker_progress(void *worker) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local unsigned idle_polls;
    pthread_once(&once, find_ucx);
    unsigned events = poll_ucx(worker);
    if (!events && ++idle_polls % 64 == 0) sched_yield();
    return events;
}
