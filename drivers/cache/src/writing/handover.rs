//! The cache as the target of a joint flush, which a deferred close cannot make to the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Capabilities, Facts, Handle};
use adio_core::{Result, forward};

use super::intake::Intake;
use crate::journal::pattern::{Pattern, cut};

/// Nothing is flushed meanwhile, so a write that finds no room goes to the global file. It need not wait for older
/// records either: those of its bytes are the ones that are being handed over.
pub struct Handover {
    intake: Intake,
    global: Arc<dyn Handle>,
    facts: Facts,
    has_passed: AtomicBool,
}

impl Handover {
    pub fn new(intake: Intake, global: Arc<dyn Handle>, facts: Facts) -> Self {
        Self { intake: Intake { may_wait: false, ..intake }, global, facts, has_passed: false.into() }
    }
}

impl Handle for Handover {
    forward!(global: read_at, size, resize);

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn capabilities(&self) -> Capabilities {
        self.global.capabilities().by_slow_calls()
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        for piece in cut(offset..offset + from.len() as u64, self.intake.limits().bytes) {
            let data = &from[(piece.start - offset) as usize..(piece.end - offset) as usize];
            if self.intake.take(&[Pattern::run(piece.clone())], data, 0)?.is_none() {
                self.has_passed.store(true, SeqCst);
                self.intake.pass(|| self.global.write_at(piece.start, data))?;
            }
        }
        Ok(())
    }

    /// What is in the cache is as safe as it was on the node that it came from.
    fn sync(&self) -> Result<()> {
        if self.has_passed.swap(false, SeqCst) { self.global.sync() } else { Ok(()) }
    }
}
