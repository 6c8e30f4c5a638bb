//! Memory that the processes of a node share.
//!
//! System V segments need no descriptor and no name, are not bound by the size of `/dev/shm` or by a file size
//! limit, and vanish with their last process however it ends.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};

use super::EventCount;
use crate::memory::Region;
use crate::{Error, Result};

/// A first page for the token keeps the user's part page-aligned.
const HEADER: usize = 4096;

/// Types that may lie in a [`Segment`].
///
/// # Safety
/// The type is `repr(C)` and made of atomics alone: any bytes are a valid value, and it holds no address.
pub unsafe trait Shareable: Sync {}
// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU8 {}
// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU32 {}
// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU64 {}
// SAFETY: two atomic integers in a `repr(C)` struct.
unsafe impl Shareable for EventCount {}
// SAFETY: nothing but shareable elements.
unsafe impl<T: Shareable, const N: usize> Shareable for [T; N] {}

/// What another process needs to attach a segment.
pub type SegmentKey = [u64; 2];

/// Zeroed memory whose pages exist once they are touched.
pub struct Segment {
    base: NonNull<u8>,
    len: usize,
    /// `None` for a segment that cannot be attached.
    key: Option<SegmentKey>,
}

// SAFETY: the memory belongs to no thread, and is reached only through atomics and `Region`s.
unsafe impl Send for Segment {}
// SAFETY: as for `Send`.
unsafe impl Sync for Segment {}

impl Segment {
    /// A segment of `len` bytes for so many processes. For one, it takes none of the system's few identifiers.
    pub fn create(len: usize, processes: usize) -> Result<Self> {
        if processes <= 1 {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: a new anonymous mapping overlaps nothing.
            let base = unsafe { libc::mmap(std::ptr::null_mut(), HEADER + len, access, kind, -1, 0) };
            return Ok(Self { base: checked(base)?, len, key: None });
        }
        // SAFETY: the call takes no pointer.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, HEADER + len, libc::IPC_CREAT | 0o600) };
        if id < 0 {
            return Err(last_error());
        }
        // SAFETY: the kernel picks a free address.
        let base = checked(unsafe { libc::shmat(id, std::ptr::null(), 0) });
        // SAFETY: `IPC_RMID` takes no buffer. Linux lets others attach a removed segment while it is in use.
        unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        let token = RandomState::new().hash_one(id) | 1;
        let segment = Self { base: base?, len, key: Some([id as u64, token]) };
        segment.token().store(token, SeqCst);
        Ok(segment)
    }

    /// Attaches another process's segment of `len` bytes.
    pub fn attach(key: SegmentKey, len: usize) -> Result<Self> {
        let [id, token] = key;
        // In another IPC namespace the same number may name an unrelated segment.
        let foreign = || Error::system("share memory", io::Error::other("the processes do not see the same segment"));
        // SAFETY: all zeros is a valid `shmid_ds`.
        let mut status: libc::shmid_ds = unsafe { std::mem::zeroed() };
        // SAFETY: `status` is writable.
        if unsafe { libc::shmctl(id as i32, libc::IPC_STAT, &mut status) } < 0 {
            return Err(last_error());
        }
        if status.shm_segsz != HEADER + len {
            return Err(foreign());
        }
        // SAFETY: the kernel picks a free address.
        let base = checked(unsafe { libc::shmat(id as i32, std::ptr::null(), 0) })?;
        let segment = Self { base, len, key: Some(key) };
        if segment.token().load(SeqCst) == token { Ok(segment) } else { Err(foreign()) }
    }

    /// Brings the pages of `range` into this process in one call, which spares a fault for each of them. It starts on
    /// a page of the kernel's, or nothing happens.
    pub fn populate(&self, range: std::ops::Range<usize>) {
        let region = self.region().part(range);
        // SAFETY: the bytes are mapped, and this advice changes none.
        unsafe { libc::madvise(region.as_ptr().cast(), region.len(), libc::MADV_POPULATE_WRITE) };
    }

    /// The key for [`attach`](Self::attach). That of a one-process segment attaches nothing.
    pub fn key(&self) -> SegmentKey {
        self.key.unwrap_or([u64::MAX, 0])
    }

    /// All of the segment, as plain bytes.
    pub fn region(&self) -> Region<'_> {
        // SAFETY: `len` bytes follow the header for as long as `self` lives.
        unsafe { Region::from_raw(self.base.as_ptr().add(HEADER), self.len) }
    }

    /// `count` values from byte `offset` on.
    ///
    /// # Panics
    /// If they do not fit or are misaligned.
    pub fn slice<T: Shareable>(&self, offset: usize, count: usize) -> &[T] {
        let start = self.region().part(offset..offset + size_of::<T>().strict_mul(count)).as_ptr().cast::<T>();
        assert!(start.is_aligned());
        // SAFETY: in bounds and aligned, as just checked; `Shareable` makes any content valid and shareable.
        unsafe { std::slice::from_raw_parts(start, count) }
    }

    /// The value at byte `offset`.
    pub fn get<T: Shareable>(&self, offset: usize) -> &T {
        &self.slice(offset, 1)[0]
    }

    fn token(&self) -> &AtomicU64 {
        // SAFETY: the header is mapped, page-aligned, and holds nothing else.
        unsafe { self.base.cast().as_ref() }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and all borrows of it have ended.
        unsafe {
            match self.key {
                Some(_) => libc::shmdt(self.base.as_ptr().cast()),
                None => libc::munmap(self.base.as_ptr().cast(), HEADER + self.len),
            }
        };
    }
}

fn checked(address: *mut libc::c_void) -> Result<NonNull<u8>> {
    NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED).ok_or_else(last_error)
}

fn last_error() -> Error {
    Error::new(crate::ErrorKind::NoMemory, format_args!("cannot share memory: {}", io::Error::last_os_error()))
}
