//! The figures that a program can ask for while its file is open.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::keys::StoreCall;
use super::recorder;
use super::summary::Summary;
use super::tally::{Event, Phase, Tally};
use crate::Direction;

/// What the ranks have done with a file since its open. Counts are sums over the ranks, and times are means.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statistics {
    /// The program's reads.
    pub read: Transfers,
    /// The program's writes.
    pub written: Transfers,
    /// The time since the open.
    pub open: Duration,
    /// The part of it that a rank has spent in the file's calls and waits.
    pub blocked: Duration,
    /// The part of `blocked` that went into messages, and into waiting for other ranks' data.
    pub blocked_in_exchange: Duration,
    /// The part of `blocked` that went into calls to the file system or the cache.
    pub blocked_in_io: Duration,
    /// The part of `blocked` that went into waiting for a flush, or for room in the cache.
    pub blocked_in_flush: Duration,
    /// The rank that has been blocked longest, and for how long.
    pub slowest: (usize, Duration),
    /// The bytes that were written to the nodes' caches.
    pub cached_bytes: u64,
    /// The bytes that went from there to the global file.
    pub flushed_bytes: u64,
    /// The program's syncs.
    pub syncs: u64,
    /// The writes that have reached the file system, the cache's flushes included. Those through a mapping are not counted.
    pub store_writes: u64,
    /// The same for reads.
    pub store_reads: u64,
}

/// The reads, or the writes, of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfers {
    /// A collective call counts once for each rank.
    pub calls: u64,
    /// The bytes of the file that they asked for.
    pub bytes: u64,
    /// The contiguous pieces of the file in which those lie.
    pub runs: u64,
}

impl Statistics {
    /// From each rank's `Recorder::to_bytes`. `None` if no rank keeps statistics.
    #[doc(hidden)]
    pub fn of(ranks: &[Vec<u8>]) -> Option<Self> {
        let tallies: Vec<(usize, Tally)> =
            ranks.iter().enumerate().filter_map(|(rank, bytes)| Some((rank, recorder::decode(bytes)?.tally))).collect();
        let summary = (!tallies.is_empty()).then(|| Summary::of(ranks.len(), &tallies))?;
        let transfers = |direction: Direction| {
            let traffic = summary.traffic_where(|kind| kind.direction == direction);
            Transfers { calls: traffic.calls, bytes: traffic.bytes, runs: traffic.runs }
        };
        let (times, mean) = (&summary.total.times, |total| Duration::from_secs_f64(summary.mean(total)));
        Some(Self {
            read: transfers(Direction::Read),
            written: transfers(Direction::Write),
            open: mean(times.open),
            blocked: mean(times.all_blocked()),
            blocked_in_exchange: mean(times.blocked_in(Phase::Exchange)),
            blocked_in_io: mean(times.blocked_in(Phase::Io)),
            blocked_in_flush: mean(times.blocked_in(Phase::FlushWait)),
            slowest: (summary.slowest.0, Duration::from_nanos(summary.slowest.1.all_blocked())),
            cached_bytes: summary.count(Event::CachedByte),
            flushed_bytes: summary.count(Event::FlushedByte),
            syncs: summary.syncs().calls,
            store_writes: summary.total.store.get(StoreCall::Write).calls,
            store_reads: summary.total.store.get(StoreCall::Read).calls,
        })
    }
}
