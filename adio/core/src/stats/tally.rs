//! One rank's totals for one file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys::{Name, PastCache, RouteTaken, StoreCall};
use crate::Direction;

/// The sorts of read and write call that are counted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallKind {
    /// Read or write.
    pub direction: Direction,
    /// Whether all ranks make the call together.
    pub collective: bool,
    /// Whether it returns only when it is done.
    pub blocking: bool,
}

impl CallKind {
    const COUNT: usize = 8;

    pub(super) fn index(self) -> usize {
        usize::from(self.direction == Direction::Read) * 4
            + usize::from(!self.collective) * 2
            + usize::from(!self.blocking)
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(|index| Self {
            direction: if index & 4 == 0 { Direction::Write } else { Direction::Read },
            collective: index & 2 == 0,
            blocking: index & 1 == 0,
        })
    }
}

/// What time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The program is blocked in adio.
    Call,
    /// Sending to, or waiting for, other ranks.
    Exchange,
    /// Moving bytes between the program's memory and a buffer or mapping.
    Copy,
    /// In a driver or the cache.
    Io,
    /// Waiting for cached data to reach the global file.
    FlushWait,
    /// Copying cached data to the global file.
    Flush,
}

impl Phase {
    pub(super) const ALL: [Self; 6] = [Self::Call, Self::Exchange, Self::Copy, Self::Io, Self::FlushWait, Self::Flush];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Exchange => "exchange",
            Self::Copy => "copy",
            Self::Io => "I/O",
            Self::FlushWait => "flush wait",
            Self::Flush => "flush",
        }
    }
}

/// Things that are only counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A read found some of its bytes in the cache.
    CacheHit,
    /// A read found none of its bytes in the cache.
    CacheMiss,
    /// A write waited for room in the cache.
    CacheStall,
    /// A byte was written to the cache.
    CachedByte,
    /// A byte went from the cache to the global file.
    FlushedByte,
    /// A short run of a strided write took a call of its own across the network.
    SingleRun,
    /// A collective write went through aggregators.
    TwoPhaseWrite,
    /// A collective read went through aggregators.
    TwoPhaseRead,
}

impl Event {
    const COUNT: usize = Self::TwoPhaseRead as usize + 1;

    /// A collective call went through aggregators.
    pub fn two_phase(direction: Direction) -> Self {
        if direction == Direction::Read { Self::TwoPhaseRead } else { Self::TwoPhaseWrite }
    }
}

/// Calls are classed by size: below each of these limits, and the rest.
pub(super) const SIZE_LIMITS: [u64; 4] = [4 << 10, 64 << 10, 1 << 20, 16 << 20];

/// The number of calls in each class.
pub(super) type Sizes = [u64; SIZE_LIMITS.len() + 1];

fn size_class(bytes: u64) -> usize {
    SIZE_LIMITS.partition_point(|&limit| limit <= bytes)
}

/// The calls that have one key of a [`Breakdown`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Usage {
    pub calls: u64,
    pub bytes: u64,
    /// Nanoseconds. Those of calls that overlap add up.
    pub time: u64,
    pub sizes: Sizes,
}

impl Usage {
    pub fn of_call(bytes: u64, time: u64) -> Self {
        Self { calls: 1, bytes, time, sizes: std::array::from_fn(|class| (class == size_class(bytes)).into()) }
    }

    fn numbers(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self { calls, bytes, time, sizes } = self;
        [calls, bytes, time].into_iter().chain(sizes)
    }
}

/// Calls by some key, in its order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Breakdown<K: Ord>(BTreeMap<K, Usage>);

impl<K: Ord> Default for Breakdown<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone> Breakdown<K> {
    pub fn add(&mut self, key: K, mut usage: Usage) {
        add_up(self.0.entry(key).or_default().numbers(), usage.numbers());
    }

    pub fn get(&self, key: impl Into<K>) -> Usage {
        self.0.get(&key.into()).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &Usage)> {
        self.0.iter()
    }

    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, usage)| self.add(key, usage));
    }
}

fn add_up<'a>(sums: impl Iterator<Item = &'a mut u64>, parts: impl Iterator<Item = &'a mut u64>) {
    sums.zip(parts).for_each(|(sum, part)| *sum = sum.saturating_add(*part));
}

/// The calls of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Traffic {
    pub calls: u64,
    pub bytes: u64,
    /// Contiguous pieces of the file.
    pub runs: u64,
}

impl Traffic {
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.runs = self.runs.saturating_add(other.runs);
    }

    pub fn mean_run(self) -> u64 {
        self.bytes / self.runs.max(1)
    }
}

/// Nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Times {
    /// From open to close.
    pub open: u64,
    /// While the program was blocked, by the phase that held it. `Call` has what no other phase claims.
    pub blocked: [u64; Phase::ALL.len()],
    /// While any flush ran.
    pub flush: u64,
    /// While a flush ran and the program was not blocked.
    pub hidden_flush: u64,
}

impl Times {
    pub fn blocked_in(&self, phase: Phase) -> u64 {
        self.blocked[phase as usize]
    }

    pub fn all_blocked(&self) -> u64 {
        self.blocked.iter().sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub traffic: [Traffic; CallKind::COUNT],
    pub sizes: Sizes,
    pub events: [u64; Event::COUNT],
    pub times: Times,
    /// The program's calls, by their names in MPI.
    pub routines: Breakdown<Name>,
    pub routes: Breakdown<RouteTaken>,
    pub store: Breakdown<StoreCall>,
    pub past_cache: Breakdown<PastCache>,
}

impl Tally {
    pub fn add_call(&mut self, kind: CallKind, bytes: u64, runs: u64) {
        self.traffic[kind.index()].add(Traffic { calls: 1, bytes, runs });
        self.sizes[size_class(bytes)] += 1;
    }

    pub fn merge(&mut self, mut other: Self) {
        add_up(self.numbers(), other.numbers());
        let Self { traffic: _, sizes: _, events: _, times: _, routines, routes, store, past_cache } = other;
        self.routines.merge(routines);
        self.routes.merge(routes);
        self.store.merge(store);
        self.past_cache.merge(past_cache);
    }

    /// Every number that all ranks have, in one fixed order.
    fn numbers(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self { traffic, sizes, events, times: Times { open, blocked, flush, hidden_flush }, .. } = self;
        let traffic = traffic.iter_mut().flat_map(|Traffic { calls, bytes, runs }| [calls, bytes, runs]);
        traffic.chain(sizes).chain(events).chain(blocked).chain([open, flush, hidden_flush])
    }
}
