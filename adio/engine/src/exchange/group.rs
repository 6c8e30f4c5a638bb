//! The collective steps that a thread makes to their end.

use adio_core::access::Access;
use adio_core::stats::Phase;
use adio_core::sync::{COMPLETIONS, Step, Waiter};
use adio_core::{Error, Result, catch_panic};
use adio_twophase::{Agreement, AgreementStep, Contribution, Node, Outcome};

use super::driver::ExchangeDriver;
use super::job::Job;
use crate::host::Comm;
use crate::progress::FOR_MESSAGES;

/// The ranks of a node or, with a network, of all nodes. Every method is collective.
pub struct Group<'a> {
    /// This process's node.
    pub node: &'a mut Node,
    /// The way to the other nodes, if they take part.
    pub network: Option<&'a Comm>,
    /// How to wait for the other ranks.
    pub waiter: Waiter,
}

impl Group<'_> {
    /// Returns the maximum of each of `words` if every rank's `outcome` is good. Otherwise a rank that failed
    /// keeps its own error, and the rest get that of the lowest one.
    pub fn agree<const N: usize>(&mut self, outcome: Result<()>, words: [u64; N]) -> Result<[u64; N]> {
        let mut agreement = Agreement::start(self.node, self.network.map(|comm| comm.rank), outcome, words);
        let mut reduced = None;
        self.waiter.until(&self.node.events(), || match agreement.poll(self.node, reduced.take()) {
            AgreementStep::Done(outcome, maxima) => Step::Done(outcome.map(|()| maxima)),
            AgreementStep::Wait => Step::Stalled,
            AgreementStep::Reduce(words) => {
                let (reduction, waiter) = (
                    self.network.map(|comm| comm.start_maximum(words)),
                    Waiter { awake: self.waiter.awake, ..FOR_MESSAGES },
                );
                reduced = reduction.map(|mut reduction| waiter.until(&COMPLETIONS, || reduction.test().into()));
                Step::Advanced
            }
        })
    }

    /// Makes one rank's failure every rank's. Also a barrier.
    pub fn unite<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.agree(outcome.as_ref().map(drop).map_err(Error::clone), []).and(outcome)
    }

    /// Makes a collective call. Where aggregation would not pay, each rank moves its own bytes with `alone`.
    /// A rank whose `access` is an error still takes part, and the call fails everywhere before any I/O.
    pub fn transfer(
        &mut self,
        job: Job<'_>,
        access: Result<Contribution>,
        alone: impl FnMut(&Access) -> Result<u64>,
    ) -> Outcome {
        let (_exchanging, events) = (job.store.stats().span(Phase::Exchange), self.node.events());
        let mut driver = ExchangeDriver::start(self.node, self.network.copied(), job, access, alone);
        loop {
            let step = || (driver.step(self.node), driver.slack());
            // A wait runs other files' work too, whose panic must not take this rank away from the others.
            match catch_panic(|| Ok(self.waiter.until_with_slack(&events, step))) {
                Ok(outcome) => return outcome,
                Err(error) => driver.abort(error),
            }
        }
    }
}
