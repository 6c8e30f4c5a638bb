//! What recovery accepts, what it refuses, and what it reports.

use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use super::*;
use crate::journal::format::{Header, Journal, RING_AT, STATE_AT};

fn writable(rig: &Rig) -> fs::File {
    fs::File::options().write(true).open(rig.path("file")).unwrap()
}

fn touch_later(rig: &Rig, seconds: u64) {
    writable(rig).set_modified(SystemTime::now() + Duration::from_secs(seconds)).unwrap();
}

#[track_caller]
fn assert_problem(entries: &[Entry], status: Status, problem: &str) {
    assert!(statuses(entries) == [status] && entries[0].problems.concat().contains(problem), "{entries:?}");
}

#[test]
fn stale_data_needs_force() {
    type Change = fn(&Rig);
    let changes: [(Change, &str); 6] = [
        (|rig| fs::write(rig.path("file"), b"a newer file").unwrap(), "was changed"),
        (|rig| touch_later(rig, 1), "was changed"),
        (|rig| writable(rig).set_modified(SystemTime::UNIX_EPOCH).unwrap(), "was changed"),
        (
            |rig| {
                fs::write(rig.path("new"), b"old").and_then(|()| fs::rename(rig.path("new"), rig.path("file"))).unwrap()
            },
            "replaced",
        ),
        (|rig| fs::remove_file(rig.path("file")).unwrap(), "cannot find"),
        (|rig| rig.with(&[("adio_cache", "disable")]).open("file").close().unwrap(), "opened for writing"),
    ];
    for (change, problem) in changes {
        let rig = Rig::new(&[]);
        fs::write(rig.path("file"), b"old").unwrap();
        rig.orphan("file", &[(0, b"stale")]);
        change(&rig);
        let before = fs::read(rig.path("file")).ok();
        assert_problem(&rig.caches().list().unwrap(), Status::Stale, problem);
        assert_problem(&rig.recover(false), Status::Stale, problem);
        assert_eq!(fs::read(rig.path("file")).ok(), before);
        assert_eq!(statuses(&rig.recover(true)), [Status::Flushed]);
        assert!(rig.stored("file").starts_with(b"stale"));
        rig.assert_tidy();
    }
}

#[test]
fn a_reader_and_a_change_of_permissions_leave_an_orphan_valid() {
    let rig = Rig::new(&[]);
    rig.orphan("file", &[(0, b"data")]);
    rig.open_to_read("file").close().unwrap();
    writable(&rig).set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
}

#[test]
fn within_a_lease_only_the_jobs_own_bytes_are_accepted() {
    for (found, status) in [(b"ol\0\0", Status::Orphaned), (b"oNEW", Status::Orphaned), (b"oNE!", Status::Stale)] {
        let gate = Gate::holding(&[Call::Write]);
        let (rig, crash) = (Rig::new(&[ON_CLOSE]).over(gate.clone()), Rig::new(&[]));
        let file = rig.open("file");
        file.write_at(0, b"old").and_then(|()| file.write_at(1, b"NEW")).unwrap();
        file.cache().unwrap().submit_range(0..9);
        gate.wait_until_held(1);
        // A copy of the cache is what a kill in the middle of this flush would leave.
        assert!(
            std::process::Command::new("cp").arg("-a").args([rig.private(), crash.root()]).status().unwrap().success()
        );
        let seen = writable(&rig).metadata().unwrap().modified().unwrap();
        writable(&rig)
            .write_all_at(found, 0)
            .and_then(|()| writable(&rig).set_modified(seen + Duration::from_millis(1)))
            .unwrap();
        assert_eq!(statuses(&crash.caches().list().unwrap()), [status]);
        gate.open();
    }
}

#[test]
fn the_nodes_of_a_job_recover_one_after_the_other() {
    let nodes = [Rig::new(&[]), Rig::new(&[])].map(|rig| Rig { nodes: 2, ..rig });
    let path = nodes[0].path("file");
    nodes[0].orphan(path.to_str().unwrap(), &[(0, b"even")]);
    nodes[1].orphan(path.to_str().unwrap(), &[(4, b"odd")]);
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
fn a_job_on_several_nodes_has_a_lease_that_ends() {
    let rig = Rig { nodes: 2, ..Rig::new(&[]) };
    rig.orphan("file", &[(0, b"data")]);
    touch_later(&rig, 6);
    assert_problem(&rig.caches().list().unwrap(), Status::Stale, "was changed");
}

#[test]
fn two_orphans_of_one_file_are_judged_before_either_is_replayed() {
    let (rig, elsewhere) = (Rig::new(&[]), Rig::new(&[]));
    rig.orphan("file", &[(0, b"one")]);
    let second = elsewhere.orphan(rig.path("file").to_str().unwrap(), &[(3, b"two")]);
    fs::rename(&second, rig.private().join(second.file_name().unwrap())).unwrap();
    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed; 2]);
    assert_eq!(rig.stored("file"), b"onetwo");
}

#[test]
fn a_live_cache_is_left_alone() {
    let rig = Rig::new(&[ON_CLOSE]);
    let file = rig.open("file");
    file.write_at(0, b"data").unwrap();
    for entries in [rig.caches().list().unwrap(), rig.recover(true), rig.caches().discard(true).unwrap()] {
        assert_eq!((statuses(&entries), entries[0].bytes), (vec![Status::Live], 4));
    }
    assert_eq!(rig.stored("file"), b"");
    file.close().unwrap();
    assert_eq!(rig.stored("file"), b"data");
}

#[test]
fn damage_is_named_and_only_the_rest_is_copied() {
    type Damage = fn(&Path);
    let cases: [(Damage, &str, &[u8]); 8] = [
        (|cache| flip_byte(&cache.join("data.0"), 5), "bytes 2..6 are damaged in data.0", b"aa\0\0\0\0cc"),
        (|cache| fs::write(cache.join("data.0"), b"aaaabbbbc").unwrap(), "bytes 6..8 are cut short", b"aabbbb"),
        (|cache| fs::remove_file(cache.join("data.0")).unwrap(), "bytes 0..4 are missing", b""),
        (|cache| flip_byte(&cache.join("journal"), RING_AT as usize + 130), "bytes 8320..8384 are damaged", b"aabbbb"),
        (|cache| flip_byte(&cache.join("journal"), 100), "header is damaged", b""),
        (|cache| flip_byte(&cache.join("journal"), STATE_AT as usize), "state is damaged", b""),
        (|cache| fs::write(cache.join("journal"), b"").unwrap(), "journal is empty", b""),
        (|cache| fs::remove_file(cache.join("journal")).unwrap(), "journal is missing", b""),
    ];
    for (damage, problem, stored) in cases {
        let rig = Rig::new(&[("adio_cache_size", "64K")]);
        damage(&rig.orphan("file", &[(0, b"aaaa"), (2, b"bbbb"), (6, b"cc")]));
        for force in [false, true] {
            assert_problem(&rig.recover(force), Status::Damaged, problem);
            assert_eq!(rig.stored("file"), stored, "{problem}");
        }
        assert_eq!(statuses(&rig.caches().discard(false).unwrap()), [Status::Discarded]);
        rig.assert_tidy();
    }
}

#[test]
fn an_unknown_version_is_refused_and_left_untouched() {
    let rig = Rig::new(&[("adio_cache_size", "64K")]);
    let journal = rig.orphan("file", &[(0, b"data")]).join("journal");
    flip_byte(&journal, 8);
    let before = fs::read(&journal).unwrap();
    rig.open("file").close().unwrap();
    for entries in [rig.recover(true), rig.caches().discard(false).unwrap()] {
        assert_problem(&entries, Status::Unknown, "version 18");
    }
    assert!(fs::read(&journal).unwrap() == before && rig.stored("file").is_empty());
    assert_eq!(statuses(&rig.caches().discard(true).unwrap()), [Status::Discarded]);
}

#[test]
fn caches_are_chosen_by_their_file_or_their_name() {
    let rig = Rig::new(&[]);
    let [_, second, _] = ["a", "b", "c"].map(|name| rig.orphan(name, &[(0, b"data")]));
    let chosen = Recovery::new(&rig.root(), &[rig.path("a"), second.file_name().unwrap().into()], DRIVERS).unwrap();
    assert_eq!(statuses(&chosen.discard(false).unwrap()), [Status::Discarded; 2]);
    assert_eq!(rig.caches().list().unwrap().pop().unwrap().file, Some(rig.path("c")));
}

#[test]
fn a_renamed_file_gets_its_data_and_its_successor_does_not() {
    let rig = Rig::new(&[]);
    rig.orphan("next", &[(0, b"data")]);
    fs::rename(rig.path("next"), rig.path("done")).unwrap();
    let successor = rig.open("next");
    successor.write_at(0, b"new").and_then(|()| successor.close()).unwrap();
    let caches_of = |name| Recovery::new(&rig.root(), &[rig.path(name)], DRIVERS).unwrap();
    assert_eq!(statuses(&caches_of("next").discard(false).unwrap()), []);
    assert_eq!(statuses(&caches_of("done").flush(false, Arc::new(|_, _| {})).unwrap()), [Status::Flushed]);
    assert_eq!((rig.stored("done"), rig.stored("next")), (b"data".to_vec(), b"new".to_vec()));
}

#[test]
fn a_file_that_awaits_its_turn_cannot_be_opened_and_is_judged_again() {
    let rig = Rig::new(&[]);
    ["first", "second"].into_iter().for_each(|name| drop(rig.orphan(name, &[(0, b"old")])));
    let meddler = rig.clone();
    let meanwhile = Arc::new(move |_, _| {
        let refusal = meddler.try_open("second", 1).err().map(|error| error.kind());
        assert_eq!(refusal, Some(adio_core::ErrorKind::FileInUse));
        fs::write(meddler.path("second"), b"newer").unwrap();
    });
    assert_eq!(statuses(&rig.caches().flush(false, meanwhile).unwrap()), [Status::Flushed, Status::Stale]);
    assert_eq!(rig.stored("second"), b"newer");
}

#[test]
fn a_restored_time_still_outdates_an_earlier_job() {
    let (earlier, later) = (Rig::new(&[]), Rig { nodes: 2, ..Rig::new(&[]) });
    fs::write(earlier.path("file"), b"...").unwrap();
    earlier.orphan("file", &[(0, b"old")]);
    later.orphan(earlier.path("file").to_str().unwrap(), &[(0, b"new")]);
    assert_eq!(
        [later.recover(false), earlier.recover(false)].map(|entries| entries[0].status),
        [Status::Flushed, Status::Stale]
    );
    assert_eq!(earlier.stored("file"), b"new");
}

#[test]
fn the_stamps_of_a_plugins_file_are_not_trusted() {
    let rig = Rig::new(&[("adio_cache_size", "64K")]);
    let path = rig.orphan("file", &[(0, b"data")]).join("journal");
    let mut bytes = fs::read(&path).unwrap();
    let header = Header { driver: "stripe".into(), ..Journal::decode(&bytes).unwrap().header };
    bytes.splice(..STATE_AT as usize, header.encode().unwrap());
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
    state.seen = crate::journal::stamp::Stamp::at(&rig.path("file")).unwrap();
    let front = [Header { path: rig.path("file"), ..header }.encode().unwrap(), state.encode().to_vec()].concat();
    bytes.splice(..RING_AT as usize, front);
    fs::write(cache.join("journal"), bytes).unwrap();

    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
    let words = (8..8 + 4096_u64).step_by(8).flat_map(|at| (at + 1).to_le_bytes());
    assert!(rig.stored("file").into_iter().eq([0; 8].into_iter().chain(words)));
    rig.assert_tidy();
}

#[test]
fn a_job_on_several_nodes_renews_its_lease_while_it_is_idle() {
    let rig = Rig { nodes: 2, ..Rig::new(&[ON_CLOSE, ("adio_cache_size", "64K")]) };
    let file = rig.open("file");
    file.write_at(0, b"data").unwrap();
    let journal = rig.caches().list().unwrap()[0].folder.join("journal");
    let lease = || Journal::decode(&fs::read(&journal).unwrap()).map(|journal| journal.state.lease).ok();
    let first = lease();
    let mut later = (0..3000).map(|_| std::thread::sleep(Duration::from_millis(20))).map(|()| lease());
    assert!(later.any(|lease| lease > first));
    file.close().unwrap();
}
