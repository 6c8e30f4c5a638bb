//! Under `relaxed`, each node's cache holds scattered pieces. Where the ranks meet anyway, those go through the
//! two-phase exchange, and reach the store as whole chunks.
//!
//! The pieces stay in the cache that took them until every aggregator has synced. So after a failure or a kill, an
//! ordinary flush or a recovery finds them all, and at worst repeats some.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Cache, PendingWrites};
use adio_core::hints::{ClosePolicy, FlushPolicy, Hints};
use adio_core::layout::Footprint;
use adio_core::memory::Buffer;
use adio_core::route::REMOTE_CALL;
use adio_core::{Direction, Result, catch_panic, independent};
use adio_twophase::{Contribution, Outcome, Plan, Preference};

use super::state::{PlansPastCache, Storage};
use super::syncing_in_turns::SyncingInTurns;
use super::visibility::ANYWHERE;
use crate::exchange::{Group, Job};
use crate::progress::FOR_NODE;

/// The irregular runs that a node gives to one exchange. Only their description takes memory: the bytes leave the cache
/// chunk by chunk.
const RUNS_A_WINDOW: usize = 1 << 17;
/// A deferred close waits only for runs that would keep the background flush busy many times as long.
const SHORT_DEFERRED_RUN: u64 = REMOTE_CALL / 8;

/// What a node brings to a joint flush.
pub(super) struct Readiness<'a> {
    plans: &'a PlansPastCache,
    /// Only its first rank knows.
    is_scattered: bool,
}

impl Storage {
    /// Collective on the node, after this rank's last write and before it waits for any other. `None` if the nodes do not
    /// flush together now.
    pub(super) fn prepare_joint_flush(&self, is_closing: bool) -> Option<Readiness<'_>> {
        let is_manual = |plans: &PlansPastCache| is_closing && plans.hints.adio_cache_flush == FlushPolicy::Manual;
        let (plans, cache) = (self.past_cache.as_ref().filter(|plans| !is_manual(plans))?, self.store.cache());
        // The cache would take the wait for a pause. Its flush is slow, and leaves holes between the later nodes' pieces.
        cache.inspect(|cache| cache.hold_back());
        drop(self.comm.within_node(FOR_NODE, |group| group.unite(Ok(()))));
        let defers = is_closing && plans.hints.adio_cache_close == ClosePolicy::Deferred;
        let judge = |cache: &dyn Cache| {
            let is_scattered = cache.is_scattered(if defers { SHORT_DEFERRED_RUN } else { REMOTE_CALL });
            if !is_scattered {
                cache.release_held_back();
            }
            is_scattered
        };
        let is_scattered = catch_panic(|| Ok(self.place.node_rank == 0 && cache.is_some_and(judge))).unwrap_or(false);
        Some(Readiness { plans, is_scattered })
    }

    /// Collective. Leaves to the nodes' own flushes whatever is not scattered, and all if it fails.
    pub(super) fn flush_together(&self, readiness: Option<Readiness<'_>>) -> Result<()> {
        let Some(Readiness { plans, is_scattered }) = readiness else { return Ok(()) };
        let PlansPastCache { for_flushes: plan, hints, .. } = plans;
        let cache = self.store.cache().filter(|_| self.place.node_rank == 0);
        // An older write past the cache must not land on top of what another node's aggregator writes.
        let published = self.publish(|_| true);
        if self.comm.together(|group| group.agree(published, [is_scattered.into()]))? == [0] {
            return Ok(());
        }
        // Every node's own flush rests meanwhile, since its syncs could take the late errors of the aggregators.
        let mut outcome = None;
        let mut flush = |pending| {
            matches!(outcome.insert(self.exchange_pending(plan, hints, is_scattered.then_some(pending))), Ok(true))
        };
        let retired = cache.map_or(Ok(()), |cache| catch_panic(|| cache.flush_through(&mut flush)));
        let exchanged = outcome.unwrap_or_else(|| self.exchange_pending(plan, hints, None));
        exchanged
            .and(retired)
            .map_err(|error| error.reworded(format_args!("the nodes' joint flush failed: {}", error.cause())))
    }

    /// A step of the flush. A rank that waits in it soon sleeps, since the file system's client needs the core.
    fn at_leisure<T>(&self, step: impl FnOnce(&mut Group<'_>) -> T) -> T {
        self.comm.together(|group| {
            group.waiter.awake = group.waiter.awake.min(FOR_NODE.awake);
            step(group)
        })
    }

    /// Collective. The node that has it stores the last pending byte, so that no aggregator's write extends the file. A
    /// client may take those one at a time, or by a slower way.
    fn store_last_byte(&self, pending: Option<&dyn PendingWrites>) -> Result<()> {
        let last = catch_panic(|| pending.map_or(Ok(None), PendingWrites::last_byte));
        let own = last.clone().ok().flatten();
        let [greatest] =
            self.comm.together(|group| group.agree(last.map(drop), [own.map_or(0, |(offset, _)| offset)]))?;
        let store = |(offset, byte)| self.global.write_at(offset, &[byte]).and(self.global.publish());
        self.unite(catch_panic(|| own.filter(|&(offset, _)| offset == greatest).map_or(Ok(()), store)))
    }

    /// Returns whether the global file now holds all of `pending`.
    fn exchange_pending(
        &self,
        plan: &Plan,
        hints: &Arc<Hints>,
        pending: Option<Arc<dyn PendingWrites>>,
    ) -> Result<bool> {
        self.store_last_byte(pending.as_deref())?;
        let target = &SyncingInTurns::over(&self.global, self.place);
        // No write of this attempt may land after those of the next.
        let give_up = |error| self.unite(catch_panic(|| target.sync())).err().unwrap_or(error);
        let mut has_exchanged = false;
        loop {
            let found = catch_panic(|| pending.as_ref().map_or(Ok(None), |pending| pending.next_window(RUNS_A_WINDOW)));
            let window = found.clone().ok().flatten();
            let agreed =
                self.at_leisure(|group| group.agree(found.map(drop), [window.as_ref().map_or(0, |it| !it.end)]));
            let [inverted_end] = agreed.map_err(give_up)?;
            if inverted_end == 0 {
                break;
            }
            // Interleaved nodes stop at one offset, so that their pieces meet. A node that lies beyond it need not wait.
            let end = window.map_or(0, |own| if own.start < !inverted_end { !inverted_end } else { own.end });
            let access = match &pending {
                Some(pending) => catch_panic(|| Ok(Contribution::FromSource(pending.take(end), pending.clone()))),
                None => {
                    Ok(Access { direction: Direction::Write, file: Footprint::default(), memory: Buffer::empty() }
                        .into())
                }
            };
            let (preference, publishes) = (Preference::IfDense, self.capabilities.sync_starts_writeback);
            let job = Job { plan, preference, store: target, hints, least_size: 0, publishes, client: None };
            let alone = |access: &Access| independent::transfer(&**target, access, hints);
            let Outcome { moved, .. } = self.at_leisure(|group| group.transfer(job, access, alone));
            has_exchanged = true;
            moved.map_err(give_up)?;
        }
        if has_exchanged {
            let has_written = self.place.node_rank == 0 || plan.aggregators.ranks.contains(&self.comm.mpi.rank);
            let synced = if has_written { catch_panic(|| target.sync()) } else { Ok(()) };
            self.at_leisure(|group| group.unite(synced))?;
            // Other nodes have written what this one's readers will soon no longer find in the cache.
            self.note_stale();
            if self.client.is_some() && pending.is_some() {
                catch_panic(|| self.global.refresh(ANYWHERE))?;
            }
        }
        Ok(pending.is_some())
    }
}
