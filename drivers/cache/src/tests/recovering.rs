//! What recovery accepts, what it refuses, and what it reports.

use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use super::*;
use crate::journal::format::{Header, Journal, RING_AT, STATE_AT};
use crate::marking::site::MarkSite;

pub fn writable(rig: &Rig) -> fs::File {
    fs::File::options().write(true).open(rig.path("file")).unwrap()
}

fn touch_later(rig: &Rig, seconds: u64) {
    writable(rig).set_modified(SystemTime::now() + Duration::from_secs(seconds)).unwrap();
}

#[track_caller]
pub fn assert_problem(entries: &[Entry], status: Status, problem: &str) {
    assert!(statuses(entries) == [status] && entries[0].problems.concat().contains(problem), "{entries:?}");
}

fn take_over(rig: &Rig) {
    let site = MarkSite::at(&rig.path("file")).unwrap();
    assert!(site.remove_holders(&site.list().unwrap(), |_| true).unwrap());
}

#[test]
fn stale_data_needs_force_which_writes_to_no_other_file() {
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
        (take_over, "taken the file over"),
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
        if ["replaced", "cannot find"].contains(&problem) {
            assert_problem(&rig.recover(true), Status::Stale, "--to");
            assert_eq!(fs::read(rig.path("file")).ok(), before);
            let elsewhere = Request { to: Some(rig.path("file")), ..Request::default() };
            assert_eq!(statuses(&rig.caches().flush(&elsewhere, Arc::new(|_, _| {})).unwrap()), [Status::Flushed]);
        } else {
            assert_eq!(statuses(&rig.recover(true)), [Status::Flushed]);
        }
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
fn a_job_on_several_nodes_has_a_lease_that_ends() {
    let rig = Rig { nodes: 2, ..Rig::new(&[]) };
    rig.orphan("file", &[(0, b"data")]);
    touch_later(&rig, 6);
    assert_problem(&rig.caches().list().unwrap(), Status::Stale, "was changed");
}

#[test]
fn nodes_recover_in_any_order_however_late_and_only_the_last_leaves_the_file_whole() {
    let nodes = [(); 3].map(|()| Rig { nodes: 3, ..Rig::new(&[]) });
    let (path, parts) = (nodes[0].path("file"), [b"aa", b"bb", b"cc"]);
    (0..).zip(&nodes).for_each(|(n, node)| drop(node.orphan(path.to_str().unwrap(), &[(2 * n, parts[n as usize])])));
    let site = MarkSite::at(&path).unwrap();
    assert_eq!(statuses(&nodes[2].recover(false)), [Status::Flushed]);
    // As if the next had come an hour later.
    let (token, listing) =
        (folder::token_of(&nodes[0].caches().list().unwrap()[0].folder.to_string_lossy()), site.list());
    assert_eq!(listing.unwrap().holders().len(), 2);
    writable(&nodes[0]).write_all_at(b"aa", 0).unwrap();
    touch_later(&nodes[0], 3600);
    assert_problem(&nodes[1].caches().list().unwrap(), Status::Stale, "was changed");
    site.retire(token, u64::MAX).unwrap();
    assert_eq!([1, 0].map(|node| nodes[node].recover(false)[0].status), [Status::Flushed; 2]);
    assert_eq!((nodes[0].stored("file"), site.list().unwrap().marks().count()), (b"aabbcc".to_vec(), 0));
}

#[test]
fn a_write_that_lands_after_the_lease_is_known_by_its_bytes() {
    for (landed, status) in [(&b"da"[..], Status::Orphaned), (b"dX", Status::Stale), (b"\0", Status::Stale)] {
        let rig = Rig { nodes: 2, ..Rig::new(&[]) };
        rig.orphan("file", &[(0, b"data")]);
        writable(&rig).write_all_at(landed, 0).unwrap();
        touch_later(&rig, 100);
        assert_eq!(statuses(&rig.caches().list().unwrap()), [status]);
    }
}

#[test]
fn after_a_boot_a_cache_counts_only_if_it_was_synced_after_its_last_write() {
    let reboot = |cache: &Path| {
        let mut bytes = fs::read(cache.join("journal")).unwrap();
        let header = Journal::decode(&bytes).unwrap().header;
        bytes.splice(..STATE_AT as usize, Header { boot: !header.boot, ..header }.encode().unwrap());
        fs::write(cache.join("journal"), bytes).unwrap();
    };
    for (syncs, writes_on, status) in
        [(false, false, Status::Stale), (true, false, Status::Orphaned), (true, true, Status::Stale)]
    {
        let (rig, disk) = (Rig::new(&[ON_CLOSE]), Rig::new(&[]));
        let file = rig.open("file");
        file.write_at(0, b"one").unwrap();
        assert!(!syncs || file.cache().unwrap().sync_locally(false).unwrap());
        assert!(
            std::process::Command::new("cp").arg("-a").args([rig.private(), disk.root()]).status().unwrap().success()
        );
        writes_on.then(|| file.write_at(3, b"two")).transpose().unwrap();
        reboot(&disk.caches().list().unwrap()[0].folder);
        assert_eq!(statuses(&disk.caches().list().unwrap()), [status]);
    }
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
    fn journal(cache: &Path) -> fs::File {
        fs::File::options().write(true).open(cache.join("journal")).unwrap()
    }
    let cases: [(Damage, &str, &[u8]); 11] = [
        (|cache| journal(cache).set_len(RING_AT).unwrap(), "bytes 8192..12288 are damaged", b""),
        (|cache| journal(cache).write_all_at(&[0; 64], RING_AT + 128).unwrap(), "bytes 8320..8384 are", b"aabbbb"),
        (|cache| journal(cache).write_all_at(&[0; 4096], RING_AT).unwrap(), "bytes 8192..8256 are", b""),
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
        assert_problem(&entries, Status::Unknown, "version 21");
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
    assert_eq!(
        statuses(&caches_of("done").flush(&Request::default(), Arc::new(|_, _| {})).unwrap()),
        [Status::Flushed]
    );
    assert_eq!((rig.stored("done"), rig.stored("next")), (b"data".to_vec(), b"new".to_vec()));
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
