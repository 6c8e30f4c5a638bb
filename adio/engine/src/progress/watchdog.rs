//! Breaks the silence when a collective call waits for long. It has no thread: whoever waits inside adio looks round.

use std::sync::{LazyLock, Weak};
use std::time::{Duration, Instant};

use adio_core::hints::parse_switch;
use adio_core::log;
use parking_lot::Mutex;

const VARIABLE: &str = "ADIO_WATCHDOG";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// `None` if the watchdog is off.
static PATIENCE: LazyLock<Option<Duration>> = LazyLock::new(|| {
    let value = std::env::var(VARIABLE).unwrap_or_default();
    let seconds = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let patience = seconds.or((parse_switch(&value) == Some(false)).then_some(Duration::ZERO));
    if patience.is_none() && !value.is_empty() {
        log::warn_once(VARIABLE, format_args!("ignoring `{value}`: it must be a number of seconds, or 0"));
    }
    Some(patience.unwrap_or(DEFAULT_PATIENCE)).filter(|patience| !patience.is_zero())
});

static WATCHES: Mutex<Watches> = Mutex::new(Watches { all: Vec::new(), last_look: None });

/// Something that waits for other ranks from time to time.
pub(crate) trait Watched: Send + Sync {
    /// While it waits: a number that no earlier wait had.
    fn current_wait(&self) -> Option<u64>;
    /// What to tell the user once it has `waited` so long.
    fn complaint(&self, waited: Duration) -> String;
}

struct Watches {
    all: Vec<Watch>,
    last_look: Option<Instant>,
}

struct Watch {
    watched: Weak<dyn Watched>,
    wait: Option<u64>,
    /// When that wait was first seen, or last examined.
    since: Option<Instant>,
    said: String,
}

/// How long a wait for other ranks may last in silence. `None` if the watchdog is off.
pub fn patience() -> Option<Duration> {
    *PATIENCE
}

/// Keeps an eye on `watched` for as long as it lives.
pub(crate) fn watch(watched: Weak<dyn Watched>) {
    if PATIENCE.is_some() {
        let all = &mut WATCHES.lock().all;
        if all.len() == all.capacity() {
            all.retain(|watch| watch.watched.strong_count() > 0);
            all.reserve(all.len());
        }
        all.push(Watch { watched, wait: None, since: None, said: String::new() });
    }
}

/// Reports each wait that has lasted too long, and again if it is then for somebody else.
pub(super) fn look() {
    let (Some(patience), Some(mut watches)) = (*PATIENCE, WATCHES.try_lock()) else { return };
    let now = Instant::now();
    if watches.last_look.is_some_and(|last| now - last < BETWEEN_LOOKS) {
        return;
    }
    watches.last_look = Some(now);
    for watch in &mut watches.all {
        let Some(watched) = watch.watched.upgrade() else { continue };
        let wait = watched.current_wait();
        if wait != watch.wait {
            (watch.wait, watch.since, watch.said) = (wait, wait.map(|_| now), String::new());
        } else if watch.since.is_some_and(|since| now - since >= patience) {
            let complaint = watched.complaint(patience);
            if complaint != watch.said {
                log::warn(&complaint);
            }
            (watch.since, watch.said) = (Some(now), complaint);
        }
    }
}
