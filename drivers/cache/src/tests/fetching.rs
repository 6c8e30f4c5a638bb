//! Reading ahead.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::*;
use adio_drivers::testing::Fault;

const MIB: usize = 1024 * KIB;

/// Notes the reads, and takes as long over each as a network would.
#[derive(Default)]
struct Remote(Mutex<Vec<Range<u64>>>);

impl Remote {
    /// The calls and the bytes since the last time.
    fn take(&self) -> (usize, usize) {
        let reads = std::mem::take(&mut *self.0.lock());
        (reads.len(), reads.iter().map(|read| (read.end - read.start) as usize).sum())
    }
}

impl Interceptor for Remote {
    fn before(&self, call: Call, bytes: Range<u64>) -> Result<()> {
        if call == Call::Read {
            self.0.lock().push(bytes);
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(())
    }
}

fn rig_with_file(settings: &[(&str, &str)], len: usize) -> (Rig, Arc<Remote>, Vec<u8>) {
    let (store, data) = (Arc::new(Remote::default()), pattern(1, len));
    let rig = Rig::new(settings).over(store.clone());
    fs::write(rig.path("file"), &data).unwrap();
    (rig, store, data)
}

fn prefetch(file: &Arc<dyn Handle>, range: Range<u64>) {
    file.read_cache().unwrap().prefetch(range).wait().unwrap();
}

#[test]
fn ranks_that_read_in_turns_have_the_file_fetched_once() {
    let (rig, store, data) = rig_with_file(&[], 6 * MIB + 123);
    let ranks = [rig.open_to_read("file"), rig.open_to_read("file")];
    for (turn, expected) in data.chunks(1000).enumerate() {
        assert!(read(&ranks[turn % 2], turn as u64 * 1000, 1000) == expected, "turn {turn}");
    }
    close(&ranks).unwrap();
    // Fetches that run side by side may each ask for a block past the end, and get nothing.
    store.0.lock().iter_mut().for_each(|read| read.end = read.end.min(data.len() as u64).max(read.start));
    let (calls, bytes) = store.take();
    assert!(calls < 60 && bytes < data.len() + 64 * KIB, "{calls} calls, {bytes} bytes");
    rig.assert_tidy();
}

#[test]
fn runs_that_lie_far_apart_are_fetched_by_other_threads_and_without_their_holes() {
    let (rig, store, data) = rig_with_file(&[], 6 * MIB);
    let (reader, direct, counted) = (std::thread::current().id(), Arc::new(AtomicI32::new(0)), store.clone());
    let own = direct.clone();
    let file = rig.over(Arc::new(move |call, bytes| {
        own.fetch_add((call == Call::Read && std::thread::current().id() == reader).into(), SeqCst);
        counted.before(call, bytes)
    }));
    let file = file.open_to_read("file");
    (0..data.len()).step_by(60_000).for_each(|at| assert!(read(&file, at as u64, 100) == data[at..][..100]));
    file.close().unwrap();
    assert!(direct.load(SeqCst) <= 6 && store.take().1 < MIB);
}

#[test]
fn random_reads_and_disabled_streams_cost_the_store_nothing_more() {
    let mut random = Rng::with_seed(1);
    let shuffled: Vec<_> = (0..300).map(|_| random.usize(..9999) * 100).collect();
    for (policy, offsets) in [("automatic", shuffled), ("disable", (0..300).map(|n| n * 100).collect())] {
        let (rig, store, data) = rig_with_file(&[("adio_cache_prefetch", policy)], MIB);
        let file = rig.open_to_read("file");
        offsets.iter().for_each(|&at| assert!(read(&file, at as u64, 100) == data[at..][..100]));
        assert_eq!((store.take(), rig.private().exists()), ((300, 30_000), false));
    }
}

#[test]
fn a_long_stream_passes_through_a_small_cache() {
    let (rig, store, data) = rig_with_file(&[("adio_cache_size", "1M")], 8 * MIB);
    let file = rig.open_to_read("file");
    for (number, expected) in data.chunks(4 * KIB).enumerate() {
        assert!(read(&file, (number * 4 * KIB) as u64, 4 * KIB) == expected && rig.cached_bytes() <= MIB);
    }
    assert!(store.take().0 < 400);
}

#[test]
fn what_one_rank_asks_for_serves_all_until_a_sync() {
    let (rig, store, data) = rig_with_file(&[], 17 * MIB + 5);
    let ranks = [rig.open_to_read("file"), rig.open_to_read("file")];
    prefetch(&ranks[0], 0..u64::MAX);
    store.take();
    assert!(read(&ranks[1], 0, data.len()) == data && store.take() == (0, 0));
    assert_eq!(read(&ranks[1], data.len() as u64 - 2, 9), data[data.len() - 2..]);
    ranks[0].read_cache().unwrap().halt();
    assert_eq!(rig.cached_bytes(), 0);
    prefetch(&ranks[0], 5000..9000);
    store.take();
    assert!(read(&ranks[1], 4096, 20_000) == data[4096..][..20_000] && store.take() == (1, 20_000 - 8192));
    close(&ranks).unwrap();
    rig.assert_tidy();
}

#[test]
fn a_change_by_anybody_outdates_what_was_fetched() {
    let (rig, _, _) = rig_with_file(&[], 64 * KIB);
    let file = rig.open_to_read("file");
    for (writer, byte) in [(rig.clone(), b"c"), (rig.with(&[UNCACHED]), b"u")] {
        prefetch(&file, 0..u64::MAX);
        let writer = writer.open("file");
        prefetch(&file, 0..u64::MAX);
        writer.write_at(7, byte).unwrap();
        assert_eq!(read(&file, 7, 1), byte);
        writer.close().unwrap();
    }
    prefetch(&file, 0..u64::MAX);
    std::thread::sleep(Duration::from_millis(30));
    fs::File::options().write(true).open(rig.path("file")).unwrap().write_all_at(b"p", 7).unwrap();
    assert_eq!(read(&file, 7, 1), b"p");
}

#[test]
fn a_fetch_that_a_write_overtakes_is_dropped() {
    let (rig, gate) = (rig_with_file(&[], 8 * KIB).0, Gate::holding(&[Call::Read]));
    let (file, writer) = (rig.over(gate.clone()).open_to_read("file"), rig.open("file"));
    let fetch = file.read_cache().unwrap().prefetch(0..8192);
    gate.wait_until_held(1);
    assert!(!fetch.is_finished());
    writer.write_at(0, b"new").and_then(|()| writer.close()).unwrap();
    gate.open();
    fetch.wait().unwrap();
    assert_eq!(rig.cached_bytes(), 0);
}

#[test]
fn fetched_data_counts_displaces_no_writes_and_gives_way_to_them() {
    let (rig, _, data) = rig_with_file(&[("adio_cache_size", "4M"), ON_CLOSE], 8 * MIB);
    let (reader, writer) = (rig.open_to_read("file"), rig.open("other"));
    writer.write_at(0, &data[..2 * MIB]).unwrap();
    prefetch(&reader, 0..u64::MAX);
    assert!((4 * MIB..4 * MIB + 99 * KIB).contains(&rig.cached_bytes()));
    writer.write_at(2 * MIB as u64, &data[..MIB]).unwrap();
    assert_eq!((rig.cached_bytes(), rig.stored("other").len()), (3 * MIB, 0));
    assert!(read(&reader, 0, 9 * MIB) == data);
    close(&[reader, writer]).unwrap();
    rig.assert_tidy();
}

#[test]
fn the_version_tells_of_each_change_and_an_old_one_reads_nothing() {
    let (rig, _, data) = rig_with_file(&[], 8 * KIB);
    let file = rig.open_to_read("file");
    let (cache, mut bytes) = (file.read_cache().unwrap(), [0; 9]);
    let changes: [&dyn Fn(); 3] = [
        &|| cache.halt(),
        &|| {
            let writer = rig.open("file");
            assert_eq!(cache.version(), None);
            writer.close().unwrap();
        },
        &|| {
            fs::File::options().write(true).open(rig.path("file")).unwrap().write_all_at(b"p", 9000).unwrap();
            std::thread::sleep(Duration::from_millis(20));
        },
    ];
    for change in changes {
        let version = cache.version().unwrap();
        assert_eq!((cache.read_of(version, 5, &mut bytes), cache.version()), (Some(9), Some(version)));
        assert_eq!(bytes, data[5..14]);
        change();
        assert!(cache.version().unwrap() > version && cache.read_of(version, 5, &mut bytes).is_none());
    }
}

#[test]
fn a_halt_waits_for_a_read_on_behalf_of_other_nodes() {
    let (rig, gate) = (rig_with_file(&[], 8 * KIB).0, Gate::holding(&[Call::Read]));
    let file = rig.over(gate.clone()).open_to_read("file");
    let cache = file.read_cache().unwrap();
    let version = cache.version().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| cache.read_of(version, 0, &mut [0; 9]));
        gate.wait_until_held(1);
        let halt = scope.spawn(|| cache.halt());
        std::thread::sleep(Duration::from_millis(50));
        let has_waited = !halt.is_finished();
        gate.open();
        assert!(has_waited);
    });
}

#[test]
fn a_request_reports_the_error_of_the_store() {
    let rig = rig_with_file(&[], 8 * KIB).0;
    let file = rig.over(Fault::once(Call::Read, 1, libc::EIO)).open_to_read("file");
    assert_eq!(file.read_cache().unwrap().prefetch(0..9).wait().unwrap_err().errno(), Some(libc::EIO));
}

#[test]
fn nothing_is_fetched_where_other_nodes_may_write_without_a_sync() {
    let (rig, store, _) = rig_with_file(&[], 8 * KIB);
    prefetch(&Rig { nodes: 2, ..rig.clone() }.open("file"), 0..u64::MAX);
    assert_eq!(store.take(), (0, 0));
}

#[test]
fn very_small_reads_spare_the_nodes_storage_and_still_see_each_change() {
    let (rig, _, mut data) = rig_with_file(&[], MIB + 50);
    let (reader, calls) = (std::thread::current().id(), Arc::new(AtomicI32::new(0)));
    let counted = calls.clone();
    let faults = FaultHook(Some(Arc::new(move |_| {
        counted.fetch_add((std::thread::current().id() == reader).into(), SeqCst);
        Ok(())
    })));
    let (file, writer) = (Rig { faults, ..rig.clone() }.open_to_read("file"), rig.open("file"));
    for at in (0..data.len()).step_by(100) {
        if at % 300_000 == 200_000 {
            data[at..][..3000].iter_mut().for_each(|byte| *byte ^= 1);
            writer.write_at(at as u64, &data[at..][..3000]).and_then(|()| writer.sync()).unwrap();
            // Another rank may fill the copy again before this one looks.
            prefetch(&file, 0..u64::MAX);
        }
        assert!(read(&file, at as u64, 100) == data[at..data.len().min(at + 100)], "byte {at}");
    }
    close(&[file, writer]).unwrap();
    assert!(calls.load(SeqCst) < 1000, "{calls:?} calls for 10,000 reads");
}
