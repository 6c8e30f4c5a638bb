//! What reaches the store, when, and what is said when it fails.

use adio_core::ErrorKind;
use adio_core::driver::{Facts, Stripes};
use adio_core::forward;
use parking_lot::Mutex;

use super::*;
use adio_drivers::testing::Fault;

#[derive(Default)]
struct Writes(Mutex<Vec<Range<u64>>>);

impl Interceptor for Writes {
    fn before(&self, call: Call, bytes: Range<u64>) -> Result<()> {
        self.0.lock().extend((call == Call::Write).then_some(bytes));
        Ok(())
    }
}

struct Striped {
    facts: Facts,
    inner: Arc<dyn Handle>,
}

impl Handle for Striped {
    forward!(inner: read_at, write_at, sync, size, resize);

    fn facts(&self) -> &Facts {
        &self.facts
    }
}

#[test]
fn neighbours_merge_and_no_write_crosses_a_stripe() {
    let writes = Arc::new(Writes::default());
    let rig = Rig::new(&[ON_CLOSE]);
    let inner = rig.with(&[("adio_cache", "disable")]).over(writes.clone()).open("file");
    let facts = Facts { stripes: Some(Stripes { size: 3000, count: 2 }), ..inner.facts().clone() };
    let options = OpenOptions::new(Create::Never, &rig.hints);
    let file = rig
        .driver()
        .layer(Arc::new(Striped { facts, inner: inner.clone() }), &rig.path("file"), &options, inner.capabilities())
        .unwrap();
    let mut model = Vec::new();
    for (turn, block) in (10..70).rev().chain([15, 80]).enumerate() {
        let data = pattern(turn, 100);
        file.write_at(block as u64 * 100, &data).unwrap();
        apply(&mut model, block * 100, &data);
    }
    file.close().unwrap();
    writes.0.lock().sort_by_key(|bytes| bytes.start);
    assert_eq!(*writes.0.lock(), [1000..3000, 3000..6000, 6000..7000, 8000..8100]);
    assert!(rig.stored("file") == model);
}

#[test]
fn small_writes_wait_for_each_other_but_not_for_the_close() {
    let writes = Arc::new(Writes::default());
    let rig = Rig::new(&[]).over(writes.clone());
    let (file, start) = (rig.open("file"), std::time::Instant::now());
    for at in 0..200 {
        file.write_at(at, b"x").unwrap();
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    while rig.stored("file").len() < 200 {
        assert!(start.elapsed().as_secs() < 60, "nothing flushes them");
        std::thread::yield_now();
    }
    assert!(writes.0.lock().len() as u128 <= 2 + start.elapsed().as_millis() / 50);
    file.close().unwrap();
}

#[test]
fn writes_leave_through_another_flush_only_if_it_has_stored_them_all() {
    let rig = Rig::new(&[ON_CLOSE]);
    let file = rig.open("file");
    [(0, b"aaaa"), (2, b"bbbb"), (9, b"cccc")].iter().for_each(|(at, data)| file.write_at(*at, *data).unwrap());
    let hand_over = |end, is_stored| {
        let (mut runs, mut packed) = (0, Vec::new());
        let mut flush = |pending| {
            (runs, packed) = take_pending(pending, end);
            is_stored
        };
        file.cache().unwrap().flush_through(&mut flush).unwrap();
        (runs, String::from_utf8(packed).unwrap())
    };
    assert_eq!(hand_over(11, true), (2, "aabbbbcc".into()));
    assert_eq!(hand_over(13, false).1, "aabbbbcccc");
    assert_eq!(hand_over(13, true).1, "aabbbbcccc");
    assert_eq!(hand_over(13, true).1, "");
    file.close().unwrap();
    assert!(rig.stored("file").is_empty());
}

#[test]
fn a_batch_stays_if_another_call_has_taken_its_late_error() {
    let (gate, fault) = (Gate::holding(&[Call::Write]), Fault::once(Call::Sync, 1, libc::ENOSPC));
    let held = gate.clone();
    let store = move |call, bytes: Range<u64>| held.before(call, bytes.clone()).and(fault.before(call, bytes));
    let rig = Rig { nodes: 2, ..Rig::new(&[ON_CLOSE]).over(Arc::new(store)) };
    let file = rig.open("file");
    let cache = file.cache().unwrap();
    file.write_at(0, b"data").unwrap();
    let flush = cache.submit_range(0..4);
    gate.wait_until_held(1);
    cache.sync_locally(true).unwrap_err();
    gate.open();
    assert_eq!(flush.wait().unwrap_err().kind(), ErrorKind::NoSpace);
    file.close().unwrap();
}

#[test]
fn as_many_threads_flush_as_the_hint_says() {
    let gate = Gate::holding(&[Call::Write]);
    let rig = Rig::new(&[ON_CLOSE, ("adio_cache_threads", "3")]).over(gate.clone());
    let file = rig.open("file");
    (0..9).for_each(|run| file.write_at(run * 10, b"x").unwrap());
    let ticket = file.cache().unwrap().submit_range(0..u64::MAX);
    gate.wait_until_held(3);
    assert!(gate.held().len() == 3 && !ticket.is_finished());
    gate.open();
    ticket.wait().unwrap();
}

#[test]
fn a_ticket_covers_its_range_on_any_rank() {
    let rig = Rig::new(&[ON_CLOSE]);
    let ranks = rig.try_open("file", 2).unwrap();
    ranks[0].write_at(0, b"first").unwrap();
    ranks[0].write_at(5, b"second").unwrap();
    let cache = ranks[1].cache().unwrap();
    assert!(cache.submit_range(100..200).is_finished());
    cache.submit_range(2..3).wait().unwrap();
    assert_eq!(rig.stored("file"), b"first");
    close(&ranks).unwrap();
}

#[test]
fn a_passing_error_is_retried_a_bounded_number_of_times() {
    let rig = Rig::new(&[ON_CLOSE]);
    let file = rig.over(Fault::once(Call::Write, 1, libc::EIO)).open("once");
    file.write_at(0, b"data").and_then(|()| file.close()).unwrap();
    assert_eq!(rig.stored("once"), b"data");

    for (errno, attempts) in [(libc::EIO, 4), (libc::ENOSPC, 1)] {
        let (writes, outage) = (Arc::new(Writes::default()), Outage::of(errno));
        let counted = writes.clone();
        let store = move |call, bytes: Range<u64>| counted.before(call, bytes.clone()).and(outage.before(call, bytes));
        let file = rig.over(Arc::new(store)).open(&format!("errno {errno}"));
        file.write_at(0, b"data").and_then(|()| file.close()).unwrap_err();
        assert_eq!(writes.0.lock().len(), attempts);
    }
}

#[test]
fn a_failed_flush_keeps_its_class_its_data_and_says_how_to_recover() {
    for (errno, kind) in
        [(libc::ENOSPC, ErrorKind::NoSpace), (libc::EDQUOT, ErrorKind::Quota), (libc::EIO, ErrorKind::Io)]
    {
        let rig = Rig::new(&[]);
        let ranks = rig.over(Outage::of(errno)).try_open("file", 2).unwrap();
        ranks[1].write_at(0, b"precious").unwrap();
        assert_eq!(ranks[1].cache().unwrap().submit_range(0..1).wait().unwrap_err().kind(), kind);
        assert_eq!(ranks[0].sync().unwrap_err().kind(), kind);
        assert_eq!(read(&ranks[0], 0, 99), b"precious");
        for rank in &ranks {
            let error = rank.close().unwrap_err();
            let message = error.clone().at(Path::new(&"/long".repeat(99))).abridged(239);
            let command = format!("`adio cache flush --path {}`", rig.root().display());
            assert!(error.kind() == kind && message.ends_with(&command), "{message}");
        }
        assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
        assert_eq!(rig.stored("file"), b"precious");
        rig.assert_tidy();
    }
}

#[test]
fn a_failure_is_reported_once_and_a_later_sync_tries_again() {
    let outage = Outage::of(libc::ENOSPC);
    let rig = Rig::new(&[ON_CLOSE]).over(outage.clone());
    let file = rig.open("file");
    file.write_at(0, b"data").unwrap();
    file.sync().unwrap_err();
    outage.end();
    file.sync().and_then(|()| file.close()).unwrap();
    assert_eq!(rig.stored("file"), b"data");
}

#[test]
fn a_later_success_does_not_erase_a_failure_that_no_sync_has_reported() {
    let outage = Outage::of(libc::EDQUOT);
    let rig = Rig::new(&[ON_CLOSE]).over(outage.clone());
    let file = rig.open("file");
    file.write_at(0, b"data").unwrap();
    file.resize(2).unwrap_err();
    outage.end();
    let error = file.close().unwrap_err();
    assert!(error.kind() == ErrorKind::Quota && error.cause().ends_with("a later attempt stored the data"), "{error}");
    assert_eq!(rig.stored("file"), b"data");
    rig.assert_tidy();
}

#[test]
fn data_that_rots_in_the_cache_is_not_flushed() {
    for overwrite in [&b""[..], b"part"] {
        let rig = Rig::new(&[ON_CLOSE]);
        let file = rig.open("file");
        file.write_at(100, &pattern(0, 50)).and_then(|()| file.write_at(100, overwrite)).unwrap();
        flip_byte(&rig.caches().list().unwrap()[0].folder.join("data.0"), 20);
        let error = file.close().unwrap_err();
        assert!(error.cause().contains("bytes 100..150 are damaged") && rig.stored("file").is_empty(), "{error}");
    }
}

#[test]
fn a_driver_that_panics_fails_the_flush() {
    let rig = Rig::new(&[]).over(Arc::new(|call, _| if call == Call::Write { panic!("on purpose") } else { Ok(()) }));
    let file = rig.open("file");
    file.write_at(0, b"data").unwrap();
    assert_eq!(file.close().unwrap_err().kind(), ErrorKind::Internal);
}

#[test]
fn data_stays_until_a_store_that_reports_late_has_confirmed_it() {
    let rig = Rig::new(&[ON_CLOSE]);
    let file = rig.over(Fault::for_good(Call::Sync, 1, libc::EDQUOT)).open("file");
    file.write_at(0, b"precious").unwrap();
    assert_eq!(file.sync().unwrap_err().kind(), ErrorKind::Quota);
    // The store drops what it had accepted.
    fs::write(rig.path("file"), b"").unwrap();
    file.close().unwrap_err();
    assert_eq!((statuses(&rig.recover(false)), rig.stored("file")), (vec![Status::Flushed], b"precious".to_vec()));
}

#[test]
fn the_last_pending_byte_is_the_newest_at_the_highest_offset() {
    let rig = Rig::new(&[ON_CLOSE]);
    let (file, mut found) = (rig.open("file"), Vec::new());
    let runs = Strided { offset: 0, run: 2, stride: 5, count: 3 };
    for step in 0..3 {
        let mut look = |pending: Arc<dyn adio_core::driver::PendingWrites>| {
            found.push(pending.last_byte().unwrap());
            false
        };
        file.cache().unwrap().flush_through(&mut look).unwrap();
        if step == 0 { file.write_at(9, b"abc") } else { runs.write_at_once(&*file, 1) }.unwrap();
    }
    assert_eq!(found, [None, Some((11, b'c')), Some((11, pattern(1, 6)[5]))]);
    file.close().unwrap();
}

#[test]
fn a_window_takes_any_number_of_regular_runs_and_few_others() {
    for (second_stride, windows) in [(3000, 1), (3100, 3)] {
        let rig = Rig::new(&[ON_CLOSE]);
        let (file, mut taken) = (rig.open("file"), Vec::new());
        Strided { offset: 0, run: 10, stride: 3000, count: 3500 }.write_at_once(&*file, 1).unwrap();
        Strided { offset: 10, run: 20, stride: second_stride, count: 3500 }.write_at_once(&*file, 2).unwrap();
        let mut look = |pending: Arc<dyn adio_core::driver::PendingWrites>| {
            while let Some(window) = pending.next_window(1000).unwrap() {
                taken.push(pending.take(window.end).len());
            }
            false
        };
        file.cache().unwrap().flush_through(&mut look).unwrap();
        assert_eq!((taken.len(), taken.iter().sum::<u64>()), (windows, 3500 * 30));
        file.close().unwrap();
    }
}

#[test]
fn whether_writes_are_scattered_is_known_while_a_batch_is_under_way() {
    let (rig, gate) = (Rig::new(&[ON_CLOSE]), Gate::holding(&[Call::Write]));
    let ranks = rig.over(gate.clone()).try_open("file", 2).unwrap();
    let cache = ranks[0].cache().unwrap();
    Strided { offset: 0, run: 10, stride: 20, count: 100 }.write_at_once(&*ranks[0], 1).unwrap();
    let flush = cache.submit_range(0..1);
    gate.wait_until_held(1);
    assert_eq!([10, 11].map(|short_run| cache.is_scattered(short_run)), [false, true]);
    Strided { offset: 10, run: 10, stride: 20, count: 100 }.write_one_by_one(&*ranks[1], 2).unwrap();
    assert!(!cache.is_scattered(u64::MAX), "the other rank has filled the holes");
    gate.open();
    flush.wait().and_then(|_| close(&ranks)).unwrap();
}
