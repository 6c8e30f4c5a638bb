//! A sparse file in memory that counts its calls and fails the one that it is told to.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use adio_core::driver::{Facts, Handle};
use adio_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Store {
    pub facts: Facts,
    pub bytes: Mutex<BTreeMap<u64, u8>>,
    pub calls: AtomicU64,
    pub failing_call: Option<u64>,
}

impl Store {
    fn count_call(&self) -> Result<()> {
        let fails = Some(self.calls.fetch_add(1, SeqCst)) == self.failing_call;
        if fails { Err(Error::new(ErrorKind::Quota, "planted")) } else { Ok(()) }
    }
}

impl Handle for Store {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.count_call()?;
        let (count, bytes) = (self.size()?.saturating_sub(offset).min(into.len() as u64), self.bytes.lock());
        (0..count).for_each(|at| into[at as usize] = bytes.get(&(offset + at)).copied().unwrap_or(0));
        Ok(count as usize)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.count_call().map(|()| self.bytes.lock().extend((offset..).zip(from.iter().copied())))
    }

    fn sync(&self) -> Result<()> {
        unreachable!("a transfer does not sync")
    }

    fn size(&self) -> Result<u64> {
        Ok(self.bytes.lock().last_key_value().map_or(0, |(last, _)| last + 1))
    }

    fn resize(&self, _: u64) -> Result<()> {
        unreachable!("a transfer does not resize")
    }
}
