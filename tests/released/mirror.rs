//! An adio plugin that keeps two copies of each file, and reads from the second when the first fails or is gone.
//!
//! The second copy lies under `ADIO_MIRROR_ROOT`, at the first's absolute path, or else beside it as `NAME.mirror`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use adio_core::driver::{Create, Driver, Facts, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Direction, Error, ErrorKind, Result, log};
use adio_drivers::posix::{PosixFile, Ufs};

adio_plugin::export!(Mirror);

struct Mirror;

impl Driver for Mirror {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let twin = twin_of(path).map_err(|cause| Error::system("place the second copy", cause))?;
        let names = match (is_missing(path), is_missing(&twin)) {
            (true, false) if !options.write => vec![&*twin],
            (false, true) if !options.write => vec![path],
            (true, false) if options.create != Create::Exclusive => restore(&twin, path).map(|()| vec![path, &twin])?,
            (false, true) if options.create != Create::Exclusive => restore(path, &twin).map(|()| vec![path, &twin])?,
            (true, false) => return Err(Error::new(ErrorKind::FileExists, "the file's second copy exists")),
            _ => vec![path, &twin],
        };
        let open = |name: &Path| {
            if name == twin && options.create != Create::Never {
                make_folder_for(name).map_err(|cause| Error::system("make the second copy's folder", cause))?;
            }
            PosixFile::open("mirror", name, options)
        };
        let mut copies = Vec::new();
        for name in names {
            // A refused open leaves no new file.
            let is_new = options.create == Create::Exclusive && !copies.is_empty();
            copies.push(open(name).inspect_err(|_| _ = is_new.then(|| fs::remove_file(path)))?);
        }
        Ok(Arc::new(Copies(copies)))
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        let twin = twin_of(path).map_err(|cause| Error::system("find the second copy", cause))?;
        match (is_missing(path), is_missing(&twin)) {
            (_, true) => Ufs.delete(path, hints),
            (true, false) => Ufs.delete(&twin, hints),
            (false, false) => Ufs.delete(path, hints).and_then(|()| Ufs.delete(&twin, hints)),
        }
    }
}

fn twin_of(path: &Path) -> io::Result<PathBuf> {
    let Some(root) = std::env::var_os("ADIO_MIRROR_ROOT").filter(|root| !root.is_empty()) else {
        return Ok(path.with_added_extension("mirror"));
    };
    // Every way to spell the folder must lead to the same twin.
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    Ok(Path::new(&root).join(folder.canonicalize()?.iter().skip(1).collect::<PathBuf>()).join(name))
}

fn is_missing(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

fn make_folder_for(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Rank 0 does this before the others open. Half a copy never bears the name.
fn restore(survivor: &Path, lost: &Path) -> Result<()> {
    log::note(format_args!("mirror: copying {} to {}", survivor.display(), lost.display()));
    let draft = lost.with_added_extension(format!("restoring-{}", std::process::id()));
    let copied = make_folder_for(lost)
        .and_then(|()| fs::copy(survivor, &draft))
        .and_then(|_| fs::File::open(&draft)?.sync_all())
        .and_then(|()| fs::rename(&draft, lost));
    copied.map_err(|cause| {
        let _ = fs::remove_file(&draft);
        Error::system(format_args!("restore {}", lost.display()), cause)
    })
}

/// Two copies, or for a reader perhaps one.
struct Copies(Vec<PosixFile>);

impl Copies {
    /// A change fails if either copy refuses it, but is tried on both.
    fn change(&self, change: impl Fn(&PosixFile) -> Result<()>) -> Result<()> {
        self.0.iter().map(change).collect::<Vec<_>>().into_iter().collect()
    }

    fn ask<T>(&self, mut question: impl FnMut(&PosixFile) -> Result<T>) -> Result<T> {
        question(&self.0[0]).or_else(|failure| self.0.get(1).map_or(Err(failure), question))
    }
}

impl Handle for Copies {
    fn facts(&self) -> &Facts {
        self.0[0].facts()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.ask(|copy| copy.read_at(offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.change(|copy| copy.write_at(offset, from))
    }

    fn sync(&self) -> Result<()> {
        self.change(PosixFile::sync)
    }

    fn size(&self) -> Result<u64> {
        self.ask(PosixFile::size)
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.change(|copy| copy.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.change(|copy| copy.allocate(size))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.0[0].with_lock(range, intent, guarded)
    }

    fn close(&self) -> Result<()> {
        self.change(PosixFile::close)
    }
}
