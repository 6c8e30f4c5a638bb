//! Which ranks have reached a collective step, for the watchdog. It sends no message, which a rank that is elsewhere
//! would never take, so it knows only its own node's ranks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use adio_twophase::{Node, NodeEvents};
use parking_lot::Mutex;

use super::routine::Routine;
use crate::progress::{self, Watched};

pub(super) struct Attendance {
    node: NodeEvents,
    node_rank: usize,
    /// The communicator's ranks on this node.
    neighbours: Vec<usize>,
    ranks: usize,
    pub(super) file: Mutex<PathBuf>,
    is_in_step: AtomicBool,
}

/// This rank is in a step until this is dropped.
pub(crate) struct InStep<'a>(&'a AtomicBool);

impl Drop for InStep<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

impl Attendance {
    pub(super) fn new(node: &Node, neighbours: Vec<usize>, ranks: usize) -> Arc<Self> {
        let (file, is_in_step) = (Mutex::default(), false.into());
        let this = Arc::new(Self { node: node.events(), node_rank: node.rank(), neighbours, ranks, file, is_in_step });
        if ranks > 1 {
            progress::watch(Arc::downgrade(&this) as _);
        }
        this
    }

    pub(super) fn enter(&self, routine: Routine) -> InStep<'_> {
        let (steps, _) = self.reached_by(self.node_rank);
        self.node.step_of(self.node_rank).store((steps + 1) << u8::BITS | routine as u64, Relaxed);
        self.is_in_step.store(true, Relaxed);
        InStep(&self.is_in_step)
    }

    /// How many steps a rank of the node has entered, and in which routine the last.
    fn reached_by(&self, node_rank: usize) -> (u64, Routine) {
        let word = self.node.step_of(node_rank).load(Relaxed);
        (word >> u8::BITS, Routine::numbered(word as u8).unwrap_or(Routine::Open))
    }

    fn awaited(&self) -> String {
        let (steps, routine) = self.reached_by(self.node_rank);
        let (mut absent, mut astray) = (Vec::new(), None);
        for (node_rank, &rank) in self.neighbours.iter().enumerate() {
            match self.reached_by(node_rank) {
                (theirs, _) if theirs < steps => absent.push(rank),
                (theirs, other) if theirs == steps && other.purpose() != routine.purpose() => {
                    _ = astray.get_or_insert((rank, other))
                }
                _ => {}
            }
        }
        match astray {
            Some((rank, other)) => format!("rank {rank}, which is in {} instead", other.name()),
            None if !absent.is_empty() => format!("{} to make the same call", listed(absent.into_iter())),
            None if self.neighbours.len() == self.ranks => {
                "the I/O of the other ranks, which have all made the call".into()
            }
            None => {
                let far = (0..self.ranks).filter(|rank| self.neighbours.binary_search(rank).is_err());
                format!("the other nodes, with {}", listed(far))
            }
        }
    }
}

impl Watched for Attendance {
    fn current_wait(&self) -> Option<u64> {
        self.is_in_step.load(Relaxed).then(|| self.reached_by(self.node_rank).0)
    }

    fn complaint(&self, waited: Duration) -> String {
        let (rank, (_, routine)) = (self.neighbours[self.node_rank], self.reached_by(self.node_rank));
        complaint(&self.file.lock(), rank, routine, waited, &self.awaited())
    }
}

/// The first step of an open, before the ranks share any memory.
pub(super) struct Arrival {
    pub(super) file: PathBuf,
    pub(super) rank: usize,
    pub(super) ranks: usize,
}

impl Watched for Arrival {
    fn current_wait(&self) -> Option<u64> {
        Some(0)
    }

    fn complaint(&self, waited: Duration) -> String {
        let others = listed((0..self.ranks).filter(|&rank| rank != self.rank));
        complaint(&self.file, self.rank, Routine::Open, waited, &format!("the rest of its communicator, with {others}"))
    }
}

fn complaint(file: &Path, rank: usize, routine: Routine, waited: Duration, awaited: &str) -> String {
    let (file, routine, seconds) = (file.display(), routine.name(), waited.as_secs_f64());
    format!("{file}: rank {rank} has been in {routine} for over {seconds} s, and waits for {awaited}")
}

/// Rising ranks, as in `ranks 1, 4-7`.
fn listed(ranks: impl Iterator<Item = usize>) -> String {
    const MOST_RANGES: usize = 8;
    let ranks: Vec<_> = ranks.collect();
    let mut ranges = ranks.chunk_by(|rank, next| rank + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        one => one[0].to_string(),
    });
    let shown: Vec<_> = ranges.by_ref().take(MOST_RANGES).collect();
    let rest = if ranges.next().is_some() { " and more" } else { "" };
    format!("{} {}{rest}", if ranks.len() == 1 { "rank" } else { "ranks" }, shown.join(", "))
}
