//! The driver that picks a driver for each file and stacks the layers on it.

use std::path::Path;
use std::sync::Arc;

use adio_cache::recovery::{Incomplete, is_marked};
use adio_core::driver::{Capabilities, Driver, Handle, LockScope, Marks, OpenOptions};
use adio_core::hints::{Hints, Toggle};
use adio_core::{Error, ErrorKind, Result};

use crate::agreed::Agreed;
use crate::cache::DRIVERS;
use crate::choice::{Choice, Reason, find, forced, split_prefix};
use crate::deeper::Deeper;
use crate::driver_cache::DriverCache;
use crate::locking::{LockedCalls, Locking};
use crate::{plugin, posix, stats};

/// All built-in drivers and layers behind one [`Driver`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Stack;

impl Driver for Stack {
    fn open(&self, name: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let file = self.open_unlayered(name, options)?;
        let mut own = file.capabilities();
        // With nobody to differ from, the driver that was chosen stays.
        own.needs_locks = false;
        self.layer(file, name, options, if options.place.nodes == 1 { own.for_one_node() } else { own })
    }

    fn open_unlayered(&self, name: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let choice = Choice::new(name, options.hints)?;
        agree_with_first(&choice, options)?;
        Deeper::await_close(choice.path)?;
        let opened = choice.cached().open_unlayered(choice.path, options);
        opened.map_err(|error| mention_prefix(error, &choice))
    }

    fn layer(
        &self,
        mut file: Arc<dyn Handle>,
        name: &Path,
        options: &OpenOptions<'_>,
        agreed: Capabilities,
    ) -> Result<Arc<dyn Handle>> {
        let choice = Choice::of_driver(name, &file.facts().driver)?;
        file = stats::counted(file, options.stats);
        if let Some(file) = DriverCache::layer(&file, agreed, options.write) {
            return Ok(stats::timed(file, options.stats));
        }
        let (has_locks, span_job) = (file.facts().locks != LockScope::None, agreed.locks == LockScope::Global);
        // One node's mount is NFS, so every node must behave as its client does.
        let becomes_nfs =
            agreed.needs_locks && choice.name != "nfs" && choice.reason != Reason::Prefix && forced().is_none();
        if becomes_nfs && has_locks {
            file = Arc::new(Locking::new(file, LockedCalls::Everything, span_job));
        }
        let driver = if becomes_nfs { "nfs" } else { choice.name };
        let own = file.capabilities();
        file = Agreed::layer(file, driver, agreed, options.write);
        let sieves = options.write && options.hints.romio_ds_write == Toggle::Enable && driver != "nfs";
        // Only a lock that is taken through `Agreed` refreshes a client other than that of NFS.
        let imitates_nfs = driver == "nfs" && !own.needs_locks && !own.node_local;
        if has_locks && span_job && !agreed.coherent && (sieves || imitates_nfs) {
            // Reads too: a refresh would skip a page that one of them is filling.
            file = Arc::new(Locking::new(file, LockedCalls::Everything, span_job));
        } else if has_locks && sieves {
            file = Arc::new(Locking::new(file, LockedCalls::Writes, span_job));
        }
        file = choice.cached().layer(file, choice.path, options, agreed)?;
        Ok(stats::timed(file, options.stats))
    }

    fn is_marked(&self, file: &dyn Handle, name: &Path, hints: &Hints, is_open_elsewhere: bool) -> bool {
        let site = Choice::of_driver(name, &file.facts().driver).and_then(|choice| choice.site(hints));
        site.is_ok_and(|site| is_marked(file, &site, is_open_elsewhere))
    }

    fn marks(&self, file: &dyn Handle, name: &Path, hints: &Hints) -> Result<Box<dyn Marks>> {
        let site = Choice::of_driver(name, &file.facts().driver)?.site(hints)?;
        Ok(Box::new(Incomplete::at(&site, hints, DRIVERS)?.called(name)))
    }

    fn is_key(&self, name: &Path, hints: &Hints) -> bool {
        Choice::new(name, hints).is_ok_and(|choice| choice.driver.is_key(choice.path, hints))
    }

    fn refresh(&self, name: &Path, hints: &Hints) {
        Choice::new(name, hints).iter().for_each(|choice| posix::client::refresh_name(choice.path));
    }

    fn delete(&self, name: &Path, hints: &Hints) -> Result<()> {
        let choice = Choice::new(name, hints)?;
        Deeper::await_close(choice.path)?;
        let deleted = choice.cached().delete(choice.path, hints);
        deleted.map_err(|error| mention_prefix(error, &choice))
    }

    fn finish(&self) -> Result<()> {
        adio_cache::finish().and(Deeper.finish()).and(plugin::finish_all())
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
