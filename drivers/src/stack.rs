//! The driver that picks a driver for each file and stacks the layers on it.

use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Driver, Handle, OpenOptions};
use adio_core::hints::Hints;

use crate::posix::Ufs;

/// All built-in drivers and layers behind one [`Driver`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Stack;

impl Driver for Stack {
    fn open(&self, name: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        Ufs.open(name, options)
    }

    fn delete(&self, name: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(name, hints)
    }
}
