//! A mutex between processes that the death of its holder releases.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Whoever takes it over from the dead goes on as usual: each guarded change is ordered so that it may stop anywhere.
#[repr(transparent)]
pub struct RobustMutex(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: the cell is reached only through the pthread calls, which are made for concurrent use.
unsafe impl Sync for RobustMutex {}

/// Stays on the thread that locked.
pub struct Held<'a>(&'a RobustMutex, PhantomData<*const ()>);

impl RobustMutex {
    /// # Safety
    /// Nobody else can reach the mutex yet.
    pub unsafe fn initialize(&self) {
        let mut storage = MaybeUninit::uninit();
        let attributes = storage.as_mut_ptr();
        // SAFETY: the first call initializes the attributes, and the caller vouches for the mutex.
        unsafe {
            libc::pthread_mutexattr_init(attributes);
            libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(self.0.get(), attributes);
            libc::pthread_mutexattr_destroy(attributes);
        }
    }

    pub fn hold(&self) -> Held<'_> {
        // SAFETY: a table hands out only mutexes that it has initialized.
        self.taken(unsafe { libc::pthread_mutex_lock(self.0.get()) }).expect("the cache's table is intact")
    }

    /// For a lock that is taken very often and as a rule only for a moment, which a sleep would far outlast.
    pub fn hold_soon(&self) -> Held<'_> {
        const TRIES: usize = 50;
        let try_again = |_| {
            (0..4).for_each(|_| std::hint::spin_loop());
            self.try_hold()
        };
        self.try_hold().or_else(|| (0..TRIES).find_map(try_again)).unwrap_or_else(|| self.hold())
    }

    pub fn try_hold(&self) -> Option<Held<'_>> {
        // SAFETY: as in `hold`.
        self.taken(unsafe { libc::pthread_mutex_trylock(self.0.get()) })
    }

    fn taken(&self, code: libc::c_int) -> Option<Held<'_>> {
        let code = match code {
            // SAFETY: with that code this thread holds the mutex.
            libc::EOWNERDEAD => unsafe { libc::pthread_mutex_consistent(self.0.get()) },
            other => other,
        };
        (code == 0).then(|| Held(self, PhantomData))
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.0.0.get()) };
    }
}
