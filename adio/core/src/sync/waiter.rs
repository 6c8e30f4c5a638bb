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
        self.until_with_slack(events, || (step(), None))
    }

    /// As [`until`](Self::until), for a `step` that also tells how late its next call may come at no cost. While it has
    /// such slack, the thread leaves its core to others, and naps at least so long.
    pub fn until_with_slack<T>(self, events: &EventCount, mut step: impl FnMut() -> (Step<T>, Option<Duration>)) -> T {
        let mut stalled_since = None;
        loop {
            let seen = events.listen();
            match step() {
                (Step::Done(answer), _) => return answer,
                (Step::Advanced, _) => stalled_since = None,
                (Step::Stalled, slack) => {
                    let stalled = stalled_since.get_or_insert_with(Instant::now).elapsed();
                    let awake = if slack.is_some() { Duration::ZERO } else { self.awake };
                    if stalled < SPIN.min(awake) {
                        std::hint::spin_loop();
                        continue;
                    }
                    if let Some(drive) = self.drive {
                        drive();
                    }
                    if stalled < awake {
                        std::thread::yield_now();
                    } else {
                        let nap = slack.unwrap_or_default().max(stalled / 8).min(LONGEST_NAP);
                        events.wait(seen, self.drive.map(|_| nap));
                    }
                }
            }
        }
    }
}
