//! The driver against a scripted kernel. Numbers and offsets are spelled out here, as `lustre_user.h` gives them.

mod composite;
mod lock_ahead;

use adio_core::driver::Stripes;

use super::*;
use crate::striped::fake::{Mount, Reply};

const MAGIC_V1: u32 = 0x0BD1_0BD0;
const MAGIC_V3: u32 = 0x0BD3_0BD0;

const STRIPING: &[(&str, &str)] = &[("striping_unit", "2M"), ("striping_factor", "5")];

fn layout(magic: u32, size: u32, count: u16) -> Reply {
    Ok([&magic.to_le_bytes()[..], &[0; 20], &size.to_le_bytes(), &count.to_le_bytes()].concat())
}

fn mount(replies: impl IntoIterator<Item = Reply>) -> Mount {
    Mount::new(FileSystem::Lustre, replies)
}

#[test]
fn a_new_file_gets_the_layout_of_the_hints() {
    let mount = mount([Ok(vec![]), layout(MAGIC_V1, 2 << 20, 4)]);
    let file = mount.open::<Lustre>(Create::Exclusive, STRIPING).unwrap();
    assert_eq!(file.facts().stripes, Some(Stripes { size: 2 << 20, count: 4 }), "what was granted counts");
    let [set, get] = mount.calls();
    assert_eq!((set.request, get.request), (0x4008_669A, 0x4008_669B));
    assert_eq!(set.argument[..8], [0xD0, 0x0B, 0xD1, 0x0B, 1, 0, 0, 0]);
    assert_eq!(set.argument[8..24], [0; 16]);
    assert_eq!(set.argument[24..32], [0, 0, 0x20, 0, 5, 0, 0xFF, 0xFF]);
    assert_eq!(get.argument[..32], [&[0xD0, 0x0B, 0xD6, 0x0B][..], &[0; 28]].concat());
    assert!(set.argument.len().min(get.argument.len()) >= 1 << 20);
    assert_ne!(set.flags & libc::O_ASYNC, 0);
    assert_eq!(mount.warnings(), "");
}

#[test]
fn a_unit_that_lustre_would_refuse_does_not_cost_the_other_hints() {
    let mount = mount([Ok(vec![]), layout(MAGIC_V3, 1 << 20, 1)]);
    let file = mount.open::<Lustre>(Create::IfMissing, &[("striping_unit", "1000"), ("start_iodevice", "7")]);
    assert_eq!(file.unwrap().facts().first_target, Some(7));
    let [set, _] = mount.calls();
    assert_eq!(set.argument[24..32], [0, 0, 0, 0, 0, 0, 7, 0]);
    assert!(mount.warnings().contains("ignoring striping_unit=1000: lustre needs a multiple of 64 KiB"));
}

#[test]
fn a_refused_layout_leaves_a_file_with_the_default_one() {
    for (errno, warns) in [(libc::EINVAL, true), (libc::ENOSPC, true), (libc::EEXIST, false)] {
        let mount = mount([Err(errno), layout(MAGIC_V1, 1 << 20, 1)]);
        let file = mount.open::<Lustre>(Create::Exclusive, STRIPING).unwrap();
        assert_eq!(file.facts().stripes, Some(Stripes { size: 1 << 20, count: 1 }));
        let [_, get] = mount.calls();
        assert_eq!(get.flags & libc::O_ASYNC, 0, "the file must be opened again");
        assert_eq!(mount.warnings().contains("striping was not applied"), warns);
    }
}

#[test]
fn odd_layouts_give_facts_that_are_safe_to_divide_by() {
    let stripes = |reply| mount([reply]).open::<Lustre>(Create::IfMissing, &[]).unwrap().facts().stripes;
    assert_eq!(stripes(Err(libc::ENODATA)), None);
    assert_eq!(stripes(layout(MAGIC_V1, 1 << 20, 0)), None, "data on the metadata target");
    assert_eq!(stripes(layout(0x0BD7_0BD0, 1 << 20, 2)), None, "a foreign layout");
    assert_eq!(stripes(layout(MAGIC_V3, 1 << 20, 0x7000)), Some(Stripes { size: 1 << 20, count: 2000 }));
}

#[test]
fn another_file_system_is_sent_no_ioctl() {
    let mount = Mount::new(FileSystem::BeeGfs, []);
    assert_eq!(mount.open::<Lustre>(Create::IfMissing, STRIPING).unwrap().facts().stripes, None);
    let [] = mount.calls();
    assert!(mount.warnings().contains("striping was not applied: the file is not on lustre"));
}

#[test]
fn minus_one_asks_for_all_targets_and_overstriping_for_more() {
    let sent = |settings: &[(&str, &str)]| {
        let mount = mount([Ok(vec![]), layout(MAGIC_V1, 1 << 20, 640)]);
        assert_eq!(mount.open::<Lustre>(Create::Exclusive, settings).unwrap().facts().stripes.unwrap().count, 640);
        let [set, _] = mount.calls();
        [&set.argument[4..8], &set.argument[28..30]].concat()
    };
    assert_eq!(sent(&[("striping_factor", "-1")]), [1, 0, 0, 0, 0xFF, 0xFF]);
    assert_eq!(sent(&[("overstriping_factor", "640")]), [1, 2, 0, 0, 0x80, 2]);
    assert_eq!(sent(&[("overstriping_factor", "640"), ("striping_factor", "4")]), [1, 2, 0, 0, 0x80, 2]);
}

#[test]
fn a_client_without_composite_layouts_is_asked_for_a_plain_one() {
    let mount = mount([Err(libc::EINVAL), layout(MAGIC_V1, 1 << 20, 3)]);
    let file = mount.open::<Lustre>(Create::IfMissing, &[]).unwrap();
    assert_eq!(file.facts().stripes, Some(Stripes { size: 1 << 20, count: 3 }));
    let [_, again] = mount.calls();
    assert_eq!(again.argument[..32], [&[0xD0, 0x0B, 0xD1, 0x0B][..], &[0; 28]].concat());
}
