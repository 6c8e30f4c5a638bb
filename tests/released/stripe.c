// An adio plugin that deals a file out, stripe by stripe, to member files in several folders.
//
//     cc -O2 -shared -fPIC -I PREFIX/include stripe.c -o libadio_plugin_stripe.so
//
// The file's own name holds a manifest: a first line with the stripe size, then one member's path a line. A new file
// gets striping_factor members of striping_unit bytes a stripe, dealt to the folders of ADIO_STRIPE_FOLDERS.
#define _GNU_SOURCE
#include <adio_plugin.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_MEMBERS = 64, DEFAULT_UNIT = 1 << 20 };
#define HEADING "adio-stripe %" PRIu64 "\n"

struct striped {
    FILE *manifest;
    uint64_t unit;
    unsigned count;
    int members[MAX_MEMBERS];
};

static _Thread_local char last_words[PATH_MAX + 128];

// Every failure passes through here, so that explain never repeats an older one.
static int fail(int error, const char *action, const char *subject) {
    snprintf(last_words, sizeof last_words, "cannot %s %s: %s", action, subject, strerror(error));
    return -error;
}

static const char *stripe_explain(void) { return last_words; }

static uint64_t hint(const adio_hints *hints, const char *key, uint64_t otherwise) {
    for (size_t i = 0; i < hints->count; i++)
        if (strcmp(hints->items[i].key, key) == 0) return strtoull(hints->items[i].value, NULL, 10);
    return otherwise;
}

// Makes empty members, and only then the manifest that names them.
static int create_members(int manifest, const char *path, ino_t inode, const adio_options *options) {
    const char *listed = getenv("ADIO_STRIPE_FOLDERS");
    char *list = strdupa(listed ? listed : ""), *folders[MAX_MEMBERS], *text = NULL;
    unsigned folder_count = 0;
    for (char *folder; folder_count < MAX_MEMBERS && (folder = strsep(&list, ":"));)
        if (*folder) folders[folder_count++] = folder;
    if (folder_count == 0) folders[folder_count++] = dirname(strdupa(path));

    uint64_t wanted = hint(&options->hints, "striping_factor", folder_count > 1 ? folder_count : 4);
    const char *name = basename(strdupa(path));
    size_t length = 0;
    FILE *lines = open_memstream(&text, &length);
    if (!lines) return fail(errno, "describe", path);
    fprintf(lines, HEADING, hint(&options->hints, "striping_unit", DEFAULT_UNIT));
    int status = 0;
    unsigned made = 0;
    char *members[MAX_MEMBERS];
    while (status == 0 && made < wanted && made < MAX_MEMBERS) {
        char folder[PATH_MAX], *member;
        const char *given = folders[made % folder_count];
        if (!realpath(given, folder) || asprintf(&member, "%s/%s.%ju.%u", folder, name, (uintmax_t)inode, made) < 0) {
            status = fail(errno, "use the folder", given);
            break;
        }
        members[made++] = member;
        int fd = strchr(member, '\n') ? (errno = EINVAL, -1) : creat(member, options->permissions);
        if (fd < 0 || close(fd) != 0) status = fail(errno, "create", member);
        fprintf(lines, "%s\n", member);
    }
    if (fclose(lines) != 0 && status == 0) status = fail(errno, "describe", path);
    errno = ENOSPC;  // What a short write means.
    if (status == 0 && (pwrite(manifest, text, length, 0) != (ssize_t)length || fsync(manifest) != 0))
        status = fail(errno, "write", "the manifest");
    for (unsigned i = 0; i < made; i++) {
        if (status != 0) unlink(members[i]);
        free(members[i]);
    }
    free(text);
    return status;
}

// An empty manifest is a new file. The lock lets only one of several creators see it so.
static int create_if_new(int manifest, const char *path, const adio_options *options) {
    struct stat facts;
    if (flock(manifest, LOCK_EX) != 0 || fstat(manifest, &facts) != 0) return fail(errno, "lock", "the manifest");
    int status = facts.st_size == 0 ? create_members(manifest, path, facts.st_ino, options) : 0;
    if (status != 0) unlink(path);
    flock(manifest, LOCK_UN);
    return status;
}

static int read_heading(FILE *manifest, uint64_t *unit) {
    bool is_ours = fscanf(manifest, HEADING, unit) == 1 && *unit > 0 && *unit <= UINT32_MAX;
    return is_ours ? 0 : fail(EINVAL, "use", "a file that this plugin did not create");
}

static bool next_member(FILE *manifest, char member[PATH_MAX]) {
    if (!fgets(member, PATH_MAX, manifest)) return false;
    member[strcspn(member, "\n")] = '\0';
    return true;
}

static int open_members(struct striped *file, int access) {
    int status = read_heading(file->manifest, &file->unit);
    for (char member[PATH_MAX]; status == 0 && next_member(file->manifest, member);) {
        if (file->count == MAX_MEMBERS) return fail(EINVAL, "use", "so many members");
        int fd = open(member, access | O_CLOEXEC);
        if (fd < 0) return fail(errno, "open", member);
        file->members[file->count++] = fd;
    }
    return status == 0 && file->count == 0 ? fail(EINVAL, "use", "a manifest without members") : status;
}

static int stripe_close(void *opened) {
    struct striped *file = opened;
    int status = 0;
    for (unsigned i = 0; i < file->count; i++)
        if (close(file->members[i]) != 0) status = fail(errno, "close", "a member");
    fclose(file->manifest);
    free(file);
    return status;
}

static int stripe_open(const char *path, const adio_options *options, adio_facts *facts, void **opened) {
    int access = options->write ? O_RDWR : O_RDONLY;
    int creation = options->create == ADIO_CREATE_NEVER       ? 0
                   : options->create == ADIO_CREATE_EXCLUSIVE ? O_CREAT | O_EXCL
                                                              : O_CREAT;
    int manifest = open(path, access | creation | O_CLOEXEC, options->permissions);
    if (manifest < 0) return fail(errno, "open", "the manifest");
    struct striped *file = calloc(1, sizeof *file);
    if (!file || !(file->manifest = fdopen(manifest, "r"))) {
        free(file);
        close(manifest);
        return fail(ENOMEM, "open", "the manifest");
    }
    int status = creation ? create_if_new(manifest, path, options) : 0;
    if (status == 0) status = open_members(file, access);
    if (status != 0) {
        stripe_close(file);
        return status;
    }
    facts->stripe_size = file->unit;
    facts->stripe_count = file->count;
    facts->locks = ADIO_LOCKS_NODE;
    *opened = file;
    return 0;
}

// The part of a transfer that lies in its first stripe. adio comes back for the rest.
struct piece {
    int member;
    off_t offset;
    size_t length;
};

static struct piece first_piece(const struct striped *file, uint64_t offset, size_t length) {
    uint64_t stripe = offset / file->unit, inside = offset % file->unit, room = file->unit - inside;
    return (struct piece){file->members[stripe % file->count], (off_t)(stripe / file->count * file->unit + inside),
                          length < room ? length : room};
}

static int64_t stripe_get_size(void *opened) {
    const struct striped *file = opened;
    uint64_t size = 0;
    for (unsigned i = 0; i < file->count; i++) {
        struct stat facts;
        if (fstat(file->members[i], &facts) != 0) return fail(errno, "measure", "a member");
        if (facts.st_size == 0) continue;
        uint64_t last = (uint64_t)facts.st_size - 1;
        uint64_t end = (last / file->unit * file->count + i) * file->unit + last % file->unit + 1;
        if (end > size) size = end;
    }
    return (int64_t)size;
}

static int64_t stripe_read(void *file, uint64_t offset, void *into, size_t length) {
    struct piece piece = first_piece(file, offset, length);
    ssize_t count = pread(piece.member, into, piece.length, piece.offset);
    if (count != 0) return count > 0 ? count : fail(errno, "read", "a member");
    // This member ends here. If another reaches further, the piece is a hole.
    int64_t size = stripe_get_size(file);
    if (size <= (int64_t)offset) return size < 0 ? size : 0;
    size_t hole = (uint64_t)size - offset < piece.length ? (uint64_t)size - offset : piece.length;
    memset(into, 0, hole);
    return (int64_t)hole;
}

static int64_t stripe_write(void *file, uint64_t offset, const void *from, size_t length) {
    struct piece piece = first_piece(file, offset, length);
    ssize_t count = pwrite(piece.member, from, piece.length, piece.offset);
    return count >= 0 ? count : fail(errno, "write", "a member");
}

static int stripe_sync(void *opened) {
    const struct striped *file = opened;
    for (unsigned i = 0; i < file->count; i++)
        if (fdatasync(file->members[i]) != 0) return fail(errno, "sync", "a member");
    return 0;
}

static int stripe_resize(void *opened, uint64_t size) {
    const struct striped *file = opened;
    uint64_t row = file->unit * file->count, rest = size % row;
    for (unsigned i = 0; i < file->count; i++) {
        uint64_t tail = rest < file->unit ? rest : file->unit;
        if (ftruncate(file->members[i], (off_t)(size / row * file->unit + tail)) != 0)
            return fail(errno, "resize", "a member");
        rest -= tail;
    }
    return 0;
}

static int stripe_remove(const char *path, const adio_hints *hints) {
    (void)hints;
    FILE *manifest = fopen(path, "re");
    if (!manifest) return fail(errno, "open", "the manifest");
    uint64_t unit;
    // A creation that was cut short leaves an empty manifest.
    int status = ungetc(getc(manifest), manifest) == EOF ? 0 : read_heading(manifest, &unit);
    for (char member[PATH_MAX]; status == 0 && next_member(manifest, member);)
        if (unlink(member) != 0 && errno != ENOENT) status = fail(errno, "remove", member);
    fclose(manifest);
    return status == 0 && unlink(path) != 0 ? fail(errno, "remove", "the manifest") : status;
}

// A lock may reach past the end of a file, so the manifest can stand in for all members.
static int stripe_set_lock(void *opened, uint64_t offset, uint64_t length, uint32_t intent) {
    const struct striped *file = opened;
    struct flock lock = {.l_type = intent == ADIO_UNLOCK ? F_UNLCK : intent == ADIO_READ ? F_RDLCK : F_WRLCK,
                         .l_whence = SEEK_SET,
                         .l_start = (off_t)offset,
                         .l_len = (off_t)length};
    while (fcntl(fileno(file->manifest), F_OFD_SETLKW, &lock) != 0)
        if (errno != EINTR) return fail(errno, "lock", "the manifest");
    return 0;
}

const adio_plugin *adio_plugin_entry(void) {
    static const adio_plugin table = {
        .version = ADIO_PLUGIN_VERSION,
        .size = sizeof table,
        .open = stripe_open,
        .close = stripe_close,
        .read = stripe_read,
        .write = stripe_write,
        .get_size = stripe_get_size,
        .sync = stripe_sync,
        .resize = stripe_resize,
        .remove = stripe_remove,
        .set_lock = stripe_set_lock,
        .explain = stripe_explain,
    };
    return &table;
}
