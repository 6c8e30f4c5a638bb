//! The account of the space that all caches of a table take. No writer waits for another here.

use std::io;
use std::path::Path;
use std::time::Duration;

use adio_core::MIB;
use nix::sys::statvfs::statvfs;

use super::registry::CacheTable;
use crate::journal::stamp;

/// Looking for the dead takes a system call for each slot.
pub const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A tiny cache cuts writes into pieces so small that the job would seem to hang.
const LEAST_LIMIT: u64 = 4096;
const LEAST_DEFAULT_LIMIT: u64 = 4 * MIB;

impl CacheTable {
    /// The bound on the space of all caches under `root`: what was `asked` for, or half of what there is.
    pub fn limit(&self, root: &Path, asked: Option<u64>) -> io::Result<u64> {
        let (limit, least) = match asked {
            Some(size) => (size, LEAST_LIMIT),
            None => {
                let free = statvfs(root).map(|disk| disk.blocks_available() * disk.fragment_size())?;
                ((free + self.total()) / 2, LEAST_DEFAULT_LIMIT)
            }
        };
        if limit < least { Err(io::Error::other(format!("there is room for only {limit} bytes"))) } else { Ok(limit) }
    }

    pub fn total(&self) -> u64 {
        self.memory.head().bytes.get()
    }

    /// Charges `bytes` to a slot, unless that takes the total over `limit`.
    pub fn reserve(&self, index: usize, bytes: u64, limit: u64) -> bool {
        // Charging before looking keeps two writers from both taking the last room.
        self.slot(index).bytes.add(bytes);
        self.memory.head().bytes.add(bytes);
        let fits = self.total() <= limit;
        if !fits {
            self.give_back(index, bytes);
        }
        fits
    }

    pub fn give_back(&self, index: usize, bytes: u64) {
        let bytes = bytes.min(self.slot(index).bytes.get());
        self.memory.head().bytes.subtract(bytes);
        self.slot(index).bytes.subtract(bytes);
    }

    /// Makes every cache give back what it can, and writes off the space of the dead. `own` is the caller's slot.
    pub fn press(&self, own: usize) {
        let (swept, now) = (&self.memory.head().swept, stamp::now());
        let sweeps = now.abs_diff(swept.get()) > SWEEP_INTERVAL.as_nanos() as u64;
        if sweeps {
            swept.set(now);
        }
        let mut concerns_others = false;
        for index in self.indices(|label| label != 0) {
            let slot = self.slot(index);
            if index == own || (slot.bytes.get() != 0 && !(sweeps && self.reap(&self.hold(), index))) {
                let head = slot.head.get();
                slot.ask_for_room(head);
                concerns_others |= slot.squeezed.raise_to(head) < head && index != own;
            }
        }
        if concerns_others {
            self.events().notify();
        }
    }
}
