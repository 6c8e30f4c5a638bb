//! The table of open files.
//!
//! A handle is a serial number, the same in C and Fortran. It is never an address, so a stale or wild one is refused
//! and not followed.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::{mem, ptr};

use adio_core::{Error, ErrorKind, Result, log};
use adio_engine::File;
use adio_engine::ffi::{self, MPI_File};
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::errors::{self, Handler};
use crate::host;

const NULL_NUMBER: c_int = 0;
const INVALID_NUMBER: c_int = -1;

struct FileTable {
    open: FxHashMap<c_int, Arc<FileEntry>>,
    last_number: c_int,
}

static TABLE: RwLock<FileTable> =
    RwLock::new(FileTable { open: FxHashMap::with_hasher(FxBuildHasher), last_number: 0 });

static HIGHEST_NUMBER: AtomicI32 = AtomicI32::new(0);

/// The handler of `MPI_FILE_NULL`. It hears errors that have no file, and new files inherit it.
pub static DEFAULT_HANDLER: Mutex<Handler> = Mutex::new(Handler::Return);

/// What a handle stands for.
pub struct FileEntry {
    number: c_int,
    pub file: Arc<File>,
    pub handler: Mutex<Handler>,
}

impl FileEntry {
    /// Passes `error` to the file's handler, and returns its code.
    #[cold]
    pub fn raise(&self, call: &'static str, error: Error) -> c_int {
        let code = errors::code_of(call, &error.at(self.file.name()));
        let handler = *self.handler.lock();
        handler.invoke(handle_of(self.number), self.number, call, code)
    }
}

/// Passes `error` to the handler of `MPI_FILE_NULL`, and returns its code.
#[cold]
pub fn raise_without_file(call: &'static str, error: &Error) -> c_int {
    let code = errors::code_of(call, error);
    let handler = *DEFAULT_HANDLER.lock();
    handler.invoke(ffi::FILE_NULL, NULL_NUMBER, call, code)
}

/// Gives `file` a handle.
pub fn insert(file: Arc<File>) -> MPI_File {
    let handler = Mutex::new(*DEFAULT_HANDLER.lock());
    let mut table = TABLE.write();
    let number = loop {
        table.last_number = table.last_number % c_int::MAX + 1;
        if !table.open.contains_key(&table.last_number) {
            break table.last_number;
        }
    };
    HIGHEST_NUMBER.fetch_max(number, SeqCst);
    table.open.insert(number, Arc::new(FileEntry { number, file, handler }));
    handle_of(number)
}

/// Makes the handle of `entry` invalid.
pub fn remove(entry: &FileEntry) {
    TABLE.write().open.remove(&entry.number);
}

/// The file behind `handle`.
pub fn find(handle: MPI_File) -> Result<Arc<FileEntry>> {
    let number = number_of(handle);
    TABLE.read().open.get(&number).cloned().ok_or_else(|| {
        let cause = if number == NULL_NUMBER { "is MPI_FILE_NULL" } else { "is not that of an open file" };
        Error::new(ErrorKind::Handle, format_args!("the file handle {cause}"))
    })
}

/// Whether `handle` is none of adio's, in a process where the host opens files too. The host calls its own functions by
/// their public names, so those calls may end up here.
#[inline]
pub fn is_the_hosts(handle: MPI_File) -> bool {
    !(NULL_NUMBER..=HIGHEST_NUMBER.load(SeqCst)).contains(&number_of(handle)) && host_may_have_files()
}

#[cold]
fn host_may_have_files() -> bool {
    let profiler = host::standard_profiler("MPI_File_open");
    if let Some(profiler) = &profiler {
        log::warn_once(
            profiler,
            "this profiler seems to call the host's MPI-IO past adio; preload it in front of adio",
        );
    }
    profiler.is_some() || host::is_private()
}

/// A handle as Fortran has it.
pub fn number_of(handle: MPI_File) -> c_int {
    // SAFETY: on every host the handle is a pointer, bare or wrapped.
    let pointer: *mut u8 = unsafe { mem::transmute(handle) };
    if handle == ffi::FILE_NULL { NULL_NUMBER } else { pointer.addr().try_into().unwrap_or(INVALID_NUMBER) }
}

/// A handle as C has it.
pub fn handle_of(number: c_int) -> MPI_File {
    let pointer = ptr::without_provenance_mut::<u8>(number as usize);
    // SAFETY: on every host the handle is a pointer, bare or wrapped, and none follows it.
    if number == NULL_NUMBER { ffi::FILE_NULL } else { unsafe { mem::transmute::<*mut u8, MPI_File>(pointer) } }
}
