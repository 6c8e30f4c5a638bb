//! The cores that workers run on. A thread inherits its rank's, but a worker may serve all the ranks of its node.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use parking_lot::Mutex;

const THIS_THREAD: Pid = Pid::from_raw(0);

static OPEN: Mutex<Cores> = Mutex::new(Cores([0; 16]));
static CHANGES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CHANGES_FOLLOWED: Cell<usize> = const { Cell::new(0) };
}

/// A bit for each core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cores(pub [u64; 16]);

impl Cores {
    /// Empty on a machine with more cores than bits.
    pub fn of_this_thread() -> Self {
        let own = sched_getaffinity(THIS_THREAD).unwrap_or_default();
        let word =
            |index: usize| (0..64).filter(|bit| own.is_set(64 * index + bit) == Ok(true)).map(|bit| 1 << bit).sum();
        Self(std::array::from_fn(word))
    }

    /// Lets workers run on these too, from their next job on.
    pub fn open_to_workers(self) {
        OPEN.lock().0.iter_mut().zip(self.0).for_each(|(open, more)| *open |= more);
        CHANGES.fetch_add(1, SeqCst);
    }

    /// The kernel leaves out the cores that this process's cgroup lacks, and refuses an empty set.
    pub(super) fn follow() {
        let changes = CHANGES.load(SeqCst);
        if CHANGES_FOLLOWED.replace(changes) != changes {
            let (Self(open), mut set) = (*OPEN.lock(), CpuSet::new());
            (0..64 * open.len())
                .filter(|core| open[core / 64] >> (core % 64) & 1 == 1)
                .for_each(|core| _ = set.set(core));
            _ = sched_setaffinity(THIS_THREAD, &set);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::WorkQueue;

    #[test]
    fn a_worker_of_a_bound_rank_gets_the_cores_of_the_node() {
        let node = Cores::of_this_thread();
        let mut one = CpuSet::new();
        one.set(nix::sched::sched_getcpu().unwrap()).unwrap();
        sched_setaffinity(THIS_THREAD, &one).unwrap();
        node.open_to_workers();
        assert_eq!(WorkQueue::new(1).spawn(move || Ok((Cores::of_this_thread() == node).into())).wait().unwrap(), 1);
        assert_eq!(sched_getaffinity(THIS_THREAD).unwrap(), one);
    }
}
