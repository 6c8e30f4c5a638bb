//! The `lustre` driver. The numbers and the records are those of `lustre_user.h`.

mod composite;
mod ioctl;
mod layout;
mod lock_ahead;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Create, Driver, Handle, OpenOptions};
use adio_core::hints::Hints;

use self::layout::{Layout, MOST_STRIPES, Width};
use self::lock_ahead::LockAheadFile;
use super::kernel::Linux;
use super::{Dialect, SMALLEST_STRIPE, StripedOpen, Striping};
use crate::posix::{FileSystem, PosixFile, Ufs, folder_of, follow_links};

/// With `O_NOCTTY`, which every open has, this makes Lustre leave a new file without a layout.
const DELAY_LAYOUT: i32 = libc::O_ASYNC;

/// POSIX calls, with Lustre's stripe layout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lustre;

impl Driver for Lustre {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        StripedOpen { kernel: Arc::new(Linux), path, options }.run::<Self>()
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}

impl Dialect for Lustre {
    const DRIVER: &str = "lustre";
    const FILE_SYSTEM: FileSystem = FileSystem::Lustre;
    const UNIT_RULE: &str = "a multiple of 64 KiB";
    const OVERSTRIPES: bool = true;

    fn takes_unit(unit: u64) -> bool {
        unit.is_multiple_of(SMALLEST_STRIPE)
    }

    fn create(opening: &StripedOpen<'_>, striping: Striping) -> Result<PosixFile> {
        let mut file = PosixFile::open_with_flags(Self::DRIVER, opening.path, opening.options, DELAY_LAYOUT)?;
        match ioctl::set_layout(&*opening.kernel, file.for_ioctls(), striping) {
            Ok(()) => {
                file.facts_mut().first_target = striping.first_target;
                return Ok(file);
            }
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EEXIST | libc::EALREADY)) => opening.keeps_layout(),
            Err(cause) => opening.not_applied(format_args!("Lustre refused the layout: {cause}")),
        }
        // A file without a layout cannot be written; an ordinary open gives it the folder's.
        opening.plainly::<Self>(Create::Never)
    }

    fn layout(opening: &StripedOpen<'_>, file: &PosixFile) -> io::Result<(u32, u16)> {
        let striping = match layout::parse(&ioctl::get_layout(&*opening.kernel, file.for_ioctls())?)? {
            Layout::Plain(striping) => striping,
            // A file that may be written may grow into its last component.
            Layout::Composite(components) if opening.options.write => composite::for_writing(&components),
            Layout::Composite(components) => composite::for_reading(&components, file.for_ioctls().metadata()?.len()),
        };
        let Some((size, width)) = striping else { return Ok((0, 0)) };
        let count = match width {
            Width::Stripes(count) => count.into(),
            Width::OnEachTarget(each) => count_targets(opening).map_or(u32::MAX, |all| all.saturating_mul(each.into())),
        };
        Ok((size, count.min(MOST_STRIPES.into()) as u16))
    }

    fn handle(opening: &StripedOpen<'_>, file: PosixFile) -> Arc<dyn Handle> {
        LockAheadFile::layer(opening, file)
    }
}

/// Only rank 0's count of stripes is used, so the others spare the metadata server this open.
fn count_targets(opening: &StripedOpen<'_>) -> Option<u32> {
    if !opening.options.place.is_first() {
        return None;
    }
    let folder = File::open(folder_of(&follow_links(opening.path)));
    let count = folder.and_then(|folder| ioctl::count_targets(&*opening.kernel, &folder));
    count.inspect_err(|cause| opening.note(format_args!("cannot count the targets: {cause}"))).ok()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
