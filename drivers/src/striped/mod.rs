//! The drivers for file systems that spread a file over storage targets. They move bytes as `ufs` does, and
//! speak to the file system only to choose and to learn a file's layout, and to ask for locks ahead.

mod beegfs;
#[cfg(test)]
mod fake;
mod kernel;
mod lustre;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Create, Handle, OpenOptions, Stripes};

pub use beegfs::BeeGfs;
pub use lustre::Lustre;

use self::kernel::Kernel;
use crate::posix::{FileSystem, PosixFile};

/// The smallest stripe of either file system.
const SMALLEST_STRIPE: u64 = 64 << 10;

/// What one file system does its own way.
trait Dialect {
    const DRIVER: &str;
    const FILE_SYSTEM: FileSystem;
    /// Which stripe sizes it takes, in words.
    const UNIT_RULE: &str;
    /// Whether a target may hold several stripes of a file.
    const OVERSTRIPES: bool = false;

    fn takes_unit(unit: u64) -> bool;

    /// Opens a file that may be new, with the layout of `striping`.
    fn create(opening: &StripedOpen<'_>, striping: Striping) -> Result<PosixFile>;

    /// The file's layout as a size and a count, either of which may be 0.
    fn layout(opening: &StripedOpen<'_>, file: &PosixFile) -> std::io::Result<(u32, u16)>;

    /// The handle for a file that is on this file system.
    fn handle(_opening: &StripedOpen<'_>, file: PosixFile) -> Arc<dyn Handle> {
        Arc::new(file)
    }
}

/// The layout that the hints ask for. 0 leaves the size or the count to the folder's default.
#[derive(Clone, Copy, Default, PartialEq)]
struct Striping {
    unit: u32,
    factor: u16,
    is_overstriped: bool,
    first_target: Option<u16>,
}

/// One open in progress.
struct StripedOpen<'a> {
    kernel: Arc<dyn Kernel>,
    path: &'a Path,
    options: &'a OpenOptions<'a>,
}

impl StripedOpen<'_> {
    fn run<D: Dialect>(&self) -> Result<Arc<dyn Handle>> {
        let (file, is_striped) = self.open::<D>()?;
        Ok(if is_striped { D::handle(self, file) } else { Arc::new(file) })
    }

    /// Also returns whether the file is on `D`'s file system.
    fn open<D: Dialect>(&self) -> Result<(PosixFile, bool)> {
        let (hints, is_first) = (self.options.hints, self.options.place.is_first());
        let overstripes = hints.overstriping_factor.filter(|_| D::OVERSTRIPES).map(|factor| factor.0);
        // The hints' own ranges keep these within their types.
        let mut striping = Striping {
            unit: hints.striping_unit.map_or(0, |unit| unit.0 as u32),
            factor: overstripes.or(hints.striping_factor.map(|factor| factor.0)).unwrap_or(0) as u16,
            is_overstriped: overstripes.is_some(),
            first_target: hints.start_iodevice.map(|target| target.0 as u16),
        };
        let may_shape = is_first && self.options.create != Create::Never && striping != Striping::default();
        // Another file system could give the same ioctl numbers another meaning.
        if self.kernel.file_system(self.path) != D::FILE_SYSTEM {
            let file = self.plainly::<D>(self.options.create)?;
            let why = format!("the file is not on {}", D::DRIVER);
            if may_shape {
                self.not_applied(why)
            } else {
                self.note(format_args!("no striping: {why}"))
            }
            return Ok((file, false));
        }
        let is_unit_bad = may_shape && striping.unit != 0 && !D::takes_unit(striping.unit.into());
        let bad_unit = is_unit_bad.then(|| std::mem::take(&mut striping.unit));
        let shapes = may_shape && striping != Striping::default();
        let mut file = if shapes { D::create(self, striping)? } else { self.plainly::<D>(self.options.create)? };
        if let Some(unit) = bad_unit {
            self.warn(format_args!("ignoring striping_unit={unit}: {} needs {}", D::DRIVER, D::UNIT_RULE));
        }
        match D::layout(self, &file) {
            Ok((0, _) | (_, 0)) => self.note("the file has no stripes yet"),
            Ok((size, count)) => file.facts_mut().stripes = Some(Stripes { size: size.into(), count: count.into() }),
            Err(cause) => self.note(format_args!("cannot read the stripe layout: {cause}")),
        }
        Ok((file, true))
    }

    fn plainly<D: Dialect>(&self, create: Create) -> Result<PosixFile> {
        PosixFile::open(D::DRIVER, self.path, &OpenOptions { create, ..*self.options })
    }

    fn not_applied(&self, why: impl Display) {
        self.warn(format_args!("striping was not applied: {why}"));
    }

    fn keeps_layout(&self) {
        self.note("striping was not applied: the file exists, and keeps its layout");
    }

    fn warn(&self, message: impl Display) {
        self.kernel.warn(format!("{}: {message}", self.path.display()));
    }

    fn note(&self, message: impl Display) {
        if self.options.place.is_first() {
            self.kernel.note(format!("{}: {message}", self.path.display()));
        }
    }
}

/// The `N` bytes at `offset` of an ioctl's reply.
fn field<const N: usize>(reply: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| reply[offset + index])
}
