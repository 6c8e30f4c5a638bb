//! The bound on space, and that a full cache holds nobody up for good.

use std::sync::atomic::AtomicUsize;

use super::*;

const LIMIT: (&str, &str) = ("adio_cache_size", "256K");

#[test]
fn four_files_in_a_row_each_larger_than_the_cache() {
    for policies in [&[][..], &[ON_CLOSE], &[DEFERRED], &[ON_CLOSE, DEFERRED]] {
        let rig = Rig::new(&[LIMIT]).with(policies);
        let (peak, meter) = (Arc::new(AtomicUsize::new(0)), rig.clone());
        let noted = peak.clone();
        let rig = rig.over(Arc::new(move |_, _| {
            noted.fetch_max(meter.cached_bytes(), SeqCst);
            Ok(())
        }));
        let offsets = [0, 5 << 30, (32 << 30) - 1000, 33 << 30];
        for name in ["a", "b", "c", "d"] {
            let ranks = rig.try_open(name, 2).unwrap();
            for (part, offset) in offsets.into_iter().enumerate() {
                ranks[part % 2].write_at(offset, &pattern(part, 300 * KIB)).unwrap();
            }
            close(&ranks).unwrap();
        }
        for name in ["a", "b", "c", "d"] {
            let file = rig.open_to_read(name);
            assert!(
                offsets.iter().enumerate().all(|(part, &at)| read(&file, at, 300 * KIB) == pattern(part, 300 * KIB))
            );
        }
        // The meter is no snapshot: it may see space in two files as it passes from one to the other.
        assert!((64 * KIB..=2 * 256 * KIB).contains(&peak.load(SeqCst)), "{peak:?}");
        rig.assert_tidy();
    }
}

#[test]
fn a_writer_waits_for_room_and_flushed_space_comes_back() {
    let gate = Gate::holding(&[Call::Write]);
    let rig = Rig::new(&[LIMIT, ON_CLOSE]).over(gate.clone());
    let file = rig.open("file");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| file.write_at(0, &pattern(0, 320 * KIB)));
        gate.wait_until_held(1);
        assert!(rig.cached_bytes() == 256 * KIB && !writer.is_finished());
        gate.release_one();
        writer.join().unwrap().unwrap();
        assert_eq!((rig.cached_bytes(), rig.stored("file").len()), (256 * KIB, 64 * KIB));
        gate.open();
    });
    file.close().unwrap();
    assert!(rig.stored("file") == pattern(0, 320 * KIB));
}

#[test]
fn a_stuck_file_that_fills_the_cache_does_not_hold_up_another() {
    let gate = Gate::holding(&[Call::Write]);
    let rig = Rig::new(&[LIMIT, ON_CLOSE]);
    let (stuck, other) = (rig.over(gate.clone()).open("stuck"), rig.open("other"));
    stuck.write_at(0, &pattern(1, 256 * KIB)).unwrap();
    other.write_at(0, &pattern(2, 512 * KIB)).unwrap();
    assert!(rig.cached_bytes() == 256 * KIB && rig.stored("other") == pattern(2, 512 * KIB));
    // The pressure has started the first file's flush, whatever its hint says.
    gate.wait_until_held(1);
    gate.open();
    close(&[stuck, other]).unwrap();
    rig.assert_tidy();
}

#[test]
fn a_full_cache_that_cannot_flush_fails_the_write() {
    let rig = Rig::new(&[LIMIT]).over(Outage::of(libc::ENOSPC));
    let file = rig.open("file");
    assert_eq!(file.write_at(0, &pattern(0, 512 * KIB)).unwrap_err().errno(), Some(libc::ENOSPC));
    file.close().unwrap_err();
}

#[test]
fn more_writes_than_the_journal_has_records() {
    let rig = Rig::new(&[("adio_cache_size", "8K"), ON_CLOSE]);
    let (file, data) = (rig.open("file"), pattern(0, 1000));
    data.iter().enumerate().for_each(|(at, &byte)| file.write_at(at as u64, &[byte]).unwrap());
    assert!(read(&file, 0, 2000) == data && rig.stored("file").len() < data.len());
    file.close().unwrap();
    assert!(rig.stored("file") == data);
}
