//! When a file has a mark, and what that says.

use fastrand::Rng;

use super::*;
use crate::marking::mark::{Holder, Mark, Stage};
use crate::marking::site::MarkSite;
use crate::marking::waiting::{Until, abandoned};

fn holders(rig: &Rig) -> Vec<Holder> {
    MarkSite::at(&rig.path("file")).unwrap().list().unwrap().holders()
}

fn sample() -> Holder {
    let (host, job, root) = ("node-7".into(), "a,b".into(), Some("/local/my disk".into()));
    Holder {
        token: 0xA1,
        stage: Stage::Parked,
        beat: 2,
        nodes: 3,
        since: 4,
        is_busy: true,
        until: 5,
        size: 6,
        born: 7,
        host,
        job,
        root,
    }
}

/// In attributes, and beside the file.
const JOB_SIZES: [usize; 2] = [1, 100];

#[test]
fn a_file_is_marked_from_its_first_cached_write_until_a_sync_or_close() {
    for nodes in JOB_SIZES {
        let rig = Rig { nodes, ..Rig::new(&[ON_CLOSE]) };
        let file = rig.open("file");
        for end in [<dyn Handle>::sync, <dyn Handle>::close] {
            assert_eq!(holders(&rig), []);
            file.write_at(0, b"data").unwrap();
            assert!(
                matches!(&holders(&rig)[..], [holder] if holder.root == Some(rig.root()) && holder.stage == Stage::Open)
            );
            end(&*file).unwrap();
        }
        assert_eq!((holders(&rig), fs::read_dir(&rig.home).unwrap().count()), (vec![], 2));
    }
}

#[test]
fn a_file_that_takes_no_mark_is_not_cached() {
    let rig = Rig { nodes: JOB_SIZES[1], ..Rig::new(&[ON_CLOSE]) };
    let file = rig.open("file");
    fs::write(rig.path(&format!(".adio-{:x}", rig.path("file").metadata().unwrap().ino())), "in the way").unwrap();
    file.write_at(0, b"data").unwrap();
    assert_eq!(rig.stored("file"), b"data");
    file.close().unwrap();
    rig.assert_tidy();
}

#[test]
fn a_holder_on_another_node_is_alive_while_it_renews_its_mark() {
    let rig = Rig::new(&[ON_CLOSE]);
    let (file, site) = (rig.open("file"), MarkSite::at(&rig.path("file")).unwrap());
    file.write_at(0, b"data").unwrap();
    site.set(Holder { stage: Stage::Open, until: crate::journal::stamp::now(), born: 0, ..sample() }).unwrap();
    let lost = abandoned(&site, holders(&rig), Until::Flushed);
    assert_eq!(lost.iter().map(|holder| holder.token).collect::<Vec<_>>(), [sample().token]);
    file.close().unwrap();
}

#[test]
fn a_closed_file_that_is_taken_over_is_flushed_no_further() {
    let outage = Outage::of(libc::ENOSPC);
    let rig = Rig::new(&[DEFERRED, ON_CLOSE]).over(outage.clone());
    let (file, site) = (rig.open("file"), MarkSite::at(&rig.path("file")).unwrap());
    file.write_at(0, b"old").and_then(|()| file.close()).unwrap();
    while !holders(&rig).is_empty() {
        site.remove_holders(&site.list().unwrap(), |holder| holder.stage == Stage::Failing).unwrap();
    }
    // An attempt that has passed its look at the mark must have failed.
    std::thread::sleep(std::time::Duration::from_millis(500));
    fs::write(rig.path("file"), "new").unwrap();
    outage.end();
    assert!(rig.try_open("file", 1).is_err());
    assert_eq!(rig.stored("file"), b"new");
}

#[test]
fn a_renewal_does_not_put_back_a_mark_that_was_removed_after_its_listing() {
    for nodes in JOB_SIZES.map(|nodes| nodes as u64) {
        let rig = Rig::new(&[]);
        fs::write(rig.path("file"), "").unwrap();
        let (site, holder) = (MarkSite::at(&rig.path("file")).unwrap(), Holder { nodes, born: 0, ..sample() });
        site.set(holder.clone()).unwrap();
        let listing = site.list().unwrap();
        assert!(site.remove_holders(&listing, |_| true).unwrap());
        assert!(!site.renew(&listing, Holder { beat: 3, ..holder }).unwrap());
        assert_eq!((holders(&rig), fs::read_dir(&rig.home).unwrap().count()), (vec![], 2));
    }
}

#[test]
fn a_mark_has_the_fields_of_the_manual_and_leaves_out_what_does_not_fit() {
    let name = "held,a1,parked,2,3,4,1,5,6,7,node-7,a%2Cb,%2Flocal%2Fmy%20disk";
    assert_eq!((Mark::Held(sample()).to_string(), Mark::parse(name)), (name.into(), Some(Mark::Held(sample()))));
    let long = Mark::Held(Holder { root: Some("/long".repeat(50).into()), ..sample() }).to_string();
    assert_eq!(Mark::parse(&long), Some(Mark::Held(Holder { root: None, ..sample() })));
}

#[test]
fn whatever_is_read_as_a_mark_is_written_back_as_one_that_fits() {
    let (mut random, mut accepted) = (Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let mut fields: Vec<_> = Mark::Held(sample()).to_string().split(',').map(str::to_owned).collect();
        let piece = random.choice(["", "f", "%", "%ff", "%00", "%2F", "é", ",", "-"]).unwrap();
        fields[random.usize(1..13)] = piece.repeat(random.usize(..90) >> random.usize(..8));
        let Some(mark) = Mark::parse(&fields.join(",")) else { continue };
        let name = mark.to_string();
        assert!(name.len() <= 245 && !name.contains(['/', '\0']) && Mark::parse(&name).is_some(), "{name}");
        accepted += 1;
    }
    assert!(accepted > 1000);
}
