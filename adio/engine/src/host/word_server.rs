//! Remote words by plain messages, which their owner answers from a progress hook or thread.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use adio_core::sync::Step;
use parking_lot::Mutex;

use super::message::{Comm, Message};
use super::words::{Fetch, RemoteWords, Update, Words};
use crate::ffi::{self, MPI_Request};
use crate::progress;

/// Above the tags of the exchange.
const REQUEST_TAG: c_int = 100;
/// Each reply has a tag of its own, so that threads need not send in the order in which they receive.
const REPLY_TAGS: std::ops::Range<u32> = 101..32_000;
/// The hook runs in every wait of the program, which a look each time would slow down.
const BETWEEN_LOOKS: Duration = Duration::from_micros(20);
const ANSWERS_AT_A_TIME: usize = 1024;

/// The reply's tag, the word, the kind of update and its operand.
type UpdateMessage = [u64; 4];

/// Whoever holds this lock may be inside the host, so the hook only ever tries it, and re-enters nothing.
static SERVER: Mutex<Server> = Mutex::new(Server { receives: Vec::new(), files: Vec::new(), is_polled: false });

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

/// The words of this process's open files. One call of the host looks for requests to any of them.
struct Server {
    receives: Vec<MPI_Request>,
    files: Vec<ServedFile>,
    is_polled: bool,
}

struct ServedFile {
    peers: Comm,
    words: Arc<Words>,
    /// A box, which MPI may fill while the file is open.
    request: *mut UpdateMessage,
    replies: Vec<WordMessage<1>>,
}

// SAFETY: a request belongs to no thread, and nothing else refers to the files' boxes.
unsafe impl Send for Server {}

impl Server {
    fn open(&mut self, peers: Comm, words: Arc<Words>) {
        let file = ServedFile { peers, words, request: Box::into_raw(Box::default()), replies: Vec::new() };
        self.receives.push(file.listen());
        self.files.push(file);
        if !std::mem::replace(&mut self.is_polled, true) {
            let mut last_look = Instant::now();
            progress::repeat(move || {
                let Some(mut server) = SERVER.try_lock() else { return Step::Stalled };
                if server.files.is_empty() {
                    server.is_polled = false;
                    return Step::Done(());
                }
                if last_look.elapsed() < BETWEEN_LOOKS {
                    return Step::Stalled;
                }
                // Bounded, so that busy ranks cannot keep this rank from its own work.
                let answered = (0..ANSWERS_AT_A_TIME).take_while(|_| server.answer_one()).count();
                last_look = Instant::now();
                if answered > 0 { Step::Advanced } else { Step::Stalled }
            });
        }
    }

    /// Every rank has had its replies, so nothing here waits for one.
    fn close(&mut self, index: usize) {
        let (mut receive, file) = (self.receives.swap_remove(index), self.files.swap_remove(index));
        // SAFETY: the receive is active, and its box is freed only after it has ended.
        unsafe {
            ffi::PMPI_Cancel(&mut receive);
            ffi::PMPI_Wait(&mut receive, ffi::STATUS_IGNORE);
            drop(Box::from_raw(file.request));
        }
        file.replies.into_iter().for_each(|mut reply| _ = progress::poll_for(|| reply.test()));
    }

    fn answer_one(&mut self) -> bool {
        let (count, receives) = (self.receives.len() as c_int, self.receives.as_mut_ptr());
        let (mut index, mut has_ended, mut status) = (0, 0, std::mem::MaybeUninit::<ffi::MPI_Status>::zeroed());
        // SAFETY: all the receives are active, and all zeros is a valid status.
        let sender = unsafe {
            ffi::PMPI_Testany(count, receives, &mut index, &mut has_ended, status.as_mut_ptr());
            status.assume_init().MPI_SOURCE
        };
        if has_ended == 0 || index == ffi::UNDEFINED {
            return false;
        }
        let file = &mut self.files[index as usize];
        // SAFETY: the receive has ended, so MPI has finished with the box.
        let [tag, word, kind, operand] = unsafe { *file.request };
        let update = [Update::Read, Update::Add(operand), Update::Set(operand), Update::Raise(operand)][kind as usize];
        let before = update.apply(&file.words[word as usize]);
        file.replies.retain_mut(|reply| reply.test().is_none());
        file.replies.push(WordMessage::send(file.peers, sender as usize, tag as c_int, [before]));
        self.receives[index as usize] = file.listen();
        true
    }
}

impl ServedFile {
    fn listen(&self) -> MPI_Request {
        let (mut receive, into, count) =
            (ffi::REQUEST_NULL, self.request.cast(), UpdateMessage::default().len() as c_int);
        // SAFETY: the box lives until the receive has ended or been cancelled.
        unsafe {
            ffi::PMPI_Irecv(into, count, ffi::UINT64_T, ffi::ANY_SOURCE, REQUEST_TAG, self.peers.raw(), &mut receive)
        };
        receive
    }
}
