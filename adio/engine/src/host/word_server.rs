//! Remote words by plain messages, which their owner answers from a progress hook or thread.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use adio_core::sync::Step;
use parking_lot::Mutex;

use super::message::{Comm, Message};
use super::words::{Fetch, RemoteWords, Update, Words};
use crate::{ffi, progress};

/// Above the tags of the exchange.
const REQUEST_TAG: c_int = 100;
/// Each reply has a tag of its own, so that threads need not send in the order in which they receive.
const REPLY_TAGS: std::ops::Range<u32> = 101..32_000;
/// The hook runs in every wait of the program, which a look each time would slow down.
const BETWEEN_LOOKS: Duration = Duration::from_micros(20);
/// A look probes for each file, so beyond this many the pause grows with them.
const FILES_IN_A_LOOK: usize = 16;
const ANSWERS_AT_A_TIME: usize = 1024;

/// The reply's tag, the word, the kind of update and its operand.
type UpdateMessage = [u64; 4];

/// Whoever holds this lock may be inside the host, so the hook only ever tries it, and re-enters nothing.
static SERVER: Mutex<Server> = Mutex::new(Server { files: Vec::new(), is_polled: false });

pub(crate) struct ServedWords {
    peers: Comm,
    own: Arc<Words>,
    requests_sent: AtomicU32,
}

impl ServedWords {
    pub(crate) fn new(peers: Comm) -> Self {
        Self { peers, own: Arc::default(), requests_sent: AtomicU32::new(0) }
    }
}

impl RemoteWords for ServedWords {
    fn own(&self) -> &Arc<Words> {
        &self.own
    }

    fn start(&self, rank: usize, word: usize, update: Update) -> Fetch {
        if rank == self.peers.rank {
            // An owner that only ever updates its own words enters the host no more, and must answer here.
            progress::poll();
            let mut before = Some(update.apply(&self.own[word]));
            return Box::new(move || before.take());
        }
        let tag = REPLY_TAGS.start + self.requests_sent.fetch_add(1, Relaxed) % REPLY_TAGS.len() as u32;
        let (kind, operand) = match update {
            Update::Read => (0, 0),
            Update::Add(amount) => (1, amount),
            Update::Set(value) => (2, value),
            Update::Raise(value) => (3, value),
        };
        let mut reply = WordMessage::<1>::receive(self.peers, rank, tag as c_int);
        let mut request = WordMessage::send(self.peers, rank, REQUEST_TAG, [tag.into(), word as u64, kind, operand]);
        Box::new(move || request.test().and_then(|_| reply.test()).map(|[before]| before))
    }

    fn set_in_use(&self, is_in_use: bool) {
        let mut server = SERVER.lock();
        match (server.files.iter().position(|file| Arc::ptr_eq(&file.words, &self.own)), is_in_use) {
            (None, true) => server.open(self.peers, self.own.clone()),
            (Some(index), false) => server.close(index),
            _ => {}
        }
    }

    unsafe fn free(&self) {
        self.set_in_use(false);
    }
}

/// A message with the words that it is sent from or received into. If it is dropped early, they leak.
struct WordMessage<const N: usize> {
    message: Message,
    words: *mut [u64; N],
    outcome: Option<[u64; N]>,
}

// SAFETY: a request belongs to no thread, and nothing else refers to the words.
unsafe impl<const N: usize> Send for WordMessage<N> {}

impl<const N: usize> WordMessage<N> {
    fn send(peers: Comm, to: usize, tag: c_int, words: [u64; N]) -> Self {
        let words = Box::into_raw(Box::new(words));
        // SAFETY: the words are freed only after the message has ended.
        let message = Message::start(|request| unsafe {
            ffi::PMPI_Isend(words.cast(), N as c_int, ffi::UINT64_T, to as c_int, tag, peers.raw(), request)
        });
        Self { message, words, outcome: None }
    }

    fn receive(peers: Comm, from: usize, tag: c_int) -> Self {
        let words = Box::into_raw(Box::new([0; N]));
        // SAFETY: as in `send`.
        let message = Message::start(|request| unsafe {
            ffi::PMPI_Irecv(words.cast(), N as c_int, ffi::UINT64_T, from as c_int, tag, peers.raw(), request)
        });
        Self { message, words, outcome: None }
    }

    fn test(&mut self) -> Option<[u64; N]> {
        if self.outcome.is_none() && self.message.test().is_some() {
            // SAFETY: the box is ours, MPI has finished with it, and the outcome admits one visit.
            self.outcome = Some(*unsafe { Box::from_raw(self.words) });
        }
        self.outcome
    }
}

/// The words of this process's open files.
struct Server {
    files: Vec<ServedFile>,
    is_polled: bool,
}

struct ServedFile {
    peers: Comm,
    words: Arc<Words>,
    replies: Vec<WordMessage<1>>,
}

impl Server {
    fn open(&mut self, peers: Comm, words: Arc<Words>) {
        self.files.push(ServedFile { peers, words, replies: Vec::new() });
        if !std::mem::replace(&mut self.is_polled, true) {
            let mut last_look = Instant::now();
            progress::repeat(move || {
                let Some(mut server) = SERVER.try_lock() else { return Step::Stalled };
                if server.files.is_empty() {
                    server.is_polled = false;
                    return Step::Done(());
                }
                if last_look.elapsed() < BETWEEN_LOOKS * server.files.len().div_ceil(FILES_IN_A_LOOK) as u32 {
                    return Step::Stalled;
                }
                // Bounded, so that busy ranks cannot keep this rank from its own work.
                let answer = |file: &mut ServedFile| (0..ANSWERS_AT_A_TIME).take_while(|_| file.answer_one()).count();
                let answered: usize = server.files.iter_mut().map(answer).sum();
                last_look = Instant::now();
                if answered > 0 { Step::Advanced } else { Step::Stalled }
            });
        }
    }

    /// Every rank has had its replies, so nothing here waits for one.
    fn close(&mut self, index: usize) {
        let file = self.files.swap_remove(index);
        file.replies.into_iter().for_each(|mut reply| _ = progress::poll_for(|| reply.test()));
    }
}

impl ServedFile {
    fn answer_one(&mut self) -> bool {
        let Some((sender, [tag, word, kind, operand])) = self.take_request() else { return false };
        let update = [Update::Read, Update::Add(operand), Update::Set(operand), Update::Raise(operand)][kind as usize];
        let before = update.apply(&self.words[word as usize]);
        self.replies.retain_mut(|reply| reply.test().is_none());
        self.replies.push(WordMessage::send(self.peers, sender, tag as c_int, [before]));
        true
    }

    /// By a probe: in MPICH 5, a posted receive from any source can stall for good when requests arrive through
    /// shared memory and the network at once.
    fn take_request(&self) -> Option<(usize, UpdateMessage)> {
        let (sender, _) = self.peers.probe(None, REQUEST_TAG)?;
        let (mut request, comm) = (UpdateMessage::default(), self.peers.raw());
        let (into, count) = (request.as_mut_ptr().cast(), request.len() as c_int);
        // SAFETY: `request` has room. Only the holder of `SERVER` receives with this tag, so the message still waits.
        unsafe { ffi::PMPI_Recv(into, count, ffi::UINT64_T, sender as c_int, REQUEST_TAG, comm, ffi::STATUS_IGNORE) };
        Some((sender, request))
    }
}
