//! Rust drivers behind the C table, and tables that no plugin should have.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use adio_core::driver::{Create, Driver, Handle, OpenOptions};
use adio_core::queue::Pump;
use adio_core::{Direction, ErrorKind, Result};
use adio_drivers::plugin::Plugin;
use adio_drivers::posix::Ufs;
use adio_drivers::testing::{Call, Fault, Intercepted};
use adio_plugin::abi::{self, Table};

use crate::{assert_passes, hints};

fn load(table: &Table) -> Result<Plugin> {
    // SAFETY: no table of these tests claims more bytes than it has, and no entry misuses memory.
    unsafe { Plugin::from_table("probe", table) }
}

fn open(table: &Table) -> Result<Arc<dyn Handle>> {
    load(table)?.open("/dev/null".as_ref(), &OpenOptions::new(Create::Never, &hints(&[])))
}

fn aio() -> Table {
    *adio_plugin::table!(adio_drivers::Aio)
}

#[test]
fn a_rust_plugin_as_released_passes_the_suite() {
    assert_passes(Arc::new(load(crate::released_mirror::adio_plugin_entry()).unwrap()), &[], &["locks_exclude"]);
}

#[track_caller]
fn assert_says<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("an error");
    assert!(error.cause().contains(words) && error.cause().contains("probe"), "{error}");
}

#[test]
fn an_exported_driver_keeps_its_queue_and_its_locks() {
    assert_passes(Arc::new(load(&aio()).unwrap()), &[], &["queue", "poll", "locks_exclude", "resizing", "deleted"]);
}

#[test]
fn the_capabilities_that_a_driver_states_cross_the_table_and_no_others() {
    let (folder, hints) = (tempfile::tempdir().unwrap(), hints(&[]));
    let options = OpenOptions::new(Create::IfMissing, &hints);
    let capabilities = |driver: &dyn Driver| driver.open(&folder.path().join("data"), &options).unwrap().capabilities();
    let (own, mut crossed) = (capabilities(&Ufs), capabilities(&load(adio_plugin::table!(Ufs)).unwrap()));
    crossed.mappable = own.mappable;
    assert!(own.coherent && crossed == own, "{crossed:?}");
    let unstated = capabilities(&load(crate::released_mirror::adio_plugin_entry()).unwrap());
    assert!(!unstated.coherent && !unstated.node_local && unstated.late_errors, "{unstated:?}");
}

#[test]
fn an_exported_driver_keeps_its_own_cache() {
    let (folder, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let root = cache.path().to_str().unwrap();
    let hints = hints(&[("adio_cache", "relaxed"), ("adio_cache_flush", "onclose"), ("adio_cache_path", root)]);
    let (plugin, path) = (load(adio_plugin::table!(adio_drivers::Stack)).unwrap(), folder.path().join("data"));
    let file = plugin.open(&path, &OpenOptions::new(Create::Exclusive, &hints)).unwrap();
    let stored = || std::fs::read(&path).unwrap();
    file.write_at(0, b"held").unwrap();
    assert_eq!(stored(), b"");
    file.cache().unwrap().submit_range(0..4).wait().unwrap();
    assert_eq!(stored(), b"held");
    file.cache().unwrap().global().write_at(0, b"past").unwrap();
    assert_eq!(stored(), b"past");
    file.close().unwrap();
}

#[test]
fn an_exported_driver_writes_nothing_beyond_an_older_adios_facts() {
    let size = std::mem::offset_of!(abi::Facts, capabilities) as u32;
    let (mut facts, mut file) =
        (abi::Facts { size, capabilities: 77, block_size: 77, ..Default::default() }, std::ptr::null_mut());
    // SAFETY: all zeros are valid options, without any hint, and all arguments outlive the calls.
    unsafe {
        let options = abi::Options { read: true, ..std::mem::zeroed() };
        assert_eq!(aio().open.unwrap()(c"/dev/null".as_ptr(), &options, &mut facts, &mut file), 0);
        assert_eq!(aio().close.unwrap()(file), 0);
    }
    assert!(facts.queue_depth > 0 && (facts.size, facts.capabilities, facts.block_size) == (size, 77, 77), "{facts:?}");
}

#[test]
fn a_short_table_gets_the_defaults() {
    let size = std::mem::offset_of!(Table, allocate) as u32;
    // The entries past `size` must not be used, though this table has them.
    unsafe extern "C" fn claim_nothing(
        path: *const c_char,
        options: *const abi::Options,
        _: *mut abi::Facts,
        file: *mut *mut c_void,
    ) -> c_int {
        // SAFETY: the arguments are passed on as they came.
        unsafe { aio().open.unwrap()(path, options, &mut abi::Facts::default(), file) }
    }
    let table = Table { size, open: Some(claim_nothing), ..aio() };
    assert_passes(Arc::new(load(&table).unwrap()), &[], &["allocating"]);
    let file = open(&Table { resize: None, ..table }).unwrap();
    assert_eq!(file.resize(1).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_says(file.with_lock(0..1, Direction::Read, &mut || Ok(())), "cannot lock");
    assert!(file.queue().is_none());
}

#[test]
fn a_longer_table_of_the_same_version_is_fine() {
    #[repr(C)]
    struct Future(Table, [usize; 3]);
    let future = Future(Table { size: size_of::<Future>() as u32, ..aio() }, [1; 3]);
    // SAFETY: it has the size that it states.
    unsafe { Plugin::from_table("probe", (&raw const future).cast()) }.unwrap();
}

#[test]
fn an_unfit_table_is_refused_with_the_reason() {
    assert_says(load(&Table { version: 2, ..aio() }), "version 2");
    assert_says(load(&Table { version: 0, ..aio() }), "version 0");
    assert_says(load(&Table { size: 0, ..aio() }), "0 bytes lacks the entry `open`");
    assert_says(load(&Table { size: 61, ..aio() }), "61 bytes");
    assert_says(load(&Table { sync: None, ..aio() }), "`sync`");
    assert_says(load(&Table { poll: None, ..aio() }), "`poll`");
    assert_says(open(&Table { submit: None, ..aio() }), "claims a queue");
    assert_says(open(&Table { with_lock: None, ..aio() }), "claims locks");
}

#[test]
fn nonsense_answers_are_errors() {
    extern "C" fn write<const ANSWER: i64>(_: *mut c_void, _: u64, _: *const c_void, _: usize) -> i64 {
        ANSWER
    }
    extern "C" fn read_too_much(_: *mut c_void, _: u64, _: *mut c_void, length: usize) -> i64 {
        length as i64 + 1
    }
    extern "C" fn sync_says_one(_: *mut c_void) -> c_int {
        1
    }
    extern "C" fn skip_the_work(_: *mut c_void, _: u64, _: u64, _: u32, _: abi::Guarded, _: *mut c_void) -> c_int {
        0
    }
    let writing = |write| open(&Table { write: Some(write), ..aio() }).unwrap().write_at(0, b"data");
    assert_says(writing(write::<0>), "wrote nothing");
    assert_says(writing(write::<5>), "returned 5 when asked to write 4 bytes");
    assert_says(writing(write::<{ i64::MIN }>), "returned -9223372036854775808");
    assert!(writing(write::<1>).is_ok());
    let table = Table { read: Some(read_too_much), sync: Some(sync_says_one), with_lock: Some(skip_the_work), ..aio() };
    let file = open(&table).unwrap();
    assert_says(file.read_at(0, &mut [0; 8]), "returned 9");
    assert_says(file.sync(), "returned 1");
    assert_says(file.with_lock(0..1, Direction::Write, &mut || Ok(())), "did not run the work");
}

#[test]
fn errors_and_panics_cross_with_their_words() {
    let quota = adio_plugin::table!(Intercepted::new(Arc::new(Ufs), Fault::for_good(Call::Write, 1, libc::EDQUOT)));
    let error = open(quota).unwrap().write_at(0, b"data").unwrap_err();
    assert_eq!((error.kind(), error.cause().starts_with("probe: cannot write: ")), (ErrorKind::Quota, true));
    // Taken for "try again", this would spin for ever.
    let signal = adio_plugin::table!(Intercepted::new(Arc::new(Ufs), Fault::for_good(Call::Write, 1, libc::EINTR)));
    assert_says(open(signal).unwrap().write_at(0, b"data"), "Interrupted");
    let panics = adio_plugin::table!(Intercepted::new(Arc::new(Ufs), Arc::new(|_, _| panic!("on purpose"))));
    assert_says(open(panics), "on purpose");
}

#[test]
fn a_closed_file_takes_no_call() {
    let file = open(&aio()).unwrap();
    let pump = Pump::new(file.queue().unwrap());
    file.close().unwrap();
    assert_eq!(pump.write_at(0, b"data").unwrap_err().kind(), ErrorKind::Handle);
    assert_eq!(file.size().unwrap_err().kind(), ErrorKind::Handle);
}
