//! What every check works with: one file's name, and ways to say what was expected of it.

use std::fmt::{Debug, Display};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use adio_core::driver::{Create, Driver, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{ErrorKind, Result};

use super::{Objection, Verdict};

pub(super) struct Fixture {
    driver: Arc<dyn Driver>,
    name: PathBuf,
    hints: Hints,
}

impl Fixture {
    pub(super) fn new(driver: Arc<dyn Driver>, folder: &Path, hints: &Hints) -> Self {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        // Several nodes may check one folder at once.
        let host = nix::unistd::gethostname().unwrap_or_default();
        let name = format!("adio-check-{}-{}-{}", host.display(), std::process::id(), RUNS.fetch_add(1, Relaxed));
        Self { driver, name: folder.join(name), hints: hints.clone() }
    }

    pub(super) fn open(&self, create: Create) -> Result<Opened> {
        self.open_for(true, true, create)
    }

    pub(super) fn open_for(&self, read: bool, write: bool, create: Create) -> Result<Opened> {
        let options = OpenOptions { read, write, ..OpenOptions::new(create, &self.hints) };
        Ok(Opened { handle: self.driver.open(&self.name, &options)?, is_closed: AtomicBool::new(false) })
    }

    /// The new file, holding `content`.
    pub(super) fn create(&self, content: &[u8]) -> Result<Opened> {
        let file = self.open(Create::Exclusive)?;
        file.write_at(0, content).map(|()| file)
    }

    /// Closes `file`, and holds what a new handle finds against `expected`.
    pub(super) fn expect_stored(&self, file: Opened, expected: &[u8]) -> Verdict {
        file.close()?;
        self.open_for(true, false, Create::Never)?.expect_content(expected)
    }

    pub(super) fn delete(&self) -> Result<()> {
        self.driver.delete(&self.name, &self.hints)
    }
}

/// A handle that is closed exactly once, however its check ends.
pub(super) struct Opened {
    handle: Arc<dyn Handle>,
    is_closed: AtomicBool,
}

impl Opened {
    pub(super) fn close(&self) -> Result<()> {
        if self.is_closed.swap(true, Relaxed) { Ok(()) } else { self.handle.close() }
    }

    pub(super) fn expect_content(&self, expected: &[u8]) -> Verdict {
        expect_equal("the size", self.size()?, expected.len() as u64)?;
        expect_read(&*self.handle, 0, expected.len() + 1, expected)
    }
}

impl Deref for Opened {
    type Target = dyn Handle;

    fn deref(&self) -> &Self::Target {
        &*self.handle
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        // Checks that care for the outcome close the file themselves.
        let _ = self.close();
    }
}

/// Bytes that are never zero, and that differ for each `seed` and along their length.
pub(super) fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes.iter_mut().for_each(|byte| *byte |= 1);
    bytes
}

pub(super) fn expect(holds: bool, otherwise: impl Display) -> Verdict {
    if holds { Ok(()) } else { Err(Objection::Failed(otherwise.to_string())) }
}

pub(super) fn expect_equal<T: PartialEq + Debug>(what: impl Display, found: T, expected: T) -> Verdict {
    expect(found == expected, format_args!("{what} is {found:?}, not {expected:?}"))
}

pub(super) fn expect_error<T>(what: &str, outcome: Result<T>, kind: ErrorKind) -> Verdict {
    match outcome {
        Ok(_) => expect(false, format_args!("{what} succeeded")),
        Err(error) => {
            expect(error.kind() == kind, format_args!("{what} gave {:?}, not {kind:?}: {error}", error.kind()))
        }
    }
}

/// Holds `found`, which came from `offset` on, against `expected`.
pub(super) fn expect_bytes(offset: u64, found: &[u8], expected: &[u8]) -> Verdict {
    expect_equal(format_args!("the count read from byte {offset}"), found.len(), expected.len())?;
    match found.iter().zip(expected).position(|(found, expected)| found != expected) {
        Some(at) => expect_equal(format_args!("byte {}", offset + at as u64), found[at], expected[at]),
        None => Ok(()),
    }
}

/// Asks for `len` bytes at `offset`.
pub(super) fn expect_read(file: &dyn Handle, offset: u64, len: usize, expected: &[u8]) -> Verdict {
    // Neither a zero nor a byte of any pattern, so that a byte left unfilled shows.
    let mut found = vec![0xAA; len];
    let count = file.read_at(offset, &mut found)?;
    expect(count <= len, format_args!("a read of {len} bytes returned {count}"))?;
    expect_bytes(offset, &found[..count], expected)
}

/// Turns a driver's "unsupported" into a skip.
pub(super) fn if_supported(outcome: Result<()>, otherwise: &'static str) -> Verdict {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Unsupported => Err(Objection::Skipped(otherwise)),
        outcome => Ok(outcome?),
    }
}
