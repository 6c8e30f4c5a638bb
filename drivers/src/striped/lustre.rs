//! The `lustre` driver. The numbers and the record are those of `lustre_user.h`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Create, Driver, Handle, OpenOptions};
use adio_core::hints::Hints;
use nix::request_code_write;
use nix::sys::ioctl::ioctl_num_type;

use super::kernel::{Kernel, Linux};
use super::{Dialect, SMALLEST_STRIPE, StripedOpen, Striping, field};
use crate::posix::{FileSystem, PosixFile, Ufs};

const SET_STRIPE: ioctl_num_type = request_code_write!(b'f', 154, size_of::<libc::c_long>());
const GET_STRIPE: ioctl_num_type = request_code_write!(b'f', 155, size_of::<libc::c_long>());
/// With `O_NOCTTY`, which every open has, this makes Lustre leave a new file without a layout.
const DELAY_LAYOUT: i32 = libc::O_ASYNC;

const MAGIC_V1: u32 = 0x0BD1_0BD0;
/// The same record with a pool's name after it.
const MAGIC_V3: u32 = 0x0BD3_0BD0;
const PATTERN_RAID0: u32 = 1;
const ANY_TARGET: u16 = u16::MAX;
/// Counts above this stand for "all targets", in a part of the file that has no objects yet.
const MOST_STRIPES: u16 = 2000;
const SIZE_AT: usize = 24;
const COUNT_AT: usize = 28;
/// Both ioctls may answer with the whole layout: the longer record, and 24 bytes for each stripe.
const ROOM: usize = 48 + 24 * MOST_STRIPES as usize;

/// POSIX calls, with Lustre's stripe layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lustre;

impl Driver for Lustre {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        StripedOpen { kernel: &Linux, path, options }.run::<Self>()
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}

impl Dialect for Lustre {
    const DRIVER: &str = "lustre";
    const FILE_SYSTEM: FileSystem = FileSystem::Lustre;
    const UNIT_RULE: &str = "a multiple of 64 KiB";

    fn takes_unit(unit: u64) -> bool {
        unit.is_multiple_of(SMALLEST_STRIPE)
    }

    fn create(opening: &StripedOpen<'_>, striping: Striping) -> Result<PosixFile> {
        let mut file = PosixFile::open_with_flags(Self::DRIVER, opening.path, opening.options, DELAY_LAYOUT)?;
        let record = [
            &MAGIC_V1.to_ne_bytes()[..],
            &PATTERN_RAID0.to_ne_bytes(),
            &[0; 16],
            &striping.unit.to_ne_bytes(),
            &striping.factor.to_ne_bytes(),
            &striping.first_target.unwrap_or(ANY_TARGET).to_ne_bytes(),
        ];
        match exchange(opening.kernel, &file, SET_STRIPE, record.concat()) {
            Ok(_) => {
                file.facts_mut().first_target = striping.first_target;
                return Ok(file);
            }
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EEXIST | libc::EALREADY)) => opening.keeps_layout(),
            Err(cause) => opening.not_applied(format_args!("Lustre refused the layout: {cause}")),
        }
        // A file without a layout cannot be written; an ordinary open gives it the folder's.
        opening.plainly::<Self>(Create::Never)
    }

    fn layout(kernel: &dyn Kernel, file: &PosixFile) -> io::Result<(u32, u16)> {
        // Asked with this magic, Lustre describes a composite layout by one of its components.
        let reply = exchange(kernel, file, GET_STRIPE, MAGIC_V1.to_ne_bytes().into())?;
        match (u32::from_ne_bytes(field(&reply, 0)), u16::from_ne_bytes(field(&reply, COUNT_AT))) {
            (MAGIC_V1 | MAGIC_V3, count) => Ok((u32::from_ne_bytes(field(&reply, SIZE_AT)), count.min(MOST_STRIPES))),
            (magic, _) => Err(io::Error::other(format!("its kind, {magic:#x}, is unknown"))),
        }
    }
}

fn exchange(
    kernel: &dyn Kernel,
    file: &PosixFile,
    request: ioctl_num_type,
    mut record: Vec<u8>,
) -> io::Result<Vec<u8>> {
    record.resize(ROOM, 0);
    // SAFETY: the record holds no pointer, and has room for the largest answer.
    unsafe { kernel.ioctl(file.descriptor(), request, &mut record) }.map(|()| record)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use adio_core::driver::Stripes;

    use super::super::fake::{Mount, Reply};
    use super::*;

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
        assert_eq!(get.argument[..32], [&[0xD0, 0x0B, 0xD1, 0x0B][..], &[0; 28]].concat());
        assert!(set.argument.len().min(get.argument.len()) >= 48 + 24 * 2000);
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
        assert_eq!(stripes(layout(MAGIC_V3, 1 << 20, 0xFFFF)), Some(Stripes { size: 1 << 20, count: 2000 }));
    }

    #[test]
    fn another_file_system_is_sent_no_ioctl() {
        let mount = Mount::new(FileSystem::BeeGfs, []);
        assert_eq!(mount.open::<Lustre>(Create::IfMissing, STRIPING).unwrap().facts().stripes, None);
        let [] = mount.calls();
        assert!(mount.warnings().contains("striping was not applied: the file is not on lustre"));
    }
}
