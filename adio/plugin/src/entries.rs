//! A [`Driver`] behind the C table. Every entry relies on the rules that [`Table`] states.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;
use std::sync::Arc;

use adio_core::driver::{Create, Driver, Handle, OpenOptions, Place};
use adio_core::hints::{Hints, Scope};
use adio_core::memory::Region;
use adio_core::queue::{Operation, Queue};
use adio_core::{Direction, Error, ErrorKind, Result};

use crate::abi::{self, Table};
use crate::claims::claims_of;
use crate::failure::{answer, explain};

/// Names a driver by a type, since the table's entries carry no state.
pub trait Exported {
    /// The driver.
    fn driver() -> &'static dyn Driver;
}

/// The table for `E`'s driver.
pub const fn table_of<E: Exported>() -> Table {
    Table {
        version: abi::ADIO_PLUGIN_VERSION,
        size: size_of::<Table>() as u32,
        open: Some(open::<E>),
        close: Some(close),
        read: Some(read),
        write: Some(write),
        get_size: Some(get_size),
        sync: Some(sync),
        resize: Some(resize),
        remove: Some(remove::<E>),
        allocate: Some(allocate),
        set_lock: None,
        with_lock: Some(with_lock),
        submit: Some(submit),
        poll: Some(poll),
        park: Some(park),
        explain: Some(explain),
        finish: Some(finish::<E>),
        publish: Some(publish),
        refresh: Some(refresh),
        flush: Some(flush),
        is_key: Some(is_key::<E>),
    }
}

struct OpenFile {
    queue: Option<Arc<dyn Queue>>,
    handle: Arc<dyn Handle>,
}

impl OpenFile {
    fn queue(&self) -> Result<&dyn Queue> {
        self.queue.as_deref().ok_or_else(|| Error::new(ErrorKind::Unsupported, "this file has no queue"))
    }
}

/// # Safety
/// `file` came from `open` and has not been closed.
unsafe fn with_file<T: From<i32>>(file: *mut c_void, body: impl FnOnce(&OpenFile) -> Result<T>) -> T {
    // SAFETY: by the caller's word.
    answer(|| body(unsafe { &*file.cast() }))
}

/// # Safety
/// `path` is a C string that lives for `'a`.
unsafe fn path_of<'a>(path: *const c_char) -> &'a Path {
    // SAFETY: by the caller's word.
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()))
}

/// # Safety
/// `given` points to its count of pairs of C strings.
unsafe fn hints_of(given: &abi::Hints) -> Hints {
    let mut hints = Hints::default();
    for index in 0..given.count {
        // SAFETY: by the caller's word.
        let [key, value] = unsafe {
            let hint = &*given.items.add(index);
            [hint.key, hint.value].map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        // What this plugin's adio does not know is among the others.
        let _ = hints.set(&key, &value, Scope::Open);
    }
    hints
}

fn direction_of(code: u32) -> Direction {
    if code == abi::ADIO_READ { Direction::Read } else { Direction::Write }
}

unsafe extern "C" fn open<E: Exported>(
    path: *const c_char,
    options: *const abi::Options,
    facts: *mut abi::Facts,
    file: *mut *mut c_void,
) -> c_int {
    answer(|| {
        // SAFETY: adio lends all four for the call.
        let (path, options, hints, file) =
            unsafe { (path_of(path), &*options, hints_of(&(*options).hints), &mut *file) };
        let create = match options.create {
            abi::ADIO_CREATE_IF_MISSING => Create::IfMissing,
            abi::ADIO_CREATE_EXCLUSIVE => Create::Exclusive,
            _ => Create::Never,
        };
        let [nodes, node, node_ranks, node_rank] =
            [options.nodes, options.node, options.node_ranks, options.node_rank].map(|number| number as usize);
        let place = Place { nodes, node, node_ranks, node_rank, ..Place::ALONE };
        let options =
            OpenOptions { read: options.read, write: options.write, place, ..OpenOptions::new(create, &hints) };
        let handle = E::driver().open(path, &options)?;
        let queue = handle.queue();
        let claims = claims_of(&*handle, queue.as_deref());
        // SAFETY: adio's struct has the size that it states, which may be less than this one's.
        unsafe {
            let size = facts.cast::<u32>().read();
            let claims = abi::Facts { size, ..claims };
            facts.cast::<u8>().copy_from((&raw const claims).cast(), size_of::<abi::Facts>().min(size as usize));
        }
        *file = Box::into_raw(Box::new(OpenFile { queue, handle })).cast();
        Ok(0)
    })
}

unsafe extern "C" fn close(file: *mut c_void) -> c_int {
    // SAFETY: `open` boxed it, and this is the last call.
    answer(|| unsafe { Box::from_raw(file.cast::<OpenFile>()) }.handle.close().map(|()| 0))
}

unsafe extern "C" fn read(file: *mut c_void, offset: u64, into: *mut c_void, length: usize) -> i64 {
    // SAFETY: the file is open, and adio lends the memory.
    unsafe {
        let into = slice::from_raw_parts_mut(into.cast(), length);
        with_file(file, |file| file.handle.read_at(offset, into).map(|count| count as i64))
    }
}

unsafe extern "C" fn write(file: *mut c_void, offset: u64, from: *const c_void, length: usize) -> i64 {
    // SAFETY: the file is open, and adio lends the memory.
    unsafe {
        let from = slice::from_raw_parts(from.cast(), length);
        with_file(file, |file| file.handle.write_at(offset, from).map(|()| length as i64))
    }
}

unsafe extern "C" fn get_size(file: *mut c_void) -> i64 {
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.size().map(|size| size as i64)) }
}

unsafe extern "C" fn sync(file: *mut c_void) -> c_int {
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.sync().map(|()| 0)) }
}

unsafe extern "C" fn publish(file: *mut c_void) -> c_int {
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.publish().map(|()| 0)) }
}

unsafe extern "C" fn refresh(file: *mut c_void, offset: u64, length: u64) -> c_int {
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.refresh(offset..offset + length).map(|()| 0)) }
}

unsafe extern "C" fn flush(file: *mut c_void, offset: u64, length: u64) -> c_int {
    let flush = |file: &OpenFile| match file.handle.cache() {
        Some(cache) => cache.submit_range(offset..offset + length).wait().map(|_| 0),
        None => Ok(0),
    };
    // SAFETY: the file is open.
    unsafe { with_file(file, flush) }
}

unsafe extern "C" fn is_key<E: Exported>(name: *const c_char, hints: *const abi::Hints) -> bool {
    // SAFETY: adio lends both for the call.
    answer(|| Ok(i32::from(unsafe { E::driver().is_key(path_of(name), &hints_of(&*hints)) }))) == 1
}

unsafe extern "C" fn resize(file: *mut c_void, size: u64) -> c_int {
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.resize(size).map(|()| 0)) }
}

unsafe extern "C" fn allocate(file: *mut c_void, size: u64) -> c_int {
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.allocate(size).map(|()| 0)) }
}

unsafe extern "C" fn remove<E: Exported>(path: *const c_char, hints: *const abi::Hints) -> c_int {
    // SAFETY: adio lends both for the call.
    answer(|| unsafe { E::driver().delete(path_of(path), &hints_of(&*hints)) }.map(|()| 0))
}

unsafe extern "C" fn with_lock(
    file: *mut c_void,
    offset: u64,
    length: u64,
    intent: u32,
    guarded: abi::Guarded,
    context: *mut c_void,
) -> c_int {
    let mut guarded = || {
        // SAFETY: adio lends the function and its context for the call.
        unsafe { guarded(context) };
        Ok(())
    };
    let range = offset..offset + length;
    // SAFETY: the file is open.
    unsafe { with_file(file, |file| file.handle.with_lock(range, direction_of(intent), &mut guarded).map(|()| 0)) }
}

unsafe extern "C" fn submit(file: *mut c_void, direction: u32, offset: u64, memory: *mut c_void, length: usize) -> i64 {
    // SAFETY: the file is open, and adio lends the memory until `poll` has answered.
    unsafe {
        let memory = Region::from_raw(memory.cast(), length);
        let operation = Operation { direction: direction_of(direction), offset, memory };
        with_file(file, |file| {
            Ok(file.queue()?.submit(operation)?.map_or((-libc::EAGAIN).into(), |token| token as i64))
        })
    }
}

unsafe extern "C" fn poll(file: *mut c_void, token: usize) -> i64 {
    let poll = |file: &OpenFile| match file.queue()?.poll(token) {
        Some(outcome) => outcome.map(|count| count as i64),
        None => Ok((-libc::EINPROGRESS).into()),
    };
    // SAFETY: the file is open.
    unsafe { with_file(file, poll) }
}

unsafe extern "C" fn park(file: *mut c_void, tokens: *const usize, count: usize) {
    // SAFETY: the file is open, and adio lends the tokens.
    unsafe {
        let tokens = slice::from_raw_parts(tokens, count);
        with_file(file, |file| file.queue().map(|queue| queue.park(tokens)).map(|()| 0));
    }
}

extern "C" fn finish<E: Exported>() -> c_int {
    answer(|| E::driver().finish().map(|()| 0))
}
