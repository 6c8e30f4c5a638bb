//! A plugin's table once it has been vetted, and the reading of what its entries return.

use std::ffi::CStr;
use std::fmt::Display;
use std::io;

use adio_core::{Error, ErrorKind, Result};
use adio_plugin::abi::{ADIO_PLUGIN_VERSION, Table};

/// The kernel's bound on an `errno`.
const LAST_ERRNO: i64 = 4095;

pub(super) struct Entries {
    pub name: String,
    pub table: Table,
}

impl Entries {
    /// Copies as much of the table as both sides know, or says what is wrong with it.
    ///
    /// # Safety
    /// `given` is null, or points to a version, a size, and that many bytes in all.
    pub(super) unsafe fn vet(name: &str, given: *const Table) -> Result<Self, String> {
        if given.is_null() {
            return Err("its adio_plugin_entry returned NULL".into());
        }
        // SAFETY: by the caller's word.
        let [version, size] = unsafe { given.cast::<[u32; 2]>().read() };
        if !(1..=ADIO_PLUGIN_VERSION).contains(&version) {
            return Err(format!("it has interface version {version}, and this adio has {ADIO_PLUGIN_VERSION}"));
        }
        if !(size as usize).is_multiple_of(align_of::<Table>()) {
            return Err(format!("no table has a size of {size} bytes"));
        }
        let (mut table, known) = (Table::default(), size_of::<Table>().min(size as usize));
        // SAFETY: both have `known` bytes, which end between two entries.
        unsafe { given.cast::<u8>().copy_to_nonoverlapping((&raw mut table).cast(), known) };
        let needs = [
            ("open", table.open.is_some()),
            ("close", table.close.is_some()),
            ("read", table.read.is_some()),
            ("write", table.write.is_some()),
            ("get_size", table.get_size.is_some()),
            ("sync", table.sync.is_some()),
            ("poll", table.poll.is_some() || table.submit.is_none()),
        ];
        match needs.iter().find(|(_, is_met)| !is_met) {
            Some((entry, _)) => Err(format!("its table of {size} bytes lacks the entry `{entry}`")),
            None => Ok(Self { name: name.to_owned(), table }),
        }
    }

    /// The entry that is needed to `action`.
    pub(super) fn need<F>(&self, entry: Option<F>, action: impl Display) -> Result<F> {
        let name = &self.name;
        entry.ok_or_else(|| Error::new(ErrorKind::Unsupported, format_args!("the plugin `{name}` cannot {action}")))
    }

    /// The answer of an entry that was to `action`, and may return from 0 to `most`.
    pub(super) fn count(&self, answer: i64, most: u64, action: impl Display) -> Result<u64> {
        match u64::try_from(answer) {
            Ok(count) if count <= most => Ok(count),
            Err(_) if answer >= -LAST_ERRNO => Err(self.failure(-answer as i32, action)),
            _ => Err(self.nonsense(format_args!("returned {answer} when asked to {action}"))),
        }
    }

    /// The answer of an entry that was to `action`, and returns 0.
    pub(super) fn status(&self, answer: i32, action: impl Display) -> Result<()> {
        self.count(answer.into(), 0, action).map(drop)
    }

    /// The error for a plugin that has done what none may.
    pub(super) fn nonsense(&self, deed: impl Display) -> Error {
        Error::new(ErrorKind::Io, format_args!("the plugin `{}` is faulty: it {deed}", self.name))
    }

    fn failure(&self, errno: i32, action: impl Display) -> Error {
        // SAFETY: `explain` takes nothing, and returns null or a C string, which is copied at once.
        let words = unsafe {
            let words = self.table.explain.map(|explain| explain()).filter(|words| !words.is_null());
            words.map(|words| CStr::from_ptr(words).to_string_lossy().into_owned())
        };
        let error = Error::system(action, io::Error::from_raw_os_error(errno));
        error.reworded(format_args!("{}: {}", self.name, words.as_deref().unwrap_or(error.cause())))
    }
}
