//! Communication on a communicator. Every wait goes through [`progress`], so it shares its core.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use adio_core::collective::{InFlight, Network, Tag};
use adio_core::memory::Region;
use adio_core::{Error, ErrorKind, Result};

use crate::ffi::{self, MPI_Comm, MPI_Op, MPI_Request, MPI_Status};
use crate::{progress, runtime};

/// A valid intracommunicator. Those that the engine makes abort on an error, so their calls return none.
#[derive(Clone, Copy)]
pub(crate) struct Comm {
    raw: MPI_Comm,
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for Comm {}
// SAFETY: as for `Send`.
unsafe impl Sync for Comm {}

impl Comm {
    /// # Safety
    /// `raw` is null, or a communicator that outlives every use of the result.
    pub(crate) unsafe fn borrow(raw: MPI_Comm) -> Result<Self> {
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
        Ok(Self { raw, rank: rank as usize, size: size as usize })
    }

    pub(crate) fn raw(self) -> MPI_Comm {
        self.raw
    }

    /// A private communicator of the same ranks.
    pub(crate) fn duplicate(self) -> Result<Self> {
        // SAFETY: `self` is valid, and `made` is writable.
        Self::make("MPI_Comm_dup", |made| unsafe { ffi::PMPI_Comm_dup(self.raw, made) })
    }

    /// A private communicator of the ranks on this node, in their order here.
    pub(crate) fn on_this_node(self) -> Result<Self> {
        // SAFETY: `self` is valid, and `made` is writable.
        Self::make("MPI_Comm_split_type", |made| unsafe {
            ffi::PMPI_Comm_split_type(self.raw, ffi::COMM_TYPE_SHARED, 0, ffi::INFO_NULL, made)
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
        let (count, words) = (words.len() as c_int, words.as_mut_ptr().cast());
        // SAFETY: the words outlive the wait.
        Message::start(|request| unsafe {
            ffi::PMPI_Iallreduce(ffi::IN_PLACE, words, count, ffi::INT64_T, operation, self.raw, request)
        })
        .wait();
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
            let mut sent = unsafe { self.start_send(0, Tag::Data, mine.as_mut_slice().into()) };
            progress::poll_for(|| sent.test());
            return None;
        }
        let theirs = (1..self.size).map(|rank| progress::poll_for(|| self.try_receive(Some(rank), Tag::Data)).1);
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
}

impl Network for Comm {
    fn rank(&self) -> usize {
        self.rank
    }

    fn maximum(&self, words: &mut [u64]) {
        // Some hosts compare unsigned integers as signed ones; with the top bit flipped, signed order is right.
        let flip = |words: &mut [u64]| words.iter_mut().for_each(|word| *word ^= 1 << 63);
        flip(words);
        self.reduce(words, ffi::MAX);
        flip(words);
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>) {
        let mut len = bytes.len().to_ne_bytes();
        self.broadcast_exactly(root, &mut len);
        bytes.resize(usize::from_ne_bytes(len), 0);
        self.broadcast_exactly(root, bytes);
    }

    fn start_barrier(&self) -> Box<dyn InFlight> {
        // SAFETY: `self` is valid.
        Box::new(Message::start(|request| unsafe { ffi::PMPI_Ibarrier(self.raw, request) }))
    }

    unsafe fn start_send(&self, to: usize, tag: Tag, bytes: Region<'_>) -> Box<dyn InFlight> {
        // SAFETY: the caller keeps the bytes.
        Box::new(Message::start(|request| unsafe {
            ffi::PMPI_Issend(
                bytes.as_ptr().cast(),
                count(bytes),
                ffi::BYTE,
                to as c_int,
                tag as c_int,
                self.raw,
                request,
            )
        }))
    }

    unsafe fn start_receive(&self, from: usize, tag: Tag, into: Region<'_>) -> Box<dyn InFlight> {
        // SAFETY: the caller keeps the bytes.
        let message = Message::start(|request| unsafe {
            ffi::PMPI_Irecv(
                into.as_ptr().cast(),
                count(into),
                ffi::BYTE,
                from as c_int,
                tag as c_int,
                self.raw,
                request,
            )
        });
        Box::new(Message { is_receive: true, ..message })
    }

    fn try_receive(&self, from: Option<usize>, tag: Tag) -> Option<(usize, Vec<u8>)> {
        let from = from.map_or(ffi::ANY_SOURCE, |rank| rank as c_int);
        let (mut found, mut status) = (0, MaybeUninit::zeroed());
        // SAFETY: all zeros is a valid status. One thread at a time uses the communicator, so the message that
        // was found is the one that is received, into bytes that outlive the wait.
        unsafe {
            ffi::PMPI_Iprobe(from, tag as c_int, self.raw, &mut found, status.as_mut_ptr());
            let status: MPI_Status = (found != 0).then(|| status.assume_init())?;
            let (sender, mut bytes) = (status.MPI_SOURCE as usize, vec![0; received(&status)]);
            let mut message = self.start_receive(sender, tag, bytes.as_mut_slice().into());
            progress::poll_for(|| message.test());
            Some((sender, bytes))
        }
    }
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

impl Message {
    pub(super) fn start(start: impl FnOnce(&mut MPI_Request) -> c_int) -> Self {
        let mut request = ffi::REQUEST_NULL;
        start(&mut request);
        Self { request, is_receive: false, ended: None }
    }

    pub(super) fn wait(mut self) {
        progress::poll_for(|| self.test());
    }
}

impl InFlight for Message {
    fn test(&mut self) -> Option<usize> {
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
