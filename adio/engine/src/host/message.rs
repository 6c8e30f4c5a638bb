//! Communication on a communicator. Every wait goes through [`progress`], so it shares its core.

use std::ffi::c_int;
use std::mem::{ManuallyDrop, MaybeUninit};

use adio_core::memory::Region;
use adio_core::{Error, ErrorKind, Result};
use adio_twophase::Tag;

use crate::ffi::{self, MPI_Comm, MPI_Op, MPI_Request, MPI_Status};
use crate::{progress, runtime};

/// No routine's first maximum has more. The host would abort on ranks that reduce different numbers of words.
const FIRST_STEP_WORDS: usize = 14;

/// A valid intracommunicator. Those that the engine makes abort on an error, so their calls return none.
#[derive(Clone, Copy)]
pub struct Comm {
    raw: MPI_Comm,
    pub(crate) rank: usize,
    pub(crate) size: usize,
    purpose: u8,
}

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for Comm {}
// SAFETY: as for `Send`.
unsafe impl Sync for Comm {}

impl Comm {
    /// # Safety
    /// `raw` is null, or a communicator that outlives every use of the result.
    pub unsafe fn borrow(raw: MPI_Comm) -> Result<Self> {
        if raw == ffi::COMM_NULL {
            return Err(Error::new(ErrorKind::Communicator, "the communicator is null"));
        }
        let (mut is_inter, mut rank, mut size) = (0, 0, 0);
        // SAFETY: valid by the caller's word.
        unsafe {
            ffi::check(ffi::PMPI_Comm_test_inter(raw, &mut is_inter), "MPI_Comm_test_inter")?;
            ffi::PMPI_Comm_rank(raw, &mut rank);
            ffi::PMPI_Comm_size(raw, &mut size);
        }
        if is_inter != 0 {
            return Err(Error::new(ErrorKind::Communicator, "a file cannot be opened on an intercommunicator"));
        }
        Ok(Self { raw, rank: rank as usize, size: size as usize, purpose: 0 })
    }

    /// The same, for maxima that never end while the ranks differ in their `purpose`.
    pub(crate) fn for_purpose(self, purpose: u8) -> Self {
        Self { purpose, ..self }
    }

    pub(crate) fn raw(self) -> MPI_Comm {
        self.raw
    }

    /// Whether it has the world's ranks in the world's order, as the duplicates do that libraries make for each file.
    pub(crate) fn is_like_the_world(self) -> bool {
        let mut likeness = ffi::UNDEFINED;
        // SAFETY: `self` is valid, and so is the world where there is one.
        runtime::has_world().then(|| unsafe { ffi::PMPI_Comm_compare(self.raw, ffi::COMM_WORLD, &mut likeness) });
        [ffi::IDENT, ffi::CONGRUENT].contains(&likeness)
    }

    /// A private communicator of the same ranks.
    pub(crate) fn duplicate(self) -> Result<Self> {
        // SAFETY: `self` is valid, and `made` is writable.
        Self::make("MPI_Comm_dup", |made| unsafe { ffi::PMPI_Comm_dup(self.raw, made) })
    }

    /// A private communicator of the ranks on this node, in their order here. `self` is private too.
    pub(crate) fn on_this_node(self) -> Result<Self> {
        // SAFETY: `self` is valid, and `made` is writable.
        Self::make("MPI_Comm_split_type", |made| unsafe {
            // The host may have run out of communicators.
            ffi::PMPI_Comm_set_errhandler(self.raw, ffi::ERRORS_RETURN);
            let code = ffi::PMPI_Comm_split_type(self.raw, ffi::COMM_TYPE_SHARED, 0, ffi::INFO_NULL, made);
            ffi::PMPI_Comm_set_errhandler(self.raw, ffi::ERRORS_ARE_FATAL);
            code
        })
    }

    fn make(call: &str, make: impl FnOnce(&mut MPI_Comm) -> c_int) -> Result<Self> {
        let mut made = ffi::COMM_NULL;
        ffi::check(make(&mut made), call)?;
        // SAFETY: the communicator is new, and lives until `free`.
        unsafe {
            ffi::PMPI_Comm_set_errhandler(made, ffi::ERRORS_ARE_FATAL);
            Self::borrow(made).inspect(|&peers| runtime::offer(peers.raw))
        }
    }

    /// # Safety
    /// The engine made this communicator, and no copy of `self` is used again.
    pub(crate) unsafe fn free(mut self) {
        runtime::withdraw(self.raw);
        // SAFETY: by the caller's word.
        unsafe { ffi::PMPI_Comm_free(&mut self.raw) };
    }

    /// Replaces each word by its reduction over all ranks.
    pub(crate) fn reduce(self, words: &mut [u64], operation: MPI_Op) {
        // SAFETY: the words outlive the wait.
        unsafe { self.start_reduce(words, operation) }.wait();
    }

    /// The sum of `mine` over the ranks up to this one.
    pub(crate) fn running_sum(self, mut mine: u64) -> u64 {
        let sum = (&raw mut mine).cast();
        // SAFETY: the sum outlives the wait.
        Message::start(|request| unsafe {
            ffi::PMPI_Iscan(ffi::IN_PLACE, sum, 1, ffi::UINT64_T, ffi::SUM, self.raw, request)
        })
        .wait();
        mine
    }

    /// Every rank's word, in rank order.
    pub(crate) fn gather(self, mine: u64) -> Vec<u64> {
        let mut all = vec![0; self.size];
        let (from, into) = ((&raw const mine).cast(), all.as_mut_ptr().cast());
        // SAFETY: both buffers outlive the wait, and `all` has a word for each rank.
        Message::start(|request| unsafe {
            ffi::PMPI_Iallgather(from, 1, ffi::UINT64_T, into, 1, ffi::UINT64_T, self.raw, request)
        })
        .wait();
        all
    }

    /// On rank 0, every rank's bytes in rank order.
    pub(crate) fn collect(self, mut mine: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        if self.rank != 0 {
            // SAFETY: the bytes outlive the wait.
            unsafe { self.start_send(0, Tag::Data, mine.as_mut_slice().into()) }.wait();
            return None;
        }
        let theirs = (1..self.size).map(|rank| {
            let mut bytes = vec![0; progress::poll_for(|| self.probe(Some(rank), Tag::Data as c_int)).1];
            // SAFETY: the bytes outlive the wait.
            unsafe { self.start_receive(rank, Tag::Data, bytes.as_mut_slice().into()) }.wait();
            bytes
        });
        Some(std::iter::once(mine).chain(theirs).collect())
    }

    fn broadcast_exactly(self, root: usize, bytes: &mut [u8]) {
        let (count, bytes) = (bytes.len() as c_int, bytes.as_mut_ptr().cast());
        // SAFETY: the bytes outlive the wait.
        Message::start(|request| unsafe {
            ffi::PMPI_Ibcast(bytes, count, ffi::BYTE, root as c_int, self.raw, request)
        })
        .wait();
    }

    /// Gives every rank the `bytes` of `root`: in one message, unless they are many.
    pub(crate) fn broadcast(self, root: usize, bytes: &mut Vec<u8>) {
        const WORD: usize = size_of::<usize>();
        const INLINE: usize = 248;
        let (mut first, inline) = ([0; WORD + INLINE], bytes.len().min(INLINE));
        first[..WORD].copy_from_slice(&bytes.len().to_ne_bytes());
        first[WORD..][..inline].copy_from_slice(&bytes[..inline]);
        self.broadcast_exactly(root, &mut first);
        let (len, start) = first.split_first_chunk().expect("it starts with a word");
        bytes.resize(usize::from_ne_bytes(*len), 0);
        let inline = bytes.len().min(INLINE);
        bytes[..inline].copy_from_slice(&start[..inline]);
        if bytes.len() > INLINE {
            self.broadcast_exactly(root, &mut bytes[INLINE..]);
        }
    }

    /// Replaces each word by its maximum over all ranks.
    pub(crate) fn maximum(self, words: &mut [u64]) {
        words.copy_from_slice(&self.start_maximum(words.to_vec()).wait());
    }

    pub(crate) fn start_maximum(self, mut words: Vec<u64>) -> Reduction {
        let len = words.len();
        words.resize(len.max(FIRST_STEP_WORDS), 0);
        words.extend([u64::from(self.purpose), !u64::from(self.purpose)]);
        let mut words = ManuallyDrop::new(flip_signs(words));
        // SAFETY: the reduction keeps the words, untouched, until it has ended.
        Reduction { message: unsafe { self.start_reduce(&mut words, ffi::MAX) }, words, len }
    }

    /// # Safety
    /// `words` stay valid, and are left alone, until the message has ended.
    unsafe fn start_reduce(self, words: &mut [u64], operation: MPI_Op) -> Message {
        let (count, words) = (words.len() as c_int, words.as_mut_ptr().cast());
        // SAFETY: the caller keeps the words.
        Message::start(|request| unsafe {
            ffi::PMPI_Iallreduce(ffi::IN_PLACE, words, count, ffi::INT64_T, operation, self.raw, request)
        })
    }

    /// Starts a send that ends only once the receiver has taken it.
    ///
    /// # Safety
    /// `bytes` stay valid and unchanged until the message has ended.
    pub(crate) unsafe fn start_send(self, to: usize, tag: Tag, bytes: Region<'_>) -> Message {
        let (count, bytes) = (count(bytes), bytes.as_ptr().cast());
        // SAFETY: the caller keeps the bytes.
        Message::start(|request| unsafe {
            ffi::PMPI_Issend(bytes, count, ffi::BYTE, to as c_int, tag as c_int, self.raw, request)
        })
    }

    /// Starts to receive at most `into.len()` bytes.
    ///
    /// # Safety
    /// `into` stays valid, and is left alone, until the message has ended.
    pub(crate) unsafe fn start_receive(self, from: usize, tag: Tag, into: Region<'_>) -> Message {
        let (count, into) = (count(into), into.as_ptr().cast());
        // SAFETY: the caller keeps the bytes.
        let message = Message::start(|request| unsafe {
            ffi::PMPI_Irecv(into, count, ffi::BYTE, from as c_int, tag as c_int, self.raw, request)
        });
        Message { is_receive: true, ..message }
    }

    /// The sender and length of a message that waits, from one rank or from any. One thread at a time receives
    /// with a tag, so the next receive from that sender gets it.
    pub(crate) fn probe(self, from: Option<usize>, tag: c_int) -> Option<(usize, usize)> {
        let from = from.map_or(ffi::ANY_SOURCE, |rank| rank as c_int);
        let (mut found, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: `self` is valid, and all zeros is a valid status.
        let status: MPI_Status = unsafe {
            ffi::PMPI_Iprobe(from, tag, self.raw, &mut found, status.as_mut_ptr());
            status.assume_init()
        };
        (found != 0).then(|| (status.MPI_SOURCE as usize, received(&status)))
    }
}

/// A maximum over all ranks that is under way.
pub(crate) struct Reduction {
    message: Message,
    /// Leaked if the reduction is dropped before its end.
    words: ManuallyDrop<Vec<u64>>,
    /// How many of them are the caller's.
    len: usize,
}

impl Reduction {
    /// Answers once.
    pub(crate) fn test(&mut self) -> Option<Vec<u64>> {
        self.message.test()?;
        let mut words = flip_signs(std::mem::take(&mut self.words));
        let has_one_purpose = matches!(words[..], [.., greatest, inverted_least] if greatest == !inverted_least);
        words.truncate(self.len);
        has_one_purpose.then_some(words)
    }

    pub(crate) fn wait(mut self) -> Vec<u64> {
        progress::poll_for(|| self.test())
    }
}

/// Some hosts compare unsigned integers as signed ones; with the top bit flipped, signed order is right.
fn flip_signs(mut words: Vec<u64>) -> Vec<u64> {
    words.iter_mut().for_each(|word| *word ^= 1 << 63);
    words
}

fn count(bytes: Region<'_>) -> c_int {
    bytes.len().try_into().expect("chunks are far smaller than 2 GiB")
}

fn received(status: &MPI_Status) -> usize {
    let mut count = 0;
    // SAFETY: the status is that of a receive or probe.
    unsafe { ffi::PMPI_Get_count(status, ffi::BYTE, &mut count) };
    count as usize
}

/// One of the engine's own nonblocking MPI operations.
pub(crate) struct Message {
    request: MPI_Request,
    is_receive: bool,
    ended: Option<usize>,
}

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for Message {}

impl Message {
    pub(super) fn start(start: impl FnOnce(&mut MPI_Request) -> c_int) -> Self {
        let mut request = ffi::REQUEST_NULL;
        start(&mut request);
        Self { request, is_receive: false, ended: None }
    }

    pub(super) fn wait(mut self) {
        progress::poll_for(|| self.test());
    }

    /// Withdraws a receive that has not met its message. It must still be tested until it has ended.
    pub(crate) fn cancel(&mut self) {
        if self.ended.is_none() {
            // SAFETY: the request is active.
            unsafe { ffi::PMPI_Cancel(&mut self.request) };
        }
    }

    /// Whether it has ended, and for a receive with how many bytes. Keeps answering once it has.
    pub(crate) fn test(&mut self) -> Option<usize> {
        if self.ended.is_none() {
            let (mut ended, mut status) = (0, MaybeUninit::zeroed());
            // SAFETY: the request is active or null, and all zeros is a valid status.
            let status = unsafe {
                ffi::PMPI_Test(&mut self.request, &mut ended, status.as_mut_ptr());
                status.assume_init()
            };
            self.ended = (ended != 0).then(|| if self.is_receive { received(&status) } else { 0 });
        }
        self.ended
    }
}
