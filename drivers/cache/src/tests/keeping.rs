//! Flushed data that is kept for a restart.

use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;

use super::*;

const KEEP: (&str, &str) = ("adio_cache_keep", "true");

#[derive(Default)]
struct BytesRead(AtomicU64);

impl Interceptor for BytesRead {
    fn before(&self, call: Call, bytes: Range<u64>) -> Result<()> {
        self.0.fetch_add(if call == Call::Read { bytes.end - bytes.start } else { 0 }, SeqCst);
        Ok(())
    }
}

fn keep(rig: &Rig, name: &str, offset: u64, data: &[u8]) {
    let file = rig.with(&[KEEP]).open(name);
    file.write_at(offset, data).and_then(|()| file.close()).unwrap();
    await_sealing();
}

#[test]
fn a_restart_reads_what_is_kept_from_the_node() {
    let store = Arc::new(BytesRead::default());
    let rig = Rig::new(&[]).over(store.clone());
    fs::write(rig.path("file"), b"head").unwrap();
    keep(&rig, "file", 4, b"kept data");
    assert_eq!(statuses(&rig.recover(false)), [Status::Kept]);
    for file in [rig.open_to_read("file"), rig.open("file")] {
        assert_eq!((read(&file, 0, 99), read(&file, 9, 2)), (b"headkept data".to_vec(), b"da".to_vec()));
        assert_eq!(store.0.swap(0, SeqCst), 4);
    }
}

#[test]
fn kept_data_is_not_served_once_the_file_has_changed() {
    let rig = Rig::new(&[]);
    keep(&rig, "file", 0, b"kept");
    let (reader, outsider) =
        (rig.open_to_read("file"), fs::File::options().write(true).open(rig.path("file")).unwrap());
    assert_eq!(read(&reader, 0, 9), b"kept");
    let modified = outsider.metadata().unwrap().modified().unwrap();
    outsider.write_all_at(b"KE", 0).and_then(|()| outsider.set_modified(modified)).unwrap();
    assert_eq!([read(&reader, 0, 9), read(&rig.open_to_read("file"), 0, 9)], [b"KEpt"; 2]);
    reader.close().unwrap();
    rig.assert_tidy();
}

#[test]
fn bytes_that_were_overwritten_past_the_cache_are_not_kept() {
    let rig = Rig::new(&[KEEP]);
    let file = rig.open("file");
    file.write_at(0, b"mine").and_then(|()| file.write_at(4, b"mine")).and_then(|()| file.sync()).unwrap();
    file.cache().unwrap().global().write_at(5, b"X").and_then(|()| file.close()).unwrap();
    await_sealing();
    assert_eq!(rig.caches().list().unwrap()[0].bytes, 4);
    assert_eq!(read(&rig.open_to_read("file"), 0, 9), b"minemXne");
}

#[test]
fn kept_data_that_rots_is_not_served() {
    for len in [2, 4] {
        let rig = Rig::new(&[]);
        keep(&rig, "file", 0, b"kept");
        flip_byte(&rig.caches().list().unwrap()[0].folder.join("data.0"), 1);
        assert_eq!(read(&rig.open_to_read("file"), 0, len), b"kept"[..len]);
    }
}

#[test]
fn the_oldest_kept_cache_gives_way_to_new_writes() {
    let rig = Rig::new(&[("adio_cache_size", "256K"), ON_CLOSE]);
    ["older", "newer"].into_iter().for_each(|name| keep(&rig, name, 0, &pattern(1, 100 * KIB)));
    let (reader, file) = (rig.open_to_read("older"), rig.open("file"));
    file.write_at(0, &pattern(2, 128 * KIB)).unwrap();
    let files: Vec<_> = rig.caches().list().unwrap().into_iter().map(|entry| entry.file.unwrap()).collect();
    assert_eq!((files, rig.stored("file")), (vec![rig.path("newer"), rig.path("file")], vec![]));
    assert!(read(&reader, 0, 100 * KIB) == pattern(1, 100 * KIB));
    close(&[reader, file]).unwrap();
    rig.driver().delete(&rig.path("newer"), &rig.hints).unwrap();
    rig.assert_tidy();
}

#[test]
fn kept_data_is_not_served_once_other_nodes_may_have_written() {
    let store = Arc::new(BytesRead::default());
    let rig = Rig::new(&[]).over(store.clone());
    keep(&rig, "file", 0, b"kept");
    let two_nodes = Rig { nodes: 2, ..rig.clone() };
    let unseen = two_nodes.open("file");
    assert_eq!((read(&unseen, 0, 4), store.0.swap(0, SeqCst)), (b"kept".to_vec(), 4));
    unseen.close().unwrap();
    let (spread, synced) = (two_nodes.with(&[("adio_cache", "relaxed")]).open("file"), rig.open_to_read("file"));
    assert_eq!((read(&spread, 0, 4), store.0.load(SeqCst)), (b"kept".to_vec(), 0));
    spread.read_cache().unwrap().discard();
    synced.sync().unwrap();
    assert_eq!([read(&spread, 0, 4), read(&synced, 0, 4)], [b"kept"; 2]);
    assert_eq!(store.0.load(SeqCst), 8);
}

#[test]
fn kept_data_follows_its_file_through_a_rename_before_or_after_the_close() {
    for is_early in [false, true] {
        let store = Arc::new(BytesRead::default());
        let rig = Rig::new(&[KEEP]).over(store.clone());
        let (file, rename) = (rig.open("next"), || fs::rename(rig.path("next"), rig.path("last")).unwrap());
        file.write_at(0, b"kept").unwrap();
        is_early.then(rename);
        file.close().unwrap();
        await_sealing();
        (!is_early).then(rename);
        keep(&rig, "next", 0, b"a successor");
        assert_eq!((read(&rig.open_to_read("last"), 0, 4), store.0.load(SeqCst)), (b"kept".to_vec(), 0));
        fs::write(rig.path("last"), b"KEPT").unwrap();
        assert_eq!(read(&rig.open_to_read("last"), 0, 4), b"KEPT");
    }
}

#[test]
fn a_file_is_staged_in_as_far_as_there_is_room() {
    let (store, data) = (Arc::new(BytesRead::default()), pattern(1, 2500 * KIB));
    let rig = Rig::new(&[]).over(store.clone());
    fs::write(rig.path("file"), &data).unwrap();
    for (limit, missing) in [(Some(2 << 20), 452 * KIB), (None, 0)] {
        let entry = rig.caches().stage(&rig.path("file"), limit, Arc::new(|_, _| {})).unwrap();
        assert_eq!((entry.status, entry.problems.is_empty()), (Status::Kept, missing == 0));
        assert!(read(&rig.open_to_read("file"), 0, 9999 * KIB) == data);
        assert_eq!((store.0.swap(0, SeqCst), rig.caches().list().unwrap().len()), (missing as u64, 1));
    }
    rig.driver().delete(&rig.path("file"), &rig.hints).unwrap();
    rig.assert_tidy();
}

#[test]
fn a_file_that_lacks_orphaned_data_is_not_staged_in() {
    let rig = Rig::new(&[]);
    rig.orphan("file", &[(0, b"data")]);
    let error = rig.caches().stage(&rig.path("file"), None, Arc::new(|_, _| {})).unwrap_err();
    assert!(error.cause().contains("orphaned"), "{error}");
    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
}
