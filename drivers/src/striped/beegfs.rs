//! The `beegfs` driver. The numbers and the records are those of `beegfs_client.h`.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Create, Driver, Handle, OpenOptions};
use adio_core::hints::Hints;
use nix::sys::ioctl::ioctl_num_type;
use nix::{request_code_read, request_code_write};

use super::kernel::Linux;
use super::{Dialect, SMALLEST_STRIPE, StripedOpen, Striping, field};
use crate::posix::{FileSystem, PosixFile, Ufs, folder_of, follow_links};

/// A pattern and a chunk size of 32 bits each, then a count of 16, padded.
const INFO_LEN: usize = 12;
/// A pointer to the name, then the mode, the count and the chunk size of 32 bits each, padded.
const CREATE_LEN: usize = (size_of::<usize>() + 12).next_multiple_of(size_of::<usize>());
const GET_STRIPE_INFO: ioctl_num_type = request_code_read!(b'f', 25, INFO_LEN);
const CREATE_WITH_HINTS: ioctl_num_type = request_code_write!(b'f', 27, CREATE_LEN);

/// POSIX calls, with BeeGFS's stripe layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct BeeGfs;

impl BeeGfs {
    /// The same open, on behalf of another `driver`.
    pub(crate) fn open_as(driver: &str, path: &Path, options: &OpenOptions<'_>) -> Result<PosixFile> {
        let (mut file, _) = StripedOpen { kernel: Arc::new(Linux), path, options }.open::<Self>()?;
        file.facts_mut().driver = driver.to_owned();
        Ok(file)
    }
}

impl Driver for BeeGfs {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        StripedOpen { kernel: Arc::new(Linux), path, options }.run::<Self>()
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}

impl Dialect for BeeGfs {
    const DRIVER: &str = "beegfs";
    const FILE_SYSTEM: FileSystem = FileSystem::BeeGfs;
    const UNIT_RULE: &str = "a power of two from 64 KiB";

    fn takes_unit(unit: u64) -> bool {
        unit >= SMALLEST_STRIPE && unit.is_power_of_two()
    }

    fn create(opening: &StripedOpen<'_>, striping: Striping) -> Result<PosixFile> {
        let Err(cause) = create_in_folder(opening, striping) else {
            // BeeGFS has made the file, exclusively; this open must not fail for finding it there.
            return opening.plainly::<Self>(Create::IfMissing);
        };
        // If the reason was no matter of striping, this open meets it too, and names it.
        let file = opening.plainly::<Self>(opening.options.create)?;
        match cause.kind() {
            io::ErrorKind::AlreadyExists => opening.keeps_layout(),
            _ => opening.not_applied(format_args!("BeeGFS refused the layout: {cause}")),
        }
        Ok(file)
    }

    fn layout(opening: &StripedOpen<'_>, file: &PosixFile) -> io::Result<(u32, u16)> {
        let mut reply = [0; INFO_LEN];
        // SAFETY: the record has the size that the request names, and holds no pointer.
        unsafe { opening.kernel.ioctl(file.for_ioctls(), GET_STRIPE_INFO, &mut reply) }?;
        Ok((u32::from_ne_bytes(field(&reply, 4)), u16::from_ne_bytes(field(&reply, 8))))
    }
}

fn create_in_folder(opening: &StripedOpen<'_>, striping: Striping) -> io::Result<()> {
    // As in `open(2)`, only an exclusive creation stops at a link.
    let path = match opening.options.create {
        Create::Exclusive => opening.path.to_owned(),
        _ => follow_links(opening.path),
    };
    // `file_name` would read "data/" and "data/." as "data".
    let name = path.file_name().filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()));
    let name = CString::new(name.ok_or(io::ErrorKind::IsADirectory)?.as_bytes())?;
    let folder = File::open(folder_of(&path))?;
    let fields = [
        &name.as_ptr().expose_provenance().to_ne_bytes()[..],
        &opening.options.hints.file_perm.0.to_ne_bytes(),
        &u32::from(striping.factor).to_ne_bytes(),
        &striping.unit.to_ne_bytes(),
    ];
    let mut record = fields.concat();
    record.resize(CREATE_LEN, 0);
    // SAFETY: the record has the size that the request names, and `name` outlives the call.
    unsafe { opening.kernel.ioctl(&folder, CREATE_WITH_HINTS, &mut record) }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::ffi::CStr;

    use adio_core::ErrorKind;
    use adio_core::driver::Stripes;

    use super::super::fake::{Mount, Reply};
    use super::*;

    const STRIPING: &[(&str, &str)] = &[("striping_unit", "1M"), ("striping_factor", "6"), ("file_perm", "0640")];

    fn layout() -> Reply {
        Ok(vec![1, 0, 0, 0, 0, 0, 8, 0, 4, 0, 0xEE, 0xEE])
    }

    /// A mount that creates the file that it is asked for, as BeeGFS does.
    fn mount(replies: impl IntoIterator<Item = Reply>) -> Mount {
        Mount::new(FileSystem::BeeGfs, replies).on_success(|call| {
            if call.request == CREATE_WITH_HINTS {
                let name = std::ptr::with_exposed_provenance(usize::from_ne_bytes(field(&call.argument, 0)));
                // SAFETY: the driver promises a C string that lives through the call.
                File::create_new(call.target.join(unsafe { CStr::from_ptr(name) }.to_str().unwrap())).unwrap();
            }
        })
    }

    #[test]
    fn a_new_file_is_made_through_its_folder() {
        let mount = mount([Ok(vec![]), layout()]);
        let file = mount.open::<BeeGfs>(Create::Exclusive, STRIPING).unwrap();
        assert_eq!(file.facts().stripes, Some(Stripes { size: 512 << 10, count: 4 }), "what was granted counts");
        let [create, get] = mount.calls();
        assert_eq!((create.request, get.request), (0x4018_661B, 0x800C_6619));
        assert_eq!((create.target.join("data"), get.target), (mount.path(), mount.path()));
        assert_eq!(create.argument[8..], [0xA0, 1, 0, 0, 6, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0]);
        assert_eq!((create.target.read_dir().unwrap().count(), mount.warnings()), (1, String::new()));
    }

    #[test]
    fn all_targets_are_asked_for_by_the_largest_count_and_none_is_overstriped() {
        let mount = mount([Ok(vec![]), layout()]);
        mount.open::<BeeGfs>(Create::Exclusive, &[("striping_factor", "-1"), ("overstriping_factor", "9")]).unwrap();
        let [create, _] = mount.calls();
        assert_eq!(create.argument[12..16], [0xFF, 0xFF, 0, 0]);
    }

    #[test]
    fn a_link_leads_to_the_file_that_is_made() {
        let mount = mount([Ok(vec![]), layout()]);
        std::os::unix::fs::symlink("target", mount.path()).unwrap();
        mount.open::<BeeGfs>(Create::IfMissing, STRIPING).unwrap();
        let [_, get] = mount.calls();
        assert_eq!(get.target, mount.path().with_file_name("target"));
    }

    #[test]
    fn an_existing_file_fails_only_an_exclusive_open() {
        let mount = mount([Err(libc::EEXIST), Err(libc::EEXIST), layout()]);
        std::fs::write(mount.path(), "kept").unwrap();
        assert_eq!(mount.open::<BeeGfs>(Create::Exclusive, STRIPING).err().unwrap().kind(), ErrorKind::FileExists);
        assert_eq!(mount.open::<BeeGfs>(Create::IfMissing, STRIPING).unwrap().size().unwrap(), 4);
        assert_eq!(mount.warnings(), "");
    }

    #[test]
    fn a_client_without_the_ioctls_still_gets_its_file() {
        let mount = mount([Err(libc::ENOTTY), Err(libc::ENOTTY)]);
        assert_eq!(mount.open::<BeeGfs>(Create::Exclusive, STRIPING).unwrap().facts().stripes, None);
        assert!(mount.warnings().contains("striping was not applied: BeeGFS refused"));
    }

    #[test]
    fn a_chunk_is_a_power_of_two() {
        let mount = mount([layout()]);
        mount.open::<BeeGfs>(Create::IfMissing, &[("striping_unit", "192k")]).unwrap();
        let [get] = mount.calls();
        assert_eq!(get.request, GET_STRIPE_INFO);
        assert!(mount.warnings().contains("ignoring striping_unit=196608"));
    }
}
