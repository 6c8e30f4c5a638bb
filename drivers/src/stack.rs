//! The driver that picks a driver for each file and stacks the layers on it.

use std::path::Path;
use std::sync::Arc;

use adio_core::driver::{Driver, Handle, OpenOptions};
use adio_core::hints::{Hints, Toggle};
use adio_core::{Error, ErrorKind, Result};

use crate::cache::{self, Cached};
use crate::choice::{Choice, Reason, find, split_prefix};
use crate::locking::{Guarded, Locking};
use crate::{plugin, stats};

/// All built-in drivers and layers behind one [`Driver`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Stack;

impl Driver for Stack {
    fn open(&self, name: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let choice = Choice::new(name, options.hints)?;
        agree_with_first(&choice, options)?;
        let opened = Cached::new(Uncached(choice.driver)).open(choice.path, options);
        let handle = opened.map_err(|error| mention_prefix(error, &choice))?;
        options.stats.name(choice.path);
        Ok(stats::timed(handle, options.stats))
    }

    fn delete(&self, name: &Path, hints: &Hints) -> Result<()> {
        let choice = Choice::new(name, hints)?;
        let deleted = Cached::new(Uncached(choice.driver)).delete(choice.path, hints);
        deleted.map_err(|error| mention_prefix(error, &choice))
    }

    fn finish(&self) -> Result<()> {
        cache::finish().and(plugin::finish_all())
    }
}

/// A driver with the layers that lie beneath the cache.
struct Uncached(&'static dyn Driver);

impl Driver for Uncached {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let handle = self.0.open(path, options)?;
        let (facts, nodes) = (handle.facts(), options.place.nodes);
        let sieves = options.write && options.hints.romio_ds_write == Toggle::Enable && facts.locks.spans(nodes);
        Ok(if sieves && !facts.writes_lock { Arc::new(Locking::new(handle, Guarded::Writes, nodes)) } else { handle })
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        self.0.delete(path, hints)
    }
}

/// Every rank but the first finds the first's driver in the hint, and only a prefix can contradict that.
fn agree_with_first(choice: &Choice<'_>, options: &OpenOptions<'_>) -> Result<()> {
    match &options.hints.adio_driver {
        Some(first) if !options.place.is_first() && choice.reason == Reason::Prefix && first != choice.name => {
            let cause = format!("rank 0 uses the driver `{first}`, but another rank `{}`", choice.name);
            Err(Error::new(ErrorKind::NotSame, cause + "; all need the same prefix and the same plugins"))
        }
        _ => Ok(()),
    }
}

/// A mistyped prefix, or a plugin that was not found, shows as a missing file.
fn mention_prefix(error: Error, choice: &Choice<'_>) -> Error {
    match split_prefix(choice.path) {
        Some((prefix, _)) if error.kind() == ErrorKind::NoSuchFile && matches!(find(prefix), Ok(None)) => error
            .reworded(format_args!("{}; no driver is named `{prefix}`, so that is part of the name", error.cause())),
        _ => error,
    }
}
