//! What crosses between adio and a plugin. The comments here are those of the C header.

use std::ffi::{c_char, c_int, c_void};

/// The version of this interface. It rises only when a plugin built for it could not work with an older adio.
pub const ADIO_PLUGIN_VERSION: u32 = 1;

/// In `adio_options.create`: the file must exist.
pub const ADIO_CREATE_NEVER: u32 = 0;
/// A missing file is created; an existing one keeps its content.
pub const ADIO_CREATE_IF_MISSING: u32 = 1;
/// The file must not exist.
pub const ADIO_CREATE_EXCLUSIVE: u32 = 2;

/// In `adio_facts.locks`: there are no locks.
pub const ADIO_LOCKS_NONE: u32 = 0;
/// Locks exclude the processes of one node.
pub const ADIO_LOCKS_NODE: u32 = 1;
/// Locks exclude every process that can see the file.
pub const ADIO_LOCKS_GLOBAL: u32 = 2;

/// For `set_lock`: give the bytes back.
pub const ADIO_UNLOCK: u32 = 0;
/// A transfer from the file, or a lock that readers share.
pub const ADIO_READ: u32 = 1;
/// A transfer to the file, or a lock that excludes everyone.
pub const ADIO_WRITE: u32 = 2;

/// In `adio_facts.capabilities`: a write that has returned shows on every node, without `publish` and `refresh`.
pub const ADIO_COHERENT: u64 = 1;
/// A call costs no more than copying a few pages, so adio neither gathers small ones nor reads ahead.
pub const ADIO_CHEAP_CALLS: u64 = 2;
/// A write that has returned cannot fail any more, so adio's cache need not sync what it flushes.
pub const ADIO_NO_LATE_ERRORS: u64 = 4;
/// Calls from several threads would only wait for each other.
pub const ADIO_SERIAL_CALLS: u64 = 8;
/// One `sync` serves the writes of all the node's processes.
pub const ADIO_SYNC_COVERS_NODE: u64 = 16;
/// The file lies on this machine's own storage: on another, the same name is another file.
pub const ADIO_NODE_LOCAL: u64 = 32;
/// Writes stay in a cache of the plugin's until `flush`. The node's processes all see them there, in reads and in the
/// size. adio's own cache stays off.
pub const ADIO_OWN_CACHE: u64 = 64;

/// One of adio's hints, as `MPI_File_get_info` shows it, or any other that was given for the file.
#[repr(C)]
pub struct Hint {
    /// The name, in lower case.
    pub key: *const c_char,
    /// The value. The sizes of adio's own hints are in bytes.
    pub value: *const c_char,
}

/// Every hint that has a value.
#[repr(C)]
pub struct Hints {
    /// The first of them.
    pub items: *const Hint,
    /// How many there are.
    pub count: usize,
}

/// How to open a file. Fields are only ever added at the end.
#[repr(C)]
pub struct Options {
    /// The size of this struct, as adio knows it.
    pub size: u32,
    /// One of `ADIO_CREATE_*`.
    pub create: u32,
    /// The permissions of a new file, before the umask.
    pub permissions: u32,
    /// Whether the file will be read.
    pub read: bool,
    /// Whether the file will be written.
    pub write: bool,
    /// The number of nodes that open the file together.
    pub nodes: u32,
    /// This process's node, from 0.
    pub node: u32,
    /// The number of processes on this node that open the file.
    pub node_ranks: u32,
    /// This process's number among them. The first process of node 0 opens before all others.
    pub node_rank: u32,
    /// The same on every process.
    pub hints: Hints,
}

/// What is true of an open file. It arrives with all but `size` zeroed, which claims nothing. Fields are only ever
/// added at the end.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Facts {
    /// The size of this struct, as adio knows it. Write nothing beyond it.
    pub size: u32,
    /// One of `ADIO_LOCKS_*`. Any but `ADIO_LOCKS_NONE` needs `set_lock` or `with_lock`.
    pub locks: u32,
    /// The bytes in a stripe. Collective I/O then divides the file on stripe boundaries.
    pub stripe_size: u64,
    /// The targets that stripes are dealt to. Set both or neither.
    pub stripe_count: u32,
    /// How many operations `submit` may have in flight. With 0, worker threads call `read` and `write` instead.
    pub queue_depth: u32,
    /// Any of `ADIO_COHERENT` to `ADIO_OWN_CACHE`, or-ed. An older adio's `size` ends before this field.
    pub capabilities: u64,
    /// The size of call that the store prefers. From 256 KiB on, collective I/O divides the file on its multiples.
    pub block_size: u64,
}

/// The work that `with_lock` guards. It keeps its own errors.
pub type Guarded = unsafe extern "C" fn(context: *mut c_void);

/// A plugin's entries. Those from `open` to `sync` are required, and the others may be NULL. Entries are only ever
/// added at the end.
///
/// Errors: an entry fails by returning a negated errno, such as `-ENOSPC`, which adio turns into an MPI error class.
/// An entry that returns `int` succeeds with 0. No entry may unwind, `longjmp` or call MPI.
/// After `-EINTR` from `read`, `write` or `submit`, adio calls again; from any other entry it is a failure.
///
/// Threads: any entry may be called from any thread, and several at once for one file, with two exceptions. `close`
/// comes once, after every other call for its file has returned and every operation has been polled to its end. One
/// thread at a time calls `submit`, `poll` and `park` for a file.
///
/// Ownership: what adio passes in is lent for the call, except that the memory of `submit` is lent until `poll` has
/// answered. `file` is the plugin's own. A plugin is never unloaded.
///
/// Ranges: no length is 0 but that of `refresh`, and no offset plus length exceeds `INT64_MAX`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Table {
    /// `ADIO_PLUGIN_VERSION`.
    pub version: u32,
    /// `sizeof(adio_plugin)`.
    pub size: u32,
    /// Opens `path`, which has no prefix, for this process. Sets `*file` to anything, and fills in `facts`.
    pub open: Option<
        unsafe extern "C" fn(
            path: *const c_char,
            options: *const Options,
            facts: *mut Facts,
            file: *mut *mut c_void,
        ) -> c_int,
    >,
    /// Frees `file`, even if it fails, and reports any write that failed late.
    pub close: Option<unsafe extern "C" fn(file: *mut c_void) -> c_int>,
    /// Returns the bytes read: any number up to `length`, but 0 only at the end of the file. Holes read as zeros.
    pub read: Option<unsafe extern "C" fn(file: *mut c_void, offset: u64, into: *mut c_void, length: usize) -> i64>,
    /// Returns the bytes written, from 1 to `length`; adio sends the rest again. It must change no other byte.
    pub write: Option<unsafe extern "C" fn(file: *mut c_void, offset: u64, from: *const c_void, length: usize) -> i64>,
    /// Returns the file's length.
    pub get_size: Option<unsafe extern "C" fn(file: *mut c_void) -> i64>,
    /// Makes this process's writes durable, and lets it see those that others have synced.
    pub sync: Option<unsafe extern "C" fn(file: *mut c_void) -> c_int>,
    /// Cuts the file, or extends it with zeros. Without it, `MPI_File_set_size` is unsupported.
    pub resize: Option<unsafe extern "C" fn(file: *mut c_void, size: u64) -> c_int>,
    /// Removes `path`. Without it, `MPI_File_delete` is unsupported.
    pub remove: Option<unsafe extern "C" fn(path: *const c_char, hints: *const Hints) -> c_int>,
    /// Reserves storage for the first `size` bytes, and never shrinks the file. Without it, `resize` grows the file.
    pub allocate: Option<unsafe extern "C" fn(file: *mut c_void, size: u64) -> c_int>,
    /// Waits until `file` holds the range for `ADIO_READ` or `ADIO_WRITE`, in place of what it held there, or gives
    /// it back for `ADIO_UNLOCK`: the rules of `F_OFD_SETLKW`. adio keeps the threads of one `file` apart itself.
    pub set_lock: Option<unsafe extern "C" fn(file: *mut c_void, offset: u64, length: u64, intent: u32) -> c_int>,
    /// In place of `set_lock`, for a store whose locks belong to threads: calls `guarded(context)` once, on this
    /// thread, with the range locked against other threads too. A thread may lock again what it holds.
    pub with_lock: Option<
        unsafe extern "C" fn(
            file: *mut c_void,
            offset: u64,
            length: u64,
            intent: u32,
            guarded: Guarded,
            context: *mut c_void,
        ) -> c_int,
    >,
    /// Starts an `ADIO_READ` or `ADIO_WRITE` and returns a token from 0 up, or `-EAGAIN` if there is no room now.
    /// It gets the nonblocking calls, and every other transfer of 16 KiB or more that is not inside `with_lock`.
    pub submit: Option<
        unsafe extern "C" fn(file: *mut c_void, direction: u32, offset: u64, memory: *mut c_void, length: usize) -> i64,
    >,
    /// Returns `-EINPROGRESS`, or what `read` or `write` would have, which frees the token. It never blocks.
    pub poll: Option<unsafe extern "C" fn(file: *mut c_void, token: usize) -> i64>,
    /// Pauses until one of the operations may have ended, for a millisecond at most. Without it, adio naps.
    pub park: Option<unsafe extern "C" fn(file: *mut c_void, tokens: *const usize, count: usize)>,
    /// Returns words for the failure that this thread was just given, or NULL. adio copies them at once.
    pub explain: Option<unsafe extern "C" fn() -> *const c_char>,
    /// Waits for work that outlived its file. Called in `MPI_Finalize`.
    pub finish: Option<unsafe extern "C" fn() -> c_int>,
    /// Makes this process's writes reach the server, where other nodes find them. They need not be durable. Without it,
    /// adio calls `sync`.
    pub publish: Option<unsafe extern "C" fn(file: *mut c_void) -> c_int>,
    /// Drops what this process and its node remember of the size, and of the bytes in the range. The length may be 0, for
    /// the size and this process's own copies. Without it, reads must never be out of date.
    pub refresh: Option<unsafe extern "C" fn(file: *mut c_void, offset: u64, length: u64) -> c_int>,
    /// For `ADIO_OWN_CACHE`: returns when other nodes find what this node's processes have written to the range so far.
    /// What it fails to store stays cached for the next call. It may take long: no request's poll calls it.
    pub flush: Option<unsafe extern "C" fn(file: *mut c_void, offset: u64, length: u64) -> c_int>,
    /// Whether `name` is a key of the store's own, as an object's is. It then means the same in every working folder, and
    /// has nothing to do with a file of that name. Without it, names are paths.
    pub is_key: Option<unsafe extern "C" fn(name: *const c_char, hints: *const Hints) -> bool>,
}

unsafe extern "C" {
    /// The one symbol that a plugin exports. It returns a table that lives for ever, or NULL if the plugin cannot run.
    pub fn adio_plugin_entry() -> *const Table;
}
