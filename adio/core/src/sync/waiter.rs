//! How a thread waits for other threads and ranks.

use std::time::{Duration, Instant};

use super::EventCount;

/// A neighbour that is running answers sooner than a system call returns.
const SPIN: Duration = Duration::from_micros(3);
/// Short enough that a peer who needs this rank's MPI hardly notices the nap.
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// What one look at the awaited work found.
pub enum Step<T> {
    /// The wait is over.
    Done(T),
    /// Something moved: look again at once.
    Advanced,
    /// Nothing to do until somebody else acts.
    Stalled,
}

impl<T> From<Option<T>> for Step<T> {
    fn from(answer: Option<T>) -> Self {
        answer.map_or(Self::Stalled, Self::Done)
    }
}

/// A way to wait: stay awake for a moment, then sleep on an event count.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    /// How long to yield the core rather than sleep.
    pub awake: Duration,
    /// Lets the host MPI make progress. With it, sleep comes in naps; an event still ends them at once.
    pub drive: Option<fn()>,
}

impl Waiter {
    /// For worker threads, which never call MPI.
    pub const WORKER: Self = Self { awake: Duration::from_micros(20), drive: None };

    /// Calls `step` until it is done.
    pub fn until<T>(self, events: &EventCount, mut step: impl FnMut() -> Step<T>) -> T {
        let mut stalled_since = None;
        loop {
            let seen = events.listen();
            match step() {
                Step::Done(answer) => return answer,
                Step::Advanced => stalled_since = None,
                Step::Stalled => {
                    let stalled = stalled_since.get_or_insert_with(Instant::now).elapsed();
                    if stalled < SPIN.min(self.awake) {
                        std::hint::spin_loop();
                        continue;
                    }
                    if let Some(drive) = self.drive {
                        drive();
                    }
                    if stalled < self.awake {
                        std::thread::yield_now();
                    } else {
                        events.wait(seen, self.drive.map(|_| (stalled / 8).min(LONGEST_NAP)));
                    }
                }
            }
        }
    }
}
