//! The built-in drivers and layers.

use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::{Create, Driver, OpenOptions, Place};
use adio_core::{Direction, ErrorKind};
use adio_drivers::Stack;
use adio_drivers::testing::{Gate, Intercepted};

use crate::{assert_passes, hints};

fn built_in(name: &str, claims: &[&str]) {
    let claims = [claims, &["locks_exclude", "resizing", "allocating", "deleted"]].concat();
    assert_passes(Arc::new(Stack), &[("adio_driver", name)], &claims);
    let cache = tempfile::tempdir().unwrap();
    let cached = [("adio_driver", name), ("adio_cache", "enable"), ("adio_cache_path", cache.path().to_str().unwrap())];
    assert_passes(Arc::new(Stack), &cached, &["flushed", "resizing", "allocating"]);
}

#[test]
fn ufs() {
    built_in("ufs", &[]);
}

#[test]
fn aio() {
    built_in("aio", &["queue", "poll"]);
}

#[test]
fn nfs() {
    built_in("nfs", &["writes_wait"]);
}

#[test]
fn nfs_reads_under_a_lock() {
    let (folder, hints) = (tempfile::tempdir().unwrap(), hints(&[("adio_driver", "nfs")]));
    let open = || Stack.open(&folder.path().join("data"), &OpenOptions::new(Create::IfMissing, &hints)).unwrap();
    let (writer, reader, mut seen) = (open(), open(), [0; 4]);
    std::thread::scope(|scope| {
        let mut read = Some(|| reader.read_at(0, &mut seen).unwrap());
        let mut write_slowly = || {
            scope.spawn(read.take().unwrap());
            std::thread::sleep(Duration::from_millis(50));
            writer.write_at(0, b"late")
        };
        writer.with_lock(0..4, Direction::Write, &mut write_slowly).unwrap();
    });
    assert_eq!(&seen, b"late");
}

#[test]
fn lustre() {
    built_in("lustre", &[]);
}

#[test]
fn beegfs() {
    built_in("beegfs", &[]);
}

#[test]
fn the_locking_layer() {
    assert_passes(Arc::new(Stack), &[("adio_driver", "aio"), ("romio_ds_write", "enable")], &["writes_wait"]);
}

#[test]
fn a_small_lazy_cache_over_locks() {
    let cache = tempfile::tempdir().unwrap();
    let settings = [
        ("adio_driver", "nfs"),
        ("adio_cache", "relaxed"),
        ("adio_cache_path", cache.path().to_str().unwrap()),
        ("adio_cache_flush", "onclose"),
        ("adio_cache_size", "4M"),
    ];
    assert_passes(Arc::new(Stack), &settings, &["flushed"]);
}

#[test]
fn the_test_layer() {
    assert_passes(Arc::new(Intercepted::new(Arc::new(Stack), Gate::holding(&[]))), &[], &["locks_exclude"]);
}

#[test]
fn writes_lock_only_where_locks_span_the_job() {
    let folder = tempfile::tempdir().unwrap();
    for settings in [("romio_ds_write", "enable"), ("adio_driver", "nfs")] {
        let hints = hints(&[settings]);
        let writes_lock = |nodes| {
            let options =
                OpenOptions { place: Place { nodes, ..Place::ALONE }, ..OpenOptions::new(Create::IfMissing, &hints) };
            Stack.open(&folder.path().join("data"), &options).unwrap().facts().writes_lock
        };
        assert_eq!([1, 2].map(writes_lock), [true, false]);
    }
}

#[test]
fn a_prefix_that_contradicts_rank_0_is_an_error() {
    let hints = hints(&[("adio_driver", "ufs")]);
    let place = Place { node_ranks: 2, node_rank: 1, ..Place::ALONE };
    let options = OpenOptions { place, ..OpenOptions::new(Create::Never, &hints) };
    assert!(Stack.open("ufs:/dev/null".as_ref(), &options).is_ok());
    assert_eq!(Stack.open("aio:/dev/null".as_ref(), &options).err().unwrap().kind(), ErrorKind::NotSame);
}

#[test]
fn a_full_disk_keeps_its_class_on_every_driver() {
    // `deeper` takes only the files of one folder.
    for (name, driver) in adio_drivers::BUILT_IN.iter().filter(|(name, _)| *name != "deeper") {
        let file = driver.open("/dev/full".as_ref(), &OpenOptions::new(Create::Never, &hints(&[]))).unwrap();
        assert_eq!(file.write_at(0, b"data").unwrap_err().kind(), ErrorKind::NoSpace, "{name}");
    }
}
