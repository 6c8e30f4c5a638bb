//! Times a queue's operations from their submission to the poll that finds them done.

use std::sync::Arc;

use adio_core::Result;
use adio_core::queue::{Operation, Queue, Token};
use adio_core::stats::{Phase, Recorder, Span};
use parking_lot::Mutex;

pub(super) struct TimedQueue {
    inner: Arc<dyn Queue>,
    stats: Recorder,
    /// One span covers them all, since the slices of one thread in a trace may not cross.
    in_flight: Mutex<(usize, Option<Span>)>,
}

impl TimedQueue {
    pub fn new(inner: Arc<dyn Queue>, stats: &Recorder) -> Self {
        Self { inner, stats: stats.clone(), in_flight: Mutex::default() }
    }
}

impl Queue for TimedQueue {
    fn depth(&self) -> usize {
        self.inner.depth()
    }

    unsafe fn submit(&self, operation: Operation) -> Result<Option<Token>> {
        // SAFETY: the caller's promise passes on.
        let token = unsafe { self.inner.submit(operation) }?;
        if token.is_some() {
            let (count, span) = &mut *self.in_flight.lock();
            *count += 1;
            span.get_or_insert_with(|| self.stats.span(Phase::Io));
        }
        Ok(token)
    }

    fn poll(&self, token: Token) -> Option<Result<usize>> {
        let outcome = self.inner.poll(token)?;
        let (count, span) = &mut *self.in_flight.lock();
        *count -= 1;
        span.take_if(|_| *count == 0);
        Some(outcome)
    }

    fn park(&self, tokens: &[Token]) {
        self.inner.park(tokens);
    }
}
