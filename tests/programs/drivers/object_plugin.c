/* A plugin for a store of objects, which has no file under their names. It aborts if adio breaks a promise.
 *
 *   object_root   the folder where the object KEY lies, as KEY with _ for each /. Its file `calls` gets a line a call
 *   object_mode   direct: writes go straight there. client: they wait in $TMPDIR for a publish, and the node remembers
 *                 the size until a refresh. cache: the same, but they wait for a flush
 *
 * While OBJECT.hold exists a flush does not end, and while OBJECT.fail does it fails. OBJECT.direct overrules the mode, and
 * OBJECT.single lets only a node's first rank open it. With NAMES_ARE_PATHS, the plugin does not say that its names are keys.
 */
#define _GNU_SOURCE
#include <adio_plugin.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEPTH = 4 };

struct transfer {
    struct object *object;
    uint32_t direction;
    uint64_t offset;
    void *memory;
    size_t length;
    int64_t answer;
    pthread_t thread;
};

struct object {
    char path[PATH_MAX];
    int stored, calls;
    /* The node's files, or -1: the bytes held back, a 1 for each of them, and one as long as the object seemed to be. */
    int held, mask, seen;
    pthread_mutex_t mutex;
    atomic_int queue_callers;
    struct transfer transfers[DEPTH];
};

static void insist(bool holds, const char *otherwise) {
    if (!holds) fprintf(stderr, "object: %s\n", otherwise), abort();
}

static const char *hint(const adio_hints *hints, const char *key, const char *otherwise) {
    for (size_t i = 0; i < hints->count; i++)
        if (!strcmp(hints->items[i].key, key)) return hints->items[i].value;
    return otherwise;
}

static void place(char *path, const char *folder, const char *key, const char *ending) {
    snprintf(path, PATH_MAX, "%s/%s%s", folder, key, ending);
    for (char *slash = path + strlen(folder) + 1; (slash = strchr(slash, '/'));) *slash = '_';
}

static int open_in(const char *folder, const char *key, const char *ending, int flags) {
    char path[PATH_MAX];
    place(path, folder, key, ending);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC | flags, 0600);
}

static bool has_switch(const struct object *object, const char *ending) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s.%s", object->path, ending);
    return access(path, F_OK) == 0;
}

static uint64_t length_of(int descriptor) {
    struct stat status;
    insist(fstat(descriptor, &status) == 0, "cannot get a size");
    return status.st_size;
}

static void set_length(int descriptor, uint64_t length) { insist(!ftruncate(descriptor, length), "cannot resize"); }

/* Zeros beyond the end. */
static char *fetch(int descriptor, uint64_t offset, size_t length) {
    char *bytes = calloc(length + 1, 1);
    insist(pread(descriptor, bytes, length, offset) >= 0, "cannot read");
    return bytes;
}

static void store(int descriptor, uint64_t offset, const void *from, size_t length) {
    insist(pwrite(descriptor, from, length, offset) == (ssize_t)length, "cannot write");
}

static void set_mask(struct object *object, uint64_t offset, size_t length, char value) {
    char *mask = memset(malloc(length), value, length);
    store(object->mask, offset, mask, length);
    free(mask);
}

static void lock(struct object *object) { pthread_mutex_lock(&object->mutex), flock(object->mask, LOCK_EX); }
static void unlock(struct object *object) { flock(object->mask, LOCK_UN), pthread_mutex_unlock(&object->mutex); }

static uint64_t size_on_node(struct object *object) {
    uint64_t seen = length_of(object->seen), held = length_of(object->mask);
    return seen > held ? seen : held;
}

static int64_t get_size(void *file) {
    struct object *object = file;
    if (object->held < 0) return length_of(object->stored);
    lock(object);
    int64_t size = size_on_node(object);
    return unlock(object), size;
}

static int64_t get(struct object *object, uint64_t offset, char *into, size_t length) {
    if (object->held < 0) return pread(object->stored, into, length, offset);
    lock(object);
    uint64_t size = size_on_node(object);
    length = offset >= size ? 0 : length < size - offset ? length : size - offset;
    char *stored = fetch(object->stored, offset, length), *held = fetch(object->held, offset, length);
    char *mask = fetch(object->mask, offset, length);
    unlock(object);
    for (size_t i = 0; i < length; i++) into[i] = mask[i] ? held[i] : stored[i];
    return free(stored), free(held), free(mask), length;
}

static int64_t put(struct object *object, uint64_t offset, const void *from, size_t length) {
    if (object->held < 0) return store(object->stored, offset, from, length), length;
    lock(object);
    store(object->held, offset, from, length);
    set_mask(object, offset, length, 1);
    return unlock(object), length;
}

static void send_held(struct object *object, uint64_t offset, uint64_t length) {
    if (object->held < 0) return;
    lock(object);
    uint64_t end = length_of(object->mask);
    length = offset >= end ? 0 : length < end - offset ? length : end - offset;
    char *held = fetch(object->held, offset, length), *mask = fetch(object->mask, offset, length);
    for (size_t at = 0, run; at < length; at += run + 1)
        if ((run = strlen(mask + at))) store(object->stored, offset + at, held + at, run);
    set_length(object->seen, size_on_node(object));
    if (length == end) set_length(object->mask, 0);
    else if (length) set_mask(object, offset, length, 0);
    unlock(object);
    free(held), free(mask);
}

static int refresh(void *file, uint64_t offset, uint64_t length) {
    struct object *object = file;
    insist(offset + length <= INT64_MAX, "a refresh reaches too far");
    if (object->held < 0) return dprintf(object->calls, "refresh 0\n"), 0;
    lock(object);
    set_length(object->seen, length_of(object->stored));
    return unlock(object), 0;
}

static int open_object(const char *key, const adio_options *options, adio_facts *facts, void **file) {
    const char *root = hint(&options->hints, "object_root", NULL), *mode = hint(&options->hints, "object_mode", "direct");
    if (!root) return -EINVAL;
    struct object *object = calloc(1, sizeof *object);
    int creation[] = {[ADIO_CREATE_IF_MISSING] = O_CREAT, [ADIO_CREATE_EXCLUSIVE] = O_CREAT | O_EXCL};
    place(object->path, root, key, "");
    if (options->node_rank && has_switch(object, "single")) return free(object), -EACCES;
    object->stored = open(object->path, O_RDWR | O_CLOEXEC | creation[options->create], 0600);
    if (object->stored < 0) return free(object), -errno;
    object->calls = open_in(root, "calls", "", O_APPEND);
    object->held = object->mask = object->seen = -1;
    facts->queue_depth = DEPTH;
    if (!strcmp(mode, "direct") || has_switch(object, "direct")) {
        facts->capabilities = ADIO_COHERENT | ADIO_NO_LATE_ERRORS;
    } else {
        const char *node = getenv("TMPDIR");
        object->held = open_in(node, key, ".held", 0), object->mask = open_in(node, key, ".mask", 0);
        object->seen = open_in(node, key, ".seen", 0);
        facts->capabilities = strcmp(mode, "cache") ? 0 : ADIO_OWN_CACHE;
        refresh(object, 0, 0);
    }
    *file = object;
    return 0;
}

static int64_t read_object(void *file, uint64_t offset, void *into, size_t length) {
    dprintf(((struct object *)file)->calls, "read %zu\n", length);
    return get(file, offset, into, length);
}

static int64_t write_object(void *file, uint64_t offset, const void *from, size_t length) {
    dprintf(((struct object *)file)->calls, "write %zu\n", length);
    return put(file, offset, from, length);
}

static void *carry_out(void *argument) {
    struct transfer *it = argument;
    it->answer = it->direction == ADIO_READ ? get(it->object, it->offset, it->memory, it->length)
                                            : put(it->object, it->offset, it->memory, it->length);
    return NULL;
}

static int64_t submit(void *file, uint32_t direction, uint64_t offset, void *memory, size_t length) {
    struct object *object = file;
    int token = 0;
    insist(!object->queue_callers++, "two threads use the queue");
    while (object->transfers[token].object) insist(++token < DEPTH, "the queue is overrun");
    struct transfer *transfer = &object->transfers[token];
    *transfer = (struct transfer){object, direction, offset, memory, length, 0, 0};
    dprintf(object->calls, "%s %zu\n", direction == ADIO_READ ? "submit-read" : "submit-write", length);
    insist(!pthread_create(&transfer->thread, NULL, carry_out, transfer), "there is no thread");
    object->queue_callers--;
    return token;
}

static int64_t poll_transfer(void *file, size_t token) {
    struct object *object = file;
    struct transfer *transfer = &object->transfers[token];
    insist(!object->queue_callers++, "two threads use the queue");
    bool has_ended = !pthread_tryjoin_np(transfer->thread, NULL);
    if (has_ended) transfer->object = NULL;
    object->queue_callers--;
    return has_ended ? transfer->answer : -EINPROGRESS;
}

static int publish(void *file) {
    dprintf(((struct object *)file)->calls, "publish 0\n");
    return send_held(file, 0, INT64_MAX), 0;
}

static int flush(void *file, uint64_t offset, uint64_t length) {
    while (has_switch(file, "hold")) usleep(1000);
    return has_switch(file, "fail") ? -ENOSPC : (send_held(file, offset, length), 0);
}

static int sync_object(void *file) {
    dprintf(((struct object *)file)->calls, "sync 0\n");
    if (!has_switch(file, "fail")) send_held(file, 0, INT64_MAX);
    return 0;
}

static int resize(void *file, uint64_t size) {
    struct object *object = file;
    send_held(object, 0, INT64_MAX);
    set_length(object->stored, size);
    return object->held < 0 ? 0 : refresh(object, 0, 0);
}

static int close_object(void *file) {
    struct object *object = file;
    if (!has_switch(object, "fail")) send_held(object, 0, INT64_MAX);
    close(object->stored), close(object->calls), close(object->held), close(object->mask), close(object->seen);
    return free(object), 0;
}

static int remove_object(const char *key, const adio_hints *hints) {
    char path[PATH_MAX];
    place(path, hint(hints, "object_root", "/nowhere"), key, "");
    return unlink(path) ? -errno : 0;
}

static bool is_key(const char *name, const adio_hints *hints) { return name && hints && !getenv("NAMES_ARE_PATHS"); }

const adio_plugin *adio_plugin_entry(void) {
    static const adio_plugin table = {
        .version = ADIO_PLUGIN_VERSION, .size = sizeof table,
        .open = open_object, .close = close_object, .read = read_object, .write = write_object,
        .get_size = get_size, .sync = sync_object, .resize = resize, .remove = remove_object,
        .submit = submit, .poll = poll_transfer, .publish = publish, .refresh = refresh, .flush = flush, .is_key = is_key,
    };
    return &table;
}
