//! The recovery of journals of earlier versions. Those before 3 have no mark.

use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use super::recovering::{assert_problem, writable};
use super::*;
use crate::journal::format::{Header, Journal, RING_AT, STATE_AT, VACANT};
use crate::marking::site::MarkSite;

fn older_header(version: u64, header: &Header) -> Vec<u8> {
    let mut block = header.encode().unwrap();
    block.drain(64..88);
    resealed(block, version)
}

fn resealed(mut block: Vec<u8>, version: u64) -> Vec<u8> {
    block.splice(8..16, version.to_le_bytes());
    block.truncate(block.len() - 8);
    block.resize(STATE_AT as usize - 8, 0);
    block.extend(u64::from(crc32fast::hash(&block)).to_le_bytes());
    block
}

impl Rig {
    /// As [`Rig::orphan`], in version 2.
    fn older_orphan(&self, name: &str, writes: &[(u64, &[u8])]) -> PathBuf {
        let cache = self.orphan(name, writes);
        let mut bytes = fs::read(cache.join("journal")).unwrap();
        let header = Journal::decode(&bytes).unwrap().header;
        bytes.splice(..STATE_AT as usize, older_header(2, &header));
        bytes[RING_AT as usize..]
            .as_chunks_mut()
            .0
            .iter_mut()
            .filter(|slot| **slot == VACANT)
            .for_each(|slot| slot.fill(0));
        fs::write(cache.join("journal"), bytes).unwrap();
        MarkSite::at(&self.path(name)).unwrap().retire(header.token, 0).unwrap();
        cache
    }
}

#[test]
fn a_later_writer_on_the_node_outdates_the_cache() {
    let rig = Rig::new(&[]);
    rig.older_orphan("file", &[(0, b"stale")]);
    rig.with(&[UNCACHED]).open("file").close().unwrap();
    assert_problem(&rig.recover(false), Status::Stale, "opened for writing");
    assert_eq!((statuses(&rig.recover(true)), rig.stored("file")), (vec![Status::Flushed], b"stale".to_vec()));
}

#[test]
fn a_journal_that_is_cut_to_its_header_is_damaged() {
    let rig = Rig::new(&[]);
    let journal = rig.older_orphan("file", &[(0, b"data")]).join("journal");
    fs::File::options().write(true).open(journal).unwrap().set_len(RING_AT).unwrap();
    assert_problem(&rig.recover(true), Status::Damaged, "are damaged");
}

#[test]
fn the_nodes_of_a_job_recover_one_after_the_other() {
    let nodes = [Rig::new(&[]), Rig::new(&[])].map(|rig| Rig { nodes: 2, ..rig });
    let path = nodes[0].path("file");
    nodes[0].older_orphan(path.to_str().unwrap(), &[(0, b"even")]);
    nodes[1].older_orphan(path.to_str().unwrap(), &[(4, b"odd")]);
    // A third node went on flushing a little longer.
    writable(&nodes[0]).write_all_at(b"third", 7).unwrap();
    let crash = SystemTime::now();
    for node in &nodes {
        assert_eq!(statuses(&node.recover(false)), [Status::Flushed]);
        assert!(path.metadata().unwrap().modified().unwrap() <= crash);
    }
    assert_eq!(nodes[0].stored("file"), b"evenoddthird");
}

#[test]
fn two_orphans_of_one_file_are_judged_before_either_is_replayed() {
    let (rig, elsewhere) = (Rig::new(&[]), Rig::new(&[]));
    rig.older_orphan("file", &[(0, b"one")]);
    let second = elsewhere.older_orphan(rig.path("file").to_str().unwrap(), &[(3, b"two")]);
    fs::rename(&second, rig.private().join(second.file_name().unwrap())).unwrap();
    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed; 2]);
    assert_eq!(rig.stored("file"), b"onetwo");
}

#[test]
fn a_file_that_awaits_its_turn_cannot_be_opened_and_is_judged_again() {
    let rig = Rig::new(&[]);
    ["first", "second"].into_iter().for_each(|name| drop(rig.older_orphan(name, &[(0, b"old")])));
    let meddler = rig.clone();
    let meanwhile = Arc::new(move |_, _| {
        let refusal = meddler.try_open("second", 1).err().map(|error| error.kind());
        assert_eq!(refusal, Some(adio_core::ErrorKind::FileInUse));
        fs::write(meddler.path("second"), b"newer").unwrap();
    });
    assert_eq!(
        statuses(&rig.caches().flush(&Request::default(), meanwhile).unwrap()),
        [Status::Flushed, Status::Stale]
    );
    assert_eq!(rig.stored("second"), b"newer");
}

#[test]
fn a_restored_time_still_outdates_an_earlier_job() {
    let (earlier, later) = (Rig::new(&[]), Rig { nodes: 2, ..Rig::new(&[]) });
    fs::write(earlier.path("file"), b"...").unwrap();
    earlier.older_orphan("file", &[(0, b"old")]);
    later.older_orphan(earlier.path("file").to_str().unwrap(), &[(0, b"new")]);
    assert_eq!(
        [later.recover(false), earlier.recover(false)].map(|entries| entries[0].status),
        [Status::Flushed, Status::Stale]
    );
    assert_eq!(earlier.stored("file"), b"new");
}

#[test]
fn the_stamps_of_a_plugins_file_are_not_trusted() {
    let rig = Rig::new(&[("adio_cache_size", "64K")]);
    let path = rig.older_orphan("file", &[(0, b"data")]).join("journal");
    let mut bytes = fs::read(&path).unwrap();
    let header = Header { driver: "stripe".into(), ..Journal::decode(&bytes).unwrap().header };
    bytes.splice(..STATE_AT as usize, older_header(2, &header));
    fs::write(path, bytes).unwrap();
    assert_problem(&rig.recover(false), Status::Stale, "a plugin");
}

/// Two ranks of the released library wrote 4 KiB from byte 8 on, each word its own offset plus one, and were killed.
#[test]
fn a_whole_cache_of_the_released_library_is_recovered() {
    let rig = Rig::new(&[]);
    let cache = folder::Folder::create_cache(&rig.root(), "98e028-8c9f3610-244c04015be4", &rig.faults).unwrap().path();
    // Never regenerate these: caches of version 1 have to stay readable.
    let mut bytes = include_bytes!("version-1/journal").to_vec();
    fs::write(cache.join("data.0"), include_bytes!("version-1/data.0")).unwrap();
    fs::write(cache.join("data.1"), b"").unwrap();
    // Only the name and the stamp of the global file are this test's own.
    fs::write(rig.path("file"), b"").unwrap();
    let Journal { header, mut state, .. } = Journal::decode(&bytes).unwrap();
    assert!(bytes.starts_with(&older_header(1, &header)));
    state.seen = crate::journal::stamp::Stamp::at(&rig.path("file")).unwrap();
    let front = [older_header(1, &Header { path: rig.path("file"), ..header }), state.encode().to_vec()].concat();
    bytes.splice(..RING_AT as usize, front);
    fs::write(cache.join("journal"), bytes).unwrap();

    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
    let words = (8..8 + 4096_u64).step_by(8).flat_map(|at| (at + 1).to_le_bytes());
    assert!(rig.stored("file").into_iter().eq([0; 8].into_iter().chain(words)));
    rig.assert_tidy();
}

// Never regenerate these files.
#[test]
fn the_grown_records_of_version_3_are_recovered() {
    grown_records_are_recovered(3, include_bytes!("version-3/journal"), include_bytes!("version-3/data.0"));
}

#[test]
fn the_grown_records_of_version_4_are_recovered() {
    grown_records_are_recovered(4, include_bytes!("version-4/journal"), include_bytes!("version-4/data.0"));
}

/// The library of that `version` wrote 40 words, 16 bytes apart, each its own offset plus one. The last record has slack.
fn grown_records_are_recovered(version: u64, journal: &[u8], data: &[u8]) {
    let rig = Rig::new(&[("adio_cache_size", "64K")]);
    let cache = rig.orphan("file", &[(0, b"x")]);
    // Only the file, its stamp and its mark are this test's own.
    let (mut bytes, older) = (journal.to_vec(), |header: &Header| resealed(header.encode().unwrap(), version));
    fs::write(cache.join("data.0"), data).unwrap();
    let found = Journal::decode(&bytes).unwrap();
    assert!(found.state.extents().is_empty());
    let own = Journal::decode(&fs::read(cache.join("journal")).unwrap()).unwrap();
    assert!(bytes.starts_with(&older(&found.header)));
    bytes.splice(..RING_AT as usize, [older(&own.header), own.state.encode().to_vec()].concat());
    fs::write(cache.join("journal"), bytes).unwrap();

    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
    let words = (0..79_u64).flat_map(|word| (if word % 2 == 0 { 8 * word + 1 } else { 0 }).to_le_bytes());
    assert!(rig.stored("file").into_iter().eq(words));
    rig.assert_tidy();
}
