//! The one table of routes: which way an access goes, and why.
//!
//! The first rule that applies decides. A route that hands the access on, to a worker or to each rank alone, asks again
//! under narrower [`Conditions`].

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::driver::{Capabilities, Handle};
use crate::hints::{Hints, Toggle};
use crate::layout::Footprint;
use crate::stats::{Recorder, RouteTaken};
use crate::{Direction, MIB, log};

/// A large page is cheap to map. A small one costs about as much as two calls.
pub const LARGE_PAGE: u64 = 2 * MIB;
/// Up to this size, transfers gain from being made together, and a cheap write takes less time than waking a worker.
const SMALL: u64 = 64 << 10;
/// Making and dropping even the smallest mapping costs as much as some tens of calls.
const FEWEST_MAPPED_RUNS: u64 = 32;
/// A mapping brings in its holes too. A small one may span this much for each run, a large one twice that.
const SPAN_A_RUN: u64 = 2 << 10;
/// Up to this span, a sieve reads faster than a mapping.
const SIEVED_SPAN: u64 = 512 << 10;
/// Where calls are cheap, a run of this size is worth one of its own.
const CHEAP_RUN: u64 = 32 << 10;

/// Across a network, this many bytes take as long to move as one more call does.
pub const REMOTE_CALL: u64 = 256 << 10;

/// Irregular runs take a record each of a cache's journal, which has at most 65,536.
const MOST_CACHED_RUNS: u64 = 1 << 14;

/// A way for an access to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Alone and whole, under a lock, past the cache.
    Locked,
    /// A worker makes the collective call with those of all ranks.
    AllWorkers,
    /// A worker makes the collective call with the node's other workers.
    NodeWorkers,
    /// The calling thread makes the transfer before the nonblocking call returns.
    AtOnce,
    /// The store's own queue: POSIX AIO, or a plugin's submit and poll.
    Queue,
    /// With the small transfers that have queued up and follow it in the file.
    Batch,
    /// A worker makes the blocking call.
    Worker,
    /// This rank moves its own bytes, and meets no other.
    Alone,
    /// Each node makes the collective call on its own.
    WithinNode,
    /// Two-phase I/O straight to the global file, once the caches are empty. One rank that asks for it is enough.
    PastCache,
    /// Two-phase I/O. One rank that asks for it is enough.
    TwoPhase,
    /// The same, unless all ranks' runs together lie so far apart that none would share a call.
    TwoPhaseIfDense,
    /// Each rank moves its own bytes.
    Independent,
    /// Through a mapping of the file, a window at a time.
    Map,
    /// Data sieving: one call for many runs and the holes between them.
    Sieve,
    /// One call for each run.
    Runs,
}

impl Route {
    /// What the manual and the log call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Locked => "locked",
            Self::AllWorkers => "all ranks' workers",
            Self::NodeWorkers => "node's workers",
            Self::AtOnce => "at once",
            Self::Queue => "store's queue",
            Self::Batch => "batch",
            Self::Worker => "worker",
            Self::Alone => "alone",
            Self::WithinNode => "within the node",
            Self::PastCache => "two-phase, past the cache",
            Self::TwoPhase => "two-phase",
            Self::TwoPhaseIfDense => "two-phase if dense",
            Self::Independent => "independent",
            Self::Map => "mapping",
            Self::Sieve => "data sieving",
            Self::Runs => "run by run",
        }
    }
}

/// Where the cached bytes of a file lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// No node has a cache.
    Uncached,
    /// On the one node that takes part.
    OneNode,
    /// Each node holds what its own ranks wrote.
    ByWriter,
    /// Each byte has one owner among the nodes, which is that of its aggregator.
    ByOwner,
}

impl Placement {
    /// For a call that each node makes on its own. That goes past the owners.
    #[must_use]
    pub fn within_node(self) -> Self {
        if matches!(self, Self::OneNode | Self::ByWriter) { Self::OneNode } else { Self::Uncached }
    }
}

/// The ranks of a collective call.
#[derive(Clone, Copy, Debug)]
pub struct Collective {
    /// How many take part.
    pub ranks: usize,
    /// How many of them are on this node.
    pub node_ranks: usize,
    /// The bytes that an aggregator moves in a round.
    pub chunk: u64,
    /// Where their writes are cached.
    pub placement: Placement,
}

/// What moves a rank's messages while the program is not inside adio, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing.
    OwnCalls,
    /// A hook, whenever the program is inside MPI.
    Hook,
    /// A thread.
    Thread,
}

/// A call that returns before its transfer has ended.
#[derive(Clone, Copy, Debug)]
pub struct Nonblocking {
    /// Its memory is one run.
    pub is_contiguous: bool,
    /// The store has a queue of its own.
    pub has_queue: bool,
    /// What every rank has.
    pub progress: Progress,
    /// Calls are dear, and some rank's view has short runs.
    pub has_dear_view: bool,
}

/// All that decides a route, beside the access itself.
#[derive(Clone, Copy, Debug)]
pub struct Conditions<'a> {
    /// The hints in effect.
    pub hints: &'a Hints,
    /// What the store can do.
    pub store: Capabilities,
    /// Every write takes a lock that spans the job.
    pub writes_lock: bool,
    /// The file is in atomic mode.
    pub is_atomic: bool,
    /// `None` for a blocking call.
    pub nonblocking: Option<Nonblocking>,
    /// `None` for an independent call.
    pub collective: Option<Collective>,
}

impl<'a> Conditions<'a> {
    /// Those of a blocking, independent call on `store`.
    pub fn alone(store: &dyn Handle, hints: &'a Hints) -> Self {
        let (writes_lock, store) = (store.facts().writes_lock, store.capabilities());
        Self { hints, store, writes_lock, is_atomic: false, nonblocking: None, collective: None }
    }
}

/// A row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The calls that it concerns.
    pub calls: &'static str,
    /// When it applies.
    pub reason: &'static str,
    /// Which way the access then goes.
    pub route: Route,
}

impl Rule {
    /// The route. Under `ADIO_LOG`, the first read and the first write to take each rule say why.
    #[inline]
    pub fn take(&self, direction: Direction) -> Route {
        if log::is_verbose() {
            static EXPLAINED: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
            let bit = 1 << self.row();
            if EXPLAINED[direction as usize].fetch_or(bit, Relaxed) & bit == 0 {
                let verb = if direction == Direction::Read { "read" } else { "write" };
                log::note(format_args!(
                    "route of a {verb} ({}): {}, since {}",
                    self.calls,
                    self.route.name(),
                    self.reason
                ));
            }
        }
        self.route
    }

    /// Tells the statistics that an access to `file` has taken this rule.
    #[inline]
    pub fn count(&self, direction: Direction, file: &Footprint, stats: &Recorder) {
        if stats.is_on() {
            stats.route(self.taken(direction), file.len());
        }
    }

    #[cold]
    fn taken(&self, direction: Direction) -> RouteTaken {
        let [calls, route, reason] = [self.calls, self.route.name(), self.reason].map(Into::into);
        RouteTaken { is_read: direction == Direction::Read, row: self.row(), calls, route, reason }
    }

    fn row(&self) -> usize {
        RULES.iter().position(|rule| rule == self).unwrap_or_default()
    }
}

/// Makes the table and the function from one list, so that they cannot differ.
macro_rules! rules {
    (|$case:ident| $($calls:literal $(if $concerns:expr)? => { $($applies:expr => $route:ident $reason:literal,)+ })+) => {
        /// Every rule, in the order in which they are tried.
        pub const RULES: &[Rule] = &[$($(Rule { calls: $calls, reason: $reason, route: Route::$route },)+)+];

        /// The rule for an access to `file`.
        #[inline]
        pub fn choose(direction: Direction, file: &Footprint, conditions: &Conditions<'_>) -> &'static Rule {
            let $case = Case { direction, file, conditions };
            $($(if $concerns)? {
                $(if $applies {
                    return &Rule { calls: $calls, reason: $reason, route: Route::$route };
                })+
            })+
            unreachable!("the last rule always applies")
        }
    };
}

rules! { |case|
    "any" => {
        case.conditions.is_atomic => Locked "the file is in atomic mode",
    }
    "nonblocking" if case.conditions.nonblocking.is_some() => {
        case.may_cross_nodes(|call| call.progress == Progress::Thread) => AllWorkers "it is collective over several nodes, and every rank has a progress thread",
        case.may_cross_nodes(|call| call.progress == Progress::Hook && call.has_dear_view) => AllWorkers "the same with a hook, where calls are dear and some rank's view has short runs",
        case.ranks(|ranks| ranks.node_ranks > 1) && case.two_phase_hint() != Toggle::Disable => NodeWorkers "it is collective, two-phase I/O is not off, and the node has other ranks",
        case.file.is_empty() => AtOnce "it has no bytes",
        case.is_one_run(|call| call.has_queue) => Queue "it is one run, and the store has a queue",
        case.is_small() && case.is_cheap_write() => AtOnce "it writes one run of up to 64 KiB, and calls are cheap",
        case.is_small() => Batch "it is one run of up to 64 KiB",
        true => Worker "it is large or strided",
    }
    "collective" if case.conditions.collective.is_some() => {
        case.two_phase_hint() == Toggle::Disable => Alone "a hint turns two-phase I/O off",
        case.is_cached(Placement::ByWriter) && case.would_flood_journal() => PastCache "it writes more short runs than a node's cache could merge or hold",
        case.is_cached(Placement::ByWriter) => WithinNode "each node's cache must hold its own ranks' writes",
        case.file.is_empty() => Independent "this rank has no bytes",
        case.two_phase_hint() == Toggle::Enable => TwoPhase "a hint asks for it",
        case.is_cached(Placement::ByOwner) => TwoPhase "each byte is cached on its aggregator's node",
        case.ranks(|ranks| ranks.ranks == 1) => Independent "there is one rank",
        case.is_not_worth_publishing() => Independent "it is one run, clients cache, and such runs of all ranks would not fill a round",
        case.has_dear_runs() => TwoPhaseIfDense "calls are dear, and its runs are shorter than a round",
        case.has_dense_short_runs() && !case.would_map() => TwoPhase "it has many short runs, close together, and no mapping",
        true => Independent "its runs are long, few, far apart or can be mapped",
    }
    "independent" => {
        case.would_map() && !(case.file.span() <= SIEVED_SPAN && case.may_sieve()) => Map "the store can be mapped, and it is large or dense enough",
        case.may_sieve() => Sieve "it is strided, and it reads or other writers can be kept out by locks that span the job",
        true => Runs "it is one run, or may not touch the bytes between its runs",
    }
}

/// The questions that the rules ask.
struct Case<'a> {
    direction: Direction,
    file: &'a Footprint,
    conditions: &'a Conditions<'a>,
}

impl Case<'_> {
    fn ranks(&self, test: impl FnOnce(Collective) -> bool) -> bool {
        self.conditions.collective.is_some_and(test)
    }

    fn is_cached(&self, placement: Placement) -> bool {
        self.ranks(|ranks| ranks.placement == placement)
    }

    fn may_cross_nodes(&self, test: impl FnOnce(Nonblocking) -> bool) -> bool {
        self.ranks(|ranks| ranks.ranks > ranks.node_ranks && ranks.placement != Placement::ByWriter)
            && self.two_phase_hint() != Toggle::Disable
            && self.conditions.nonblocking.is_some_and(test)
    }

    fn is_one_run(&self, test: impl FnOnce(Nonblocking) -> bool) -> bool {
        self.file.run_count() == 1 && self.conditions.nonblocking.is_some_and(|call| call.is_contiguous && test(call))
    }

    fn is_small(&self) -> bool {
        self.file.len() <= SMALL && self.is_one_run(|_| true)
    }

    fn is_cheap_write(&self) -> bool {
        self.direction == Direction::Write && self.conditions.store.cheap_calls
    }

    fn mean_run(&self) -> u64 {
        self.file.len() / self.file.run_count().max(1)
    }

    fn two_phase_hint(&self) -> Toggle {
        self.conditions.hints.two_phase(self.direction)
    }

    fn would_flood_journal(&self) -> bool {
        let node_leaves_holes =
            |ranks: Collective| self.file.span().div_ceil(self.file.len()) >= 2 * ranks.node_ranks as u64;
        self.direction == Direction::Write
            && self.file.run_count() >= MOST_CACHED_RUNS
            && self.mean_run() < CHEAP_RUN
            && self.ranks(node_leaves_holes)
    }

    /// Aggregators have to publish in each call, where a client would gather these calls by itself.
    fn is_not_worth_publishing(&self) -> bool {
        let is_small = |ranks: Collective| self.file.len().saturating_mul(ranks.ranks as u64) < ranks.chunk;
        !self.conditions.store.coherent && self.file.run_count() == 1 && self.ranks(is_small)
    }

    fn has_dear_runs(&self) -> bool {
        !self.conditions.store.cheap_calls && self.ranks(|ranks| self.mean_run() < ranks.chunk)
    }

    fn has_dense_short_runs(&self) -> bool {
        // Alone, a reader sieves its runs out of one call; a writer needs a call for each.
        let cheap_runs = if self.direction == Direction::Read { 32 } else { 2 };
        let others_may_fill_holes = |ranks: Collective| self.file.span() / self.file.len() <= 4 * ranks.ranks as u64;
        self.conditions.store.cheap_calls
            && self.file.run_count() > cheap_runs
            && self.mean_run() < CHEAP_RUN
            && self.ranks(others_may_fill_holes)
    }

    /// A mapping moves the bytes at about the speed of memory, however short their runs are.
    fn would_map(&self) -> bool {
        let (runs, bounds) = (self.file.run_count(), self.file.bounds());
        let for_runs = runs.saturating_mul(SPAN_A_RUN);
        let pays = match bounds.start.div_ceil(LARGE_PAGE) < bounds.end / LARGE_PAGE {
            false => runs >= FEWEST_MAPPED_RUNS && self.file.span() <= for_runs,
            true => self.file.span() / 2 <= for_runs.saturating_add(self.file.len()),
        };
        // A mapped write takes no lock, so another rank's read-modify-write could undo it.
        pays && self.conditions.store.mappable && !self.conditions.writes_lock && self.file.is_ordered()
    }

    /// A sieved write rewrites its holes, which is safe only where every other writer can be kept out.
    fn may_sieve(&self) -> bool {
        let keeps_writers_out = self.conditions.writes_lock || self.conditions.store.sees_all_writers();
        self.file.run_count() > 1
            && self.conditions.hints.sieving(self.direction) != Toggle::Disable
            && (self.direction == Direction::Read || keeps_writers_out)
    }
}
