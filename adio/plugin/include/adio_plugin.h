// The interface of an adio plugin: a shared library named libadio_plugin_NAME.so that defines adio_plugin_entry.
// Generated from adio/plugin/src/abi.rs by `UPDATE_HEADER=1 cargo test -p adio-plugin`.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

// The version of this interface. It rises only when a plugin built for it could not work with an older adio.
#define ADIO_PLUGIN_VERSION 1

// In `adio_options.create`: the file must exist.
#define ADIO_CREATE_NEVER 0

// A missing file is created; an existing one keeps its content.
#define ADIO_CREATE_IF_MISSING 1

// The file must not exist.
#define ADIO_CREATE_EXCLUSIVE 2

// In `adio_facts.locks`: there are no locks.
#define ADIO_LOCKS_NONE 0

// Locks exclude the processes of one node.
#define ADIO_LOCKS_NODE 1

// Locks exclude every process that can see the file.
#define ADIO_LOCKS_GLOBAL 2

// For `set_lock`: give the bytes back.
#define ADIO_UNLOCK 0

// A transfer from the file, or a lock that readers share.
#define ADIO_READ 1

// A transfer to the file, or a lock that excludes everyone.
#define ADIO_WRITE 2

// In `adio_facts.capabilities`: a write that has returned shows on every node, without `publish` and `refresh`.
#define ADIO_COHERENT 1

// A call costs no more than copying a few pages, so adio neither gathers small ones nor reads ahead.
#define ADIO_CHEAP_CALLS 2

// A write that has returned cannot fail any more, so adio's cache need not sync what it flushes.
#define ADIO_NO_LATE_ERRORS 4

// Calls from several threads would only wait for each other.
#define ADIO_SERIAL_CALLS 8

// One `sync` serves the writes of all the node's processes.
#define ADIO_SYNC_COVERS_NODE 16

// The file lies on this machine's own storage: on another, the same name is another file.
#define ADIO_NODE_LOCAL 32

// Writes stay in a cache of the plugin's until `flush`. The node's processes all see them there, in reads and in the
// size. adio's own cache stays off.
#define ADIO_OWN_CACHE 64

// One of adio's hints, as `MPI_File_get_info` shows it, or any other that was given for the file.
typedef struct adio_hint {
    // The name, in lower case.
    const char *key;
    // The value. The sizes of adio's own hints are in bytes.
    const char *value;
} adio_hint;

// Every hint that has a value.
typedef struct adio_hints {
    // The first of them.
    const struct adio_hint *items;
    // How many there are.
    size_t count;
} adio_hints;

// How to open a file. Fields are only ever added at the end.
typedef struct adio_options {
    // The size of this struct, as adio knows it.
    uint32_t size;
    // One of `ADIO_CREATE_*`.
    uint32_t create;
    // The permissions of a new file, before the umask.
    uint32_t permissions;
    // Whether the file will be read.
    bool read;
    // Whether the file will be written.
    bool write;
    // The number of nodes that open the file together.
    uint32_t nodes;
    // This process's node, from 0.
    uint32_t node;
    // The number of processes on this node that open the file.
    uint32_t node_ranks;
    // This process's number among them. The first process of node 0 opens before all others.
    uint32_t node_rank;
    // The same on every process.
    struct adio_hints hints;
} adio_options;

// What is true of an open file. It arrives with all but `size` zeroed, which claims nothing. Fields are only ever
// added at the end.
typedef struct adio_facts {
    // The size of this struct, as adio knows it. Write nothing beyond it.
    uint32_t size;
    // One of `ADIO_LOCKS_*`. Any but `ADIO_LOCKS_NONE` needs `set_lock` or `with_lock`.
    uint32_t locks;
    // The bytes in a stripe. Collective I/O then divides the file on stripe boundaries.
    uint64_t stripe_size;
    // The targets that stripes are dealt to. Set both or neither.
    uint32_t stripe_count;
    // How many operations `submit` may have in flight. With 0, worker threads call `read` and `write` instead.
    uint32_t queue_depth;
    // Any of `ADIO_COHERENT` to `ADIO_OWN_CACHE`, or-ed. An older adio's `size` ends before this field.
    uint64_t capabilities;
    // The size of call that the store prefers. From 256 KiB on, collective I/O divides the file on its multiples.
    uint64_t block_size;
} adio_facts;

// The work that `with_lock` guards. It keeps its own errors.
typedef void (*adio_guarded)(void *context);

// A plugin's entries. Those from `open` to `sync` are required, and the others may be NULL. Entries are only ever
// added at the end.
//
// Errors: an entry fails by returning a negated errno, such as `-ENOSPC`, which adio turns into an MPI error class.
// An entry that returns `int` succeeds with 0. No entry may unwind, `longjmp` or call MPI.
// After `-EINTR` from `read`, `write` or `submit`, adio calls again; from any other entry it is a failure.
//
// Threads: any entry may be called from any thread, and several at once for one file, with two exceptions. `close`
// comes once, after every other call for its file has returned and every operation has been polled to its end. One
// thread at a time calls `submit`, `poll` and `park` for a file.
//
// Ownership: what adio passes in is lent for the call, except that the memory of `submit` is lent until `poll` has
// answered. `file` is the plugin's own. A plugin is never unloaded.
//
// Ranges: no length is 0 but that of `refresh`, and no offset plus length exceeds `INT64_MAX`.
typedef struct adio_plugin {
    // `ADIO_PLUGIN_VERSION`.
    uint32_t version;
    // `sizeof(adio_plugin)`.
    uint32_t size;
    // Opens `path`, which has no prefix, for this process. Sets `*file` to anything, and fills in `facts`.
    int (*open)(const char *path, const struct adio_options *options, struct adio_facts *facts, void **file);
    // Frees `file`, even if it fails, and reports any write that failed late.
    int (*close)(void *file);
    // Returns the bytes read: any number up to `length`, but 0 only at the end of the file. Holes read as zeros.
    int64_t (*read)(void *file, uint64_t offset, void *into, size_t length);
    // Returns the bytes written, from 1 to `length`; adio sends the rest again. It must change no other byte.
    int64_t (*write)(void *file, uint64_t offset, const void *from, size_t length);
    // Returns the file's length.
    int64_t (*get_size)(void *file);
    // Makes this process's writes durable, and lets it see those that others have synced.
    int (*sync)(void *file);
    // Cuts the file, or extends it with zeros. Without it, `MPI_File_set_size` is unsupported.
    int (*resize)(void *file, uint64_t size);
    // Removes `path`. Without it, `MPI_File_delete` is unsupported.
    int (*remove)(const char *path, const struct adio_hints *hints);
    // Reserves storage for the first `size` bytes, and never shrinks the file. Without it, `resize` grows the file.
    int (*allocate)(void *file, uint64_t size);
    // Waits until `file` holds the range for `ADIO_READ` or `ADIO_WRITE`, in place of what it held there, or gives
    // it back for `ADIO_UNLOCK`: the rules of `F_OFD_SETLKW`. adio keeps the threads of one `file` apart itself.
    int (*set_lock)(void *file, uint64_t offset, uint64_t length, uint32_t intent);
    // In place of `set_lock`, for a store whose locks belong to threads: calls `guarded(context)` once, on this
    // thread, with the range locked against other threads too. A thread may lock again what it holds.
    int (*with_lock)(void *file, uint64_t offset, uint64_t length, uint32_t intent, adio_guarded guarded, void *context);
    // Starts an `ADIO_READ` or `ADIO_WRITE` and returns a token from 0 up, or `-EAGAIN` if there is no room now.
    // It gets the nonblocking calls, and every other transfer of 16 KiB or more that is not inside `with_lock`.
    int64_t (*submit)(void *file, uint32_t direction, uint64_t offset, void *memory, size_t length);
    // Returns `-EINPROGRESS`, or what `read` or `write` would have, which frees the token. It never blocks.
    int64_t (*poll)(void *file, size_t token);
    // Pauses until one of the operations may have ended, for a millisecond at most. Without it, adio naps.
    void (*park)(void *file, const size_t *tokens, size_t count);
    // Returns words for the failure that this thread was just given, or NULL. adio copies them at once.
    const char *(*explain)(void);
    // Waits for work that outlived its file. Called in `MPI_Finalize`.
    int (*finish)(void);
    // Makes this process's writes reach the server, where other nodes find them. They need not be durable. Without it,
    // adio calls `sync`.
    int (*publish)(void *file);
    // Drops what this process and its node remember of the size, and of the bytes in the range. The length may be 0, for
    // the size and this process's own copies. Without it, reads must never be out of date.
    int (*refresh)(void *file, uint64_t offset, uint64_t length);
    // For `ADIO_OWN_CACHE`: returns when other nodes find what this node's processes have written to the range so far.
    // What it fails to store stays cached for the next call. It may take long: no request's poll calls it.
    int (*flush)(void *file, uint64_t offset, uint64_t length);
    // Whether `name` is a key of the store's own, as an object's is. It then means the same in every working folder, and
    // has nothing to do with a file of that name. Without it, names are paths.
    bool (*is_key)(const char *name, const struct adio_hints *hints);
} adio_plugin;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The one symbol that a plugin exports. It returns a table that lives for ever, or NULL if the plugin cannot run.
extern const struct adio_plugin *adio_plugin_entry(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#pragma GCC visibility pop
