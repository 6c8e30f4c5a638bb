//! The ranks together: they share their timings, and fail as one.

use anyhow::{Result, anyhow};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

/// All ranks of the job.
pub struct Team {
    pub world: SimpleCommunicator,
    pub rank: usize,
    pub ranks: usize,
}

impl Team {
    pub fn new(world: SimpleCommunicator) -> Self {
        Self { rank: world.rank() as usize, ranks: world.size() as usize, world }
    }

    /// The most even grid of the ranks, with most of them along the axis that varies fastest.
    pub fn even_grid(&self) -> [usize; 3] {
        let mut grid = [0; 3];
        // SAFETY: `grid` has three entries.
        unsafe { mpi::ffi::MPI_Dims_create(self.world.size(), 3, grid.as_mut_ptr()) };
        grid.reverse();
        grid.map(|ranks| ranks as usize)
    }

    /// `outcome` if all ranks succeeded; otherwise, on every rank, the error of the first that failed.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let (mine, mut first) = (if outcome.is_err() { self.world.rank() } else { i32::MAX }, 0);
        self.world.all_reduce_into(&mine, &mut first, SystemOperation::min());
        if first == i32::MAX {
            return outcome;
        }
        let text = outcome.err().map(|error| format!("{error:#}").into_bytes()).unwrap_or_default();
        Err(anyhow!("{}", String::from_utf8_lossy(&self.broadcast(first, text))))
    }

    /// The `bytes` of the rank `speaker`.
    pub fn broadcast(&self, speaker: i32, mut bytes: Vec<u8>) -> Vec<u8> {
        let (speaker, mut length) = (self.world.process_at_rank(speaker), bytes.len());
        speaker.broadcast_into(&mut length);
        bytes.resize(length, 0);
        speaker.broadcast_into(&mut bytes[..]);
        bytes
    }

    /// Whether `flag` is set on some rank.
    pub fn any(&self, flag: bool) -> bool {
        let mut most = 0;
        self.world.all_reduce_into(&i32::from(flag), &mut most, SystemOperation::max());
        most != 0
    }

    /// Rank 0 runs `step` once all have come here, and all learn how it went.
    pub fn on_first(&self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        self.world.barrier();
        self.agree(if self.rank == 0 { step() } else { Ok(()) })
    }

    /// The longest of the ranks' times.
    pub fn slowest(&self, time: std::time::Duration) -> f64 {
        let mut longest = 0.0;
        self.world.all_reduce_into(&time.as_secs_f64(), &mut longest, SystemOperation::max());
        longest
    }
}
