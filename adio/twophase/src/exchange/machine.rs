//! The stages of one collective call, from the first agreement to the last.
//!
//! Which stage comes next depends only on what all ranks have agreed on, so they all make the same collective steps
//! whatever befalls one of them. All that handles pieces and bytes runs under [`Exchange::guard`].

use std::mem::replace;
use std::ops::Range;

use adio_core::sync::Step;
use adio_core::{Direction, Error, Result, catch_panic, log};

use super::agreement::Agreement;
use super::census::Census;
use super::mailbox::Mailbox;
use super::negotiation::{Aggregation, CollectiveCall, CommRank, NewArena, PROPOSAL_WORDS, decide, most_bytes};
use super::protocol::{ExchangeAction, ExchangeEvent, Packet, Tag};
use super::schedule::Schedule;
use super::shuffle::Shuffle;
use crate::node::Node;
use crate::plans::Piece;

/// How a collective call went.
#[derive(Debug)]
pub struct Outcome {
    /// This rank's count of bytes, or any rank's failure.
    pub moved: Result<u64>,
    /// If aggregators did the I/O, failed or not: the bounds of all ranks' accesses.
    pub aggregated: Option<Range<u64>>,
}

/// One rank's side of a collective call.
///
/// Its driver calls [`advance`](Self::advance), starts every [`next_action`](Self::next_action), and passes their
/// ends to [`handle`](Self::handle), until there is an outcome. No action is under way by then. A stalled exchange
/// goes on after an event, or a change of [`Node::events`]. A node makes one exchange at a time.
pub struct Exchange {
    call: CollectiveCall,
    stage: Stage,
    mailbox: Mailbox,
    aggregation: Option<Aggregation>,
    /// `None` before the bytes move, and once they have or never will.
    shuffle: Option<Shuffle>,
    moved: Result<u64>,
    has_spread_abort: bool,
    most_bytes: u64,
}

enum Stage {
    /// On bad arguments, the bounds, and whether to aggregate.
    Negotiate(Agreement<PROPOSAL_WORDS>),
    /// Each rank moves its own bytes.
    Independent {
        has_started: bool,
    },
    Transferred,
    ShareArena(NewArena, Aggregation),
    ConfirmArena(Agreement<0>, Aggregation),
    /// The node's ranks find the chunks to pool. A rank that has failed to list its pieces still takes part.
    Census(Census, Option<Vec<Piece>>),
    /// Aggregators learn who has pieces for them. A rank enters the barrier once its hellos have been taken.
    Introduce(Option<Agreement<0>>),
    /// The last hellos may still be arriving.
    Introduced,
    Shuffle,
    /// The words for the last agreement wait for the aggregator's writes to reach the server.
    Publish {
        words: [u64; 2],
        has_ended: bool,
    },
    /// On the outcome, the inverted end of the file, and whether the shuffle was aborted.
    Conclude(Agreement<2>),
    /// After an abort, the receives that nobody will answer are withdrawn.
    Cancel,
    /// Then every message is taken and dropped. A rank enters the barrier once its own have been.
    Drain(Option<Agreement<0>>),
    Finish,
}

impl Exchange {
    /// Enters the first agreement.
    pub fn start(call: CollectiveCall, node: &mut Node) -> Self {
        node.begin_exchange();
        let proposal = catch_panic(|| call.propose(node));
        let words = *proposal.as_ref().unwrap_or(&call.abstain());
        let stage = Stage::Negotiate(Agreement::start(node, call.rank(), proposal.map(drop), words));
        let mailbox = Mailbox::default();
        Self {
            call,
            stage,
            mailbox,
            aggregation: None,
            shuffle: None,
            moved: Ok(0),
            has_spread_abort: false,
            most_bytes: 0,
        }
    }

    /// Makes the call fail on all ranks, unless this one has already told them its outcome. It must still be
    /// driven to its end.
    pub fn abort(&mut self, error: Error) {
        if !matches!(self.stage, Stage::Conclude(_) | Stage::Cancel | Stage::Drain(_) | Stage::Finish) {
            self.shuffle = None;
            self.moved = self.moved.clone().and(Err(error));
        }
    }

    /// The size of the largest rank's access, once the ranks have agreed on it.
    pub fn most_bytes(&self) -> u64 {
        self.most_bytes
    }

    /// What the driver is to start next.
    pub fn next_action(&mut self) -> Option<ExchangeAction> {
        // An invalidation must come before the access.
        if let Some(action) = self.mailbox.next_action() {
            return Some(action);
        }
        // Not queued, so that a small call allocates nothing.
        if let Stage::Independent { has_started } = &mut self.stage
            && !replace(has_started, true)
        {
            return self.call.access.clone().ok().map(ExchangeAction::Independent);
        }
        None
    }

    /// Takes note that an action has ended.
    pub fn handle(&mut self, event: ExchangeEvent) {
        match (self.mailbox.note(event), &mut self.stage) {
            (None, _) | (_, Stage::Cancel | Stage::Finish) => {}
            (Some(ExchangeEvent::Received(packet, _)), Stage::Drain(_)) => {
                self.mailbox.post(ExchangeAction::Probe(None, packet.tag))
            }
            (Some(ExchangeEvent::Received(Packet { tag: Tag::Abort, .. }, _)), _) => self.spread_abort(),
            (Some(ExchangeEvent::Transferred(moved)), _) => {
                self.moved = self.moved.clone().and(moved);
                self.stage = Stage::Transferred;
            }
            (Some(ExchangeEvent::Published(published)), Stage::Publish { has_ended, .. }) => {
                self.moved = published.and(self.moved.clone());
                *has_ended = true;
            }
            (Some(event), _) => {
                if let ExchangeEvent::Received(Packet { tag: Tag::Hello, .. }, _) = event {
                    self.mailbox.post(ExchangeAction::Probe(None, Tag::Hello));
                }
                self.guard(|exchange| exchange.shuffle.as_mut().map_or(Ok(()), |shuffle| shuffle.handle(event)));
            }
        }
    }

    /// Does what can be done without the driver and without waiting.
    pub fn advance(&mut self, node: &mut Node) -> Step<Outcome> {
        let is_shuffling = matches!(self.stage, Stage::Introduce(_) | Stage::Introduced | Stage::Shuffle);
        if is_shuffling && (self.shuffle.is_none() || node.is_exchange_aborted()) {
            node.abort_exchange();
            self.spread_abort();
        }
        let (rank, mailbox) = (self.call.rank(), &mut self.mailbox);
        let next = match &mut self.stage {
            Stage::Negotiate(agreement) => mailbox.poll(agreement, node).map(|(agreed, maxima @ [.., news])| {
                (news != 0).then(|| self.mailbox.post(ExchangeAction::Invalidate));
                self.most_bytes = most_bytes(maxima);
                self.route(agreed.and(decide(maxima, self.call.plan.ranks)), node)
            }),
            Stage::Independent { .. } => None,
            Stage::Transferred => Some(self.conclude([0; 2], node)),
            Stage::ShareArena(arena, aggregation) => arena
                .poll(node)
                .map(|shared| Stage::ConfirmArena(Agreement::start(node, rank, shared, []), aggregation.clone())),
            Stage::ConfirmArena(agreement, aggregation) => match (mailbox.poll(agreement, node), aggregation.clone()) {
                (Some((Ok(()), [])), aggregation) => Some(self.list_pieces(aggregation, node)),
                (Some((Err(error), [])), _) => {
                    log::note(format_args!("no two-phase I/O for this call: {error}"));
                    node.arena = None;
                    Some(Stage::Independent { has_started: false })
                }
                (None, _) => None,
            },
            Stage::Census(census, pieces) => match census.poll(node) {
                Step::Done(pooled) => {
                    let pieces = pieces.take();
                    Some(self.begin_shuffle(pieces, pooled, node))
                }
                Step::Advanced => return Step::Advanced,
                Step::Stalled => None,
            },
            Stage::Introduce(None) => (mailbox.sends == 0 || self.shuffle.is_none())
                .then(|| Stage::Introduce(Some(Agreement::start(node, rank, Ok(()), [])))),
            Stage::Introduce(Some(barrier)) => mailbox.poll(barrier, node).map(|_| Stage::Introduced),
            Stage::Introduced => (mailbox.receives == 0).then(|| {
                mailbox.post(ExchangeAction::Cancel);
                mailbox.post(ExchangeAction::Probe(None, Tag::Abort));
                Stage::Shuffle
            }),
            Stage::Shuffle => return self.advance_shuffle(node),
            &mut Stage::Publish { words, has_ended } => has_ended.then(|| self.conclude(words, node)),
            Stage::Conclude(agreement) => mailbox.poll(agreement, node).map(|agreed| self.concluded(agreed, node)),
            Stage::Cancel => (mailbox.receives == 0).then(|| {
                Tag::ALL.into_iter().for_each(|tag| mailbox.post(ExchangeAction::Probe(None, tag)));
                Stage::Drain(None)
            }),
            Stage::Drain(None) => {
                (mailbox.sends == 0).then(|| Stage::Drain(Some(Agreement::start(node, rank, Ok(()), []))))
            }
            Stage::Drain(Some(barrier)) => mailbox.poll(barrier, node).map(|_| Stage::Finish),
            Stage::Finish if mailbox.receives > 0 => None,
            Stage::Finish => {
                let aggregated = self.aggregation.as_ref().map(|aggregation| aggregation.bounds.clone());
                return Step::Done(Outcome { moved: self.moved.clone(), aggregated });
            }
        };
        next.map_or(Step::Stalled, |next| {
            self.stage = next;
            Step::Advanced
        })
    }

    fn route(&mut self, decision: Result<Option<Aggregation>>, node: &mut Node) -> Stage {
        match decision {
            Err(error) => {
                self.moved = Err(error);
                Stage::Finish
            }
            Ok(None) => Stage::Independent { has_started: false },
            Ok(Some(aggregation)) if !aggregation.lacks_room => self.list_pieces(aggregation, node),
            Ok(Some(aggregation)) => match self.call.buffers(aggregation.direction, node) {
                need if !node.has_room(need) => Stage::ShareArena(NewArena::start(node, need), aggregation),
                _ => Stage::ConfirmArena(Agreement::start(node, self.call.rank(), Ok(()), []), aggregation),
            },
        }
    }

    fn list_pieces(&mut self, aggregation: Aggregation, node: &mut Node) -> Stage {
        let takes_census = self.call.pools(node) && self.call.sole_turn(&aggregation).is_none();
        let listed = self.guard(|Self { call, .. }| {
            let domains = call.plan.domains(aggregation.direction, &aggregation.bounds);
            let pieces = domains.pieces(call.access.clone()?.file());
            let is_far = |piece: &&Piece| takes_census && call.plan.aggregators.node_ranks[piece.aggregator].is_none();
            let far_turns: Vec<_> = pieces.iter().filter(is_far).map(|piece| domains.turn(piece)).collect();
            Ok((pieces, far_turns))
        });
        let (pieces, far_turns) = listed.unzip();
        self.aggregation = Some(aggregation);
        match takes_census {
            true => Stage::Census(Census::start(node, far_turns.unwrap_or_default()), pieces),
            false => self.begin_shuffle(pieces, Vec::new(), node),
        }
    }

    fn begin_shuffle(&mut self, pieces: Option<Vec<Piece>>, pooled: Vec<u64>, node: &Node) -> Stage {
        self.shuffle = pieces.zip(self.aggregation.clone()).and_then(|(pieces, aggregation)| {
            self.guard(|Self { call, mailbox, .. }| {
                let schedule = Schedule::new(call, &aggregation, node, pooled);
                if let Some(place) = schedule.own_place() {
                    let chunks = schedule.domains.chunks_of(place, aggregation.bounds);
                    mailbox.post(ExchangeAction::LockAhead(schedule.direction, Box::new(chunks)));
                }
                Ok(Shuffle::new(schedule, call.access.clone()?, pieces, mailbox))
            })
        });
        if self.call.network.is_none() {
            return Stage::Shuffle;
        }
        self.mailbox.post(ExchangeAction::Probe(None, Tag::Abort));
        if self.aggregation.as_ref().and_then(|aggregation| self.call.sole_turn(aggregation)).is_some() {
            return Stage::Shuffle;
        }
        self.mailbox.post(ExchangeAction::Probe(None, Tag::Hello));
        Stage::Introduce(None)
    }

    fn advance_shuffle(&mut self, node: &mut Node) -> Step<Outcome> {
        let is_aborted = self.shuffle.is_none();
        let step = self.guard(|Self { shuffle, mailbox, .. }| match shuffle {
            Some(shuffle) => shuffle.advance(mailbox),
            // A write that outlived the call could land on top of a later one.
            None if mailbox.chunks > 0 => Ok(Step::Stalled),
            None => Ok(Step::Done(Ok(u64::MAX))),
        });
        match step {
            Some(Step::Stalled) => return Step::Stalled,
            Some(Step::Done(file_end)) => {
                let words = [!*file_end.as_ref().unwrap_or(&u64::MAX), is_aborted.into()];
                self.moved = self.moved.clone().and(file_end);
                self.shuffle = None;
                let writes = self.aggregation.as_ref().is_some_and(|it| it.direction == Direction::Write);
                self.stage = if self.call.publishes && writes && self.mailbox.has_served {
                    self.mailbox.post(ExchangeAction::Publish);
                    Stage::Publish { words, has_ended: false }
                } else {
                    self.conclude(words, node)
                };
            }
            Some(Step::Advanced) | None => {}
        }
        Step::Advanced
    }

    fn conclude(&self, words: [u64; 2], node: &mut Node) -> Stage {
        Stage::Conclude(Agreement::start(node, self.call.rank(), self.moved.clone().map(drop), words))
    }

    fn concluded(&mut self, (agreed, [inverted_end, aborted]): (Result<()>, [u64; 2]), node: &mut Node) -> Stage {
        self.moved = agreed.and(match (&self.aggregation, &self.call.access) {
            (Some(_), Ok(access)) => catch_panic(|| Ok(access.file().bytes_below(!inverted_end))),
            _ => self.moved.clone(),
        });
        if aborted == 0 {
            return Stage::Finish;
        }
        // Its slots are left half used.
        node.arena = None;
        if self.call.network.is_none() {
            return Stage::Finish;
        }
        self.mailbox.post(ExchangeAction::Cancel);
        Stage::Cancel
    }

    /// An error or a panic in `work` aborts the call.
    fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        catch_panic(|| work(self)).map_err(|error| self.abort(error)).ok()
    }

    /// Gives up the shuffle, and tells this rank's neighbours in a binary tree, who each do the same.
    fn spread_abort(&mut self) {
        self.shuffle = None;
        if let Some(CommRank { rank, size }) = self.call.network
            && !replace(&mut self.has_spread_abort, true)
        {
            let parent = rank.checked_sub(1).map(|before| before / 2);
            for peer in parent.into_iter().chain(2 * rank + 1..size.min(2 * rank + 3)) {
                self.mailbox.post(ExchangeAction::Send(Packet::new(peer, Tag::Abort, Vec::new())));
            }
        }
    }
}
