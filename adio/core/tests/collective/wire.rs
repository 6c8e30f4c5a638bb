//! A network of threads, in which a send ends only when it has met its receive.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, OnceLock};

use adio_core::collective::{InFlight, Network, Tag};
use adio_core::memory::Region;
use parking_lot::Mutex;

type Ended = Arc<OnceLock<usize>>;
type Posted = VecDeque<(Region<'static>, Ended)>;

pub struct Wire {
    ranks: usize,
    /// By sender, receiver and tag: the sends and the receives that have not met.
    channels: Mutex<HashMap<(usize, usize, Tag), [Posted; 2]>>,
    board: Mutex<Vec<Vec<u8>>>,
    meeting: Barrier,
    barrier_arrivals: Arc<AtomicUsize>,
    pub messages: AtomicUsize,
}

pub struct End<'a> {
    pub wire: &'a Wire,
    pub rank: usize,
}

struct Poll<F>(F);

impl<F: FnMut() -> Option<usize>> InFlight for Poll<F> {
    fn test(&mut self) -> Option<usize> {
        self.0()
    }
}

impl Wire {
    pub fn new(ranks: usize) -> Self {
        let (board, meeting) = (Mutex::new(vec![Vec::new(); ranks]), Barrier::new(ranks));
        Self { ranks, channels: Mutex::default(), board, meeting, barrier_arrivals: Arc::default(), messages: 0.into() }
    }

    fn post(&self, channel: (usize, usize, Tag), side: usize, bytes: Region<'_>) -> Box<dyn InFlight> {
        let (ended, mut channels) = (Ended::default(), self.channels.lock());
        let sides = channels.entry(channel).or_default();
        // SAFETY: the engine keeps the bytes until the message has ended.
        sides[side].push_back((unsafe { Region::from_raw(bytes.as_ptr(), bytes.len()) }, ended.clone()));
        if sides.iter().all(|side| !side.is_empty()) {
            let [(from, sent), (into, received)] = sides.each_mut().map(|side| side.pop_front().unwrap());
            // SAFETY: both sides have lent their bytes.
            unsafe { into.part(0..from.len()).as_mut_slice().copy_from_slice(from.as_slice()) };
            sent.set(0).and(received.set(from.len())).unwrap();
            self.messages.fetch_add(1, SeqCst);
        }
        Box::new(Poll(move || ended.get().copied()))
    }
}

impl End<'_> {
    fn gather(&self, mine: Vec<u8>) -> Vec<Vec<u8>> {
        self.wire.board.lock()[self.rank] = mine;
        self.wire.meeting.wait();
        let all = self.wire.board.lock().clone();
        self.wire.meeting.wait();
        all
    }
}

impl Network for End<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn maximum(&self, words: &mut [u64]) {
        for theirs in self.gather(words.iter().flat_map(|word| word.to_le_bytes()).collect()) {
            words
                .iter_mut()
                .zip(theirs.as_chunks().0)
                .for_each(|(word, &new)| *word = u64::from_le_bytes(new).max(*word));
        }
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>) {
        *bytes = self.gather(bytes.clone()).swap_remove(root);
    }

    fn start_barrier(&self) -> Box<dyn InFlight> {
        let arrivals = self.wire.barrier_arrivals.clone();
        let full = (arrivals.fetch_add(1, SeqCst) + 1).next_multiple_of(self.wire.ranks);
        Box::new(Poll(move || (arrivals.load(SeqCst) >= full).then_some(0)))
    }

    unsafe fn start_send(&self, to: usize, tag: Tag, bytes: Region<'_>) -> Box<dyn InFlight> {
        self.wire.post((self.rank, to, tag), 0, bytes)
    }

    unsafe fn start_receive(&self, from: usize, tag: Tag, into: Region<'_>) -> Box<dyn InFlight> {
        self.wire.post((from, self.rank, tag), 1, into)
    }

    fn try_receive(&self, from: Option<usize>, tag: Tag) -> Option<(usize, Vec<u8>)> {
        let waiting =
            |sender| Some((sender, self.wire.channels.lock().get(&(sender, self.rank, tag))?[0].front()?.0.len()));
        let (sender, len) = from.map_or(0..self.wire.ranks, |from| from..from + 1).find_map(waiting)?;
        let mut bytes = vec![0; len];
        self.wire.post((sender, self.rank, tag), 1, bytes.as_mut_slice().into());
        Some((sender, bytes))
    }
}
