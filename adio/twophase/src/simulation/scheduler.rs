//! The driver of all ranks. A rank that has stalled sleeps until it is given a reason to wake, so a lost wake-up
//! is a stall as well.

use adio_core::stats::Recorder;
use adio_core::sync::Step;
use adio_core::{Direction, catch_panic};
use fastrand::Rng;

use super::shape::JobShape;
use super::store::SparseFile;
use super::wire::{Address, Wire};
use super::workload::{Mishap, SimulatedCall};
use crate::fault::COUNTDOWN;
use crate::{
    ChunkIo, CollectiveCall, CommRank, Exchange, ExchangeAction, ExchangeEvent, Node, Packet, Plan, Preference, Tag,
};

/// Something that happens to a rank, sooner or later.
enum Happening {
    Step,
    Arrival(Address),
    Io(ChunkIo),
    Report(ExchangeEvent),
}

struct Process {
    home: usize,
    node: Node,
    plan: Plan,
    call: usize,
    exchange: Option<Exchange>,
    probes: Vec<(Option<usize>, Tag)>,
    /// The node's count of events when the rank fell asleep.
    asleep_at: Option<u32>,
    actions_under_way: usize,
    data_under_way: u64,
    has_heard_news: bool,
    has_unpublished: bool,
    messages: u64,
}

struct Scheduler<'a> {
    shape: &'a JobShape,
    calls: &'a mut [SimulatedCall],
    rng: Rng,
    processes: Vec<Process>,
    pending: Vec<(usize, Happening)>,
    wire: Wire,
    file: SparseFile,
}

/// Has each rank make the calls in turn, checks them all, and returns how many messages each node has sent.
pub(super) fn run(shape: &JobShape, calls: &mut [SimulatedCall], seed: u64) -> Vec<u64> {
    println!("seed {seed}");
    let mut processes = Vec::new();
    for home in 0..shape.nodes.len() {
        let plan = shape.plan(home);
        processes.extend(shape.join(home).map(|(rank, node)| (rank, Process::new(home, node, plan.clone()))));
    }
    processes.sort_by_key(|(rank, _)| *rank);
    let (pending, processes) = processes.into_iter().map(|(rank, process)| ((rank, Happening::Step), process)).unzip();
    let (rng, wire, file) = (Rng::with_seed(seed), Wire::default(), SparseFile::default());
    let mut scheduler = Scheduler { shape, calls, rng, processes, pending, wire, file };
    scheduler.run();

    let Scheduler { calls, processes, file, .. } = scheduler;
    assert_eq!(processes.iter().position(|process| process.call < calls.len()), None, "this rank has stalled");
    let mut before = &SparseFile::default();
    for (number, call) in calls.iter().enumerate() {
        call.check(number, before);
        before = call.file_after.as_ref().unwrap();
    }
    assert!(file == *before, "the file changed after a rank had returned");
    shape.nodes.iter().map(|ranks| ranks.iter().map(|&rank| processes[rank].messages).sum()).collect()
}

impl Process {
    fn new(home: usize, node: Node, plan: Plan) -> Self {
        let (call, actions_under_way, data_under_way) = (0, 0, 0);
        let (exchange, probes, asleep_at) = (None, Vec::new(), None);
        let (has_heard_news, has_unpublished, messages) = (false, false, 0);
        Self {
            home,
            node,
            plan,
            call,
            exchange,
            probes,
            asleep_at,
            actions_under_way,
            data_under_way,
            has_heard_news,
            has_unpublished,
            messages,
        }
    }
}

fn data_bytes(packet: &mut Packet) -> u64 {
    if packet.tag == Tag::Data { packet.bytes().len() as u64 } else { 0 }
}

impl Scheduler<'_> {
    fn run(&mut self) {
        // Some ranks, and one kind of happening, are much later than the rest.
        let (late_rank, late_kind) = (self.rng.usize(0..8), self.rng.usize(0..5));
        for _ in 0..100_000 * self.processes.len() {
            let Some(pick) = self.rng.choice(0..self.pending.len()) else { return };
            let (rank, happening) = &self.pending[pick];
            let kind = match happening {
                Happening::Step => 0,
                Happening::Arrival(_) => 1,
                Happening::Io(_) => 2,
                Happening::Report(_) => 3,
            };
            if (rank % 7 == late_rank || kind == late_kind) && self.rng.u8(0..30) > 0 {
                continue;
            }
            let (rank, happening) = self.pending.swap_remove(pick);
            self.happen(rank, happening);
        }
        panic!("the ranks are busy, and get nowhere");
    }

    fn happen(&mut self, rank: usize, happening: Happening) {
        match happening {
            Happening::Step => self.with_panics(rank, |scheduler| scheduler.step(rank)),
            Happening::Arrival(address) => {
                self.wire.arrive(address);
                self.wake(rank);
            }
            Happening::Io(chunk) => {
                self.processes[rank].has_unpublished |= chunk.direction() == Direction::Write;
                let (round, call) = (chunk.round(), &mut self.calls[self.processes[rank].call]);
                let store = std::cell::RefCell::new((call, &mut self.file));
                let call_store = || store.borrow_mut().0.call_store();
                let file_end = chunk.run(
                    |offset, into| call_store().map(|()| store.borrow().1.read(offset, into)),
                    |stretch| call_store().map(|()| store.borrow_mut().1.transfer(stretch)),
                );
                self.pending.push((rank, Happening::Report(ExchangeEvent::Served(round, file_end))));
            }
            Happening::Report(mut event) => {
                let process = &mut self.processes[rank];
                process.actions_under_way -= 1;
                if let ExchangeEvent::Sent(packet) | ExchangeEvent::Received(packet, _) = &mut event {
                    process.data_under_way -= data_bytes(packet);
                }
                self.with_panics(rank, |scheduler| scheduler.processes[rank].exchange.as_mut().unwrap().handle(event));
                self.wake(rank);
            }
        }
        self.pending.extend(self.wire.ended.drain(..).map(|(rank, event)| (rank, Happening::Report(event))));
        for &peer in &self.shape.nodes[self.processes[rank].home] {
            let Process { asleep_at, node, .. } = &self.processes[peer];
            if asleep_at.is_some_and(|count| count != node.events().listen()) {
                self.wake(peer);
            }
        }
    }

    fn wake(&mut self, rank: usize) {
        self.pending.extend(self.processes[rank].asleep_at.take().map(|_| (rank, Happening::Step)));
    }

    fn with_panics(&mut self, rank: usize, work: impl FnOnce(&mut Self)) {
        let number = self.processes[rank].call;
        let Some((Mishap::ExchangePanics, after)) = self.calls[number].mishap else { return work(self) };
        COUNTDOWN.set(Some(after - self.calls[number].chances));
        work(self);
        let (call, left) = (&mut self.calls[number], COUNTDOWN.take());
        call.chances = after - left.unwrap_or(after);
        call.has_struck |= left.is_none();
    }

    fn step(&mut self, rank: usize) {
        let size = self.processes.len();
        let Process { node, plan, call: number, exchange, probes, .. } = &mut self.processes[rank];
        let (call, count) = (&mut self.calls[*number], node.events().listen());
        let exchange = exchange.get_or_insert_with(|| {
            probes.clear();
            let call = CollectiveCall {
                plan: plan.clone(),
                access: call.contribution(*number, rank, self.rng.usize(1..3), self.rng.bool()),
                preference: if call.wants_aggregation { Preference::TwoPhase } else { Preference::Independent },
                has_news: rank == size - 1,
                publishes: true,
                least_size: call.least_size,
                network: (self.shape.nodes.len() > 1).then_some(CommRank { rank, size }),
                stats: Recorder::default(),
            };
            Exchange::start(call, node)
        });
        call.strikes(Mishap::DriverAborts).unwrap_or_else(|error| exchange.abort(error));
        let step = exchange.advance(node);
        let mut advanced = matches!(step, Step::Advanced);
        for action in std::iter::from_fn(|| exchange.next_action()).collect::<Vec<_>>() {
            self.perform(rank, action);
            advanced = true;
        }

        let process = &mut self.processes[rank];
        if let Step::Done(outcome) = step {
            assert_eq!(process.actions_under_way, 0, "rank {rank} has returned too early");
            assert!(std::mem::take(&mut process.has_heard_news), "rank {rank} may read old bytes");
            let call = &mut self.calls[process.call];
            call.outcomes.insert(rank, outcome);
            let is_published = || self.processes.iter().all(|process| !process.has_unpublished);
            assert!(call.file_after.is_some() || is_published(), "rank {rank} has returned before the server has all");
            call.file_after.get_or_insert_with(|| self.file.clone());
            let process = &mut self.processes[rank];
            (process.exchange, process.call) = (None, process.call + 1);
            return self.pending.extend((process.call < self.calls.len()).then_some((rank, Happening::Step)));
        }
        process.probes.retain(|&(from, tag)| {
            let Some(event) = self.wire.probe(rank, from, tag) else { return true };
            process.exchange.as_mut().unwrap().handle(event);
            advanced = true;
            false
        });
        if advanced { self.pending.push((rank, Happening::Step)) } else { process.asleep_at = Some(count) }
    }

    fn perform(&mut self, rank: usize, mut action: ExchangeAction) {
        let size = self.processes.len();
        let process = &mut self.processes[rank];
        let has_no_event = matches!(
            action,
            ExchangeAction::Probe(..)
                | ExchangeAction::Cancel
                | ExchangeAction::Invalidate
                | ExchangeAction::LockAhead(..)
        );
        let uses_store = matches!(action, ExchangeAction::Serve(_) | ExchangeAction::Independent(_));
        assert!(!uses_store || process.has_heard_news, "rank {rank} reads before it has heard the news");
        process.actions_under_way += usize::from(!has_no_event);
        let direction = if matches!(action, ExchangeAction::Send(_)) { Direction::Write } else { Direction::Read };
        if let ExchangeAction::Send(packet) | ExchangeAction::Receive(packet) = &mut action {
            if packet.tag == Tag::Data && process.node.size() == 1 && !self.calls[process.call].has_struck {
                self.calls[process.call].check_unstaged(rank, direction, packet.bytes());
            }
            process.data_under_way += data_bytes(packet);
            // As a sender and as an aggregator, a rank may overdraw half a buffer by one piece.
            let rounds = process.plan.rounds;
            assert!(process.data_under_way < rounds.buffer_size() + 2 * rounds.chunk, "rank {rank} holds too much");
        }
        match action {
            ExchangeAction::Send(packet) => {
                process.messages += 1;
                self.pending.push((packet.peer, Happening::Arrival(self.wire.send(rank, packet))))
            }
            ExchangeAction::Receive(packet) => self.wire.receive(rank, packet),
            ExchangeAction::Probe(from, tag) => process.probes.push((from, tag)),
            ExchangeAction::Cancel => {
                process.probes.clear();
                self.wire.cancel(rank);
            }
            ExchangeAction::LockAhead(..) => {}
            ExchangeAction::Invalidate => process.has_heard_news = true,
            ExchangeAction::Publish => {
                process.has_unpublished = false;
                let published = self.calls[process.call].strikes(Mishap::StoreFails);
                self.pending.push((rank, Happening::Report(ExchangeEvent::Published(published))));
            }
            ExchangeAction::Reduce(words) => self.wire.reduce(words, size),
            ExchangeAction::Serve(chunk) => self.pending.push((rank, Happening::Io(chunk))),
            ExchangeAction::Independent(access) => {
                let call = &mut self.calls[process.call];
                // SAFETY: the file copies the bytes at once.
                let moved = catch_panic(|| unsafe {
                    access.move_alone(|part| call.call_store().map(|()| self.file.transfer(part)))
                });
                self.pending.push((rank, Happening::Report(ExchangeEvent::Transferred(moved))));
            }
        }
    }
}
