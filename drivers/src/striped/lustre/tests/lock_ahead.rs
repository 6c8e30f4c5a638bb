use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};

use adio_core::Direction::{Read, Write};

use super::*;
use crate::striped::fake::Ioctl;

const MIB: u64 = 1 << 20;
const WRITES: (&str, &str) = ("romio_lustre_cb_lock_ahead_write", "1");
const READS: (&str, &str) = ("romio_lustre_cb_lock_ahead_read", "1");

/// An open file whose later ioctls get `replies`, and the descriptor of that open.
fn open(settings: &[(&str, &str)], replies: &[Reply]) -> (Mount, Arc<dyn Handle>, RawFd) {
    let mount = mount([layout(MAGIC_V1, 1 << 20, 4)].into_iter().chain(replies.iter().cloned()));
    let file = mount.open::<Lustre>(Create::Exclusive, settings).unwrap();
    let [get] = mount.calls();
    (mount, file, get.descriptor)
}

fn granted(calls: usize) -> Vec<Reply> {
    vec![Ok(vec![]); calls]
}

/// Every fourth MiB, without end.
fn chunks() -> impl Iterator<Item = Range<u64>> {
    (0..).map(|round| (4 * round + 1) * MIB..(4 * round + 2) * MIB)
}

/// The `lla_start` and `lla_end` of each advice.
fn extents(call: &Ioctl) -> Vec<[u64; 2]> {
    let bound = |advice, offset| u64::from_le_bytes(crate::striped::field(advice, offset));
    call.argument[32..].chunks(32).map(|advice| [bound(advice, 8), bound(advice, 16)]).collect()
}

/// Points one of the handle's descriptors at another file, to see which accesses go through it.
fn divert(descriptor: RawFd) -> File {
    let other = tempfile::tempfile().unwrap();
    // SAFETY: both are open, and the handle that owns `descriptor` is still left with an open file.
    assert_eq!(unsafe { libc::dup2(other.as_raw_fd(), descriptor) }, descriptor);
    other
}

#[test]
fn the_records_are_those_of_the_header() {
    let (mount, file, first_open) = open(&[WRITES, READS, ("adio_lock_ahead_extents", "2")], &granted(3));
    file.lock_ahead(Write, &mut chunks());
    file.lock_ahead(Read, &mut chunks());
    let [no_expand, write, read] = mount.calls();
    assert_eq!([no_expand.request, write.request, read.request], [0x8020_66FA; 3]);
    let header = |count| [&[0xE0, 0x1C, 0xDF, 0x1A, count][..], &[0; 27]].concat();
    assert_eq!(no_expand.argument, [&header(1)[..], &[3], &[0; 31]].concat());
    let advice = |mode, mib: u8| {
        let (start, end) = ([0, 0, mib << 4, 0, 0, 0, 0, 0], [0xFF, 0xFF, (mib << 4) | 0xF, 0, 0, 0, 0, 0]);
        [[4, 0, mode, 0, 1, 0, 0, 0], start, end, [0; 8]].concat()
    };
    assert_eq!(write.argument, [header(2), advice(2, 1), advice(2, 5)].concat());
    assert_eq!(read.argument, [header(2), advice(1, 1), advice(1, 5)].concat());
    assert_eq!(no_expand.target, mount.path());
    assert_ne!(no_expand.descriptor, first_open);
}

#[test]
fn neighbours_make_one_extent_and_a_long_list_several_calls() {
    let (mount, file, _) = open(&[WRITES, ("adio_lock_ahead_extents", "1024")], &granted(4));
    file.lock_ahead(Write, &mut [0..10, 10..20, 25..25, 30..31].into_iter());
    file.lock_ahead(Write, &mut chunks());
    let [_, short, most, rest] = mount.calls();
    assert_eq!(extents(&short), [[0, 19], [30, 31]], "Lustre refuses an extent whose last byte is its first");
    assert_eq!((&most.argument[4..8], extents(&most).len()), (&[0xFF, 3, 0, 0][..], 1023));
    assert_eq!(extents(&rest), [[4093 * MIB, 4094 * MIB - 1]]);
}

#[test]
fn nothing_is_sent_unasked() {
    for (settings, direction) in [(&[][..], Write), (&[READS], Write), (&[WRITES], Read)] {
        let (mount, file, _) = open(settings, &[]);
        file.lock_ahead(direction, &mut chunks());
        file.lock_ahead(Write, &mut std::iter::empty());
        let [] = mount.calls();
    }
}

#[test]
fn only_the_chunks_of_the_call_go_without_wide_locks() {
    let (mount, file, _) = open(&[WRITES], &granted(2));
    file.lock_ahead(Write, &mut [10..20, 40..50].into_iter());
    let [no_expand, _] = mount.calls();
    let exact = divert(no_expand.descriptor);
    let is_exact = |range: Range<u64>| {
        exact.set_len(0).unwrap();
        file.write_at(range.start, &vec![1; range.count()]).unwrap();
        exact.metadata().unwrap().len() > 0
    };
    assert_eq!([0..5, 15..25, 50..55].map(is_exact), [false; 3], "not within a chunk");
    assert_eq!([40..50, 10..12, 14..20].map(is_exact), [true; 3]);
    assert_eq!([40..50, 10..12].map(is_exact), [false; 2], "served already");
}

#[test]
fn both_opens_see_one_file() {
    let (mount, file, _) = open(&[WRITES, READS], &granted(3));
    std::fs::rename(mount.path(), mount.path().with_file_name("moved")).unwrap();
    file.lock_ahead(Write, &mut std::iter::once(0..4));
    file.write_at(0, b"abcd").unwrap();
    file.write_at(4, b"ef").unwrap();
    file.lock_ahead(Read, &mut std::iter::once(0..8));
    let mut found = [0; 8];
    assert_eq!((file.read_at(0, &mut found).unwrap(), &found), (6, b"abcdef\0\0"));
    file.close().unwrap();
    let [_, _, _] = mount.calls();
}

#[test]
fn a_refusal_ends_it_with_one_note() {
    for replies in [vec![Err(libc::ENOTTY)], vec![Ok(vec![]), Err(libc::EOPNOTSUPP)]] {
        let (mount, file, first_open) = open(&[WRITES, READS], &replies);
        [Write, Write, Read].into_iter().for_each(|direction| file.lock_ahead(direction, &mut chunks()));
        assert!(matches!(&mount.notes()[..], [note] if note.contains("no more lock-ahead")), "{:?}", mount.notes());
        let ordinary = divert(first_open);
        file.write_at(MIB, b"x").unwrap();
        assert_eq!((ordinary.metadata().unwrap().len(), mount.warnings()), (MIB + 1, String::new()));
    }
}

#[test]
fn the_advice_passes_through_the_layers() {
    let folder = tempfile::tempdir().unwrap();
    let cache = [("adio_cache", "enable"), ("adio_cache_path", folder.path().to_str().unwrap())];
    for settings in [&[("romio_ds_write", "enable")][..], &cache] {
        let (mount, file, _) = open(&[WRITES], &granted(2));
        let mut hints = Hints::default();
        settings.iter().for_each(|(key, value)| hints.set(key, value, adio_core::hints::Scope::Open).unwrap());
        let mut store = file.capabilities().for_one_node();
        store.coherent = hints.adio_cache_path.is_some();
        let file = crate::Stack.layer(file, &mount.path(), &OpenOptions::new(Create::Never, &hints), store).unwrap();
        assert_eq!(file.cache().is_some(), hints.adio_cache_path.is_some());
        file.lock_ahead(Write, &mut chunks());
        let [_, locks] = mount.calls();
        assert_eq!(extents(&locks).len(), 500);
        file.close().unwrap();
    }
}
