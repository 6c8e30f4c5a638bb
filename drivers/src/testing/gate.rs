//! Holds calls until the test releases them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use adio_core::Result;
use parking_lot::{Condvar, Mutex};

use super::{Call, Interceptor};

/// Stops calls of some kinds before they reach the driver.
pub struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

#[derive(Default)]
struct GateState {
    kinds: Vec<Call>,
    arrivals: u64,
    /// The number and the bytes of each held call, oldest first.
    held: Vec<(u64, Range<u64>)>,
}

impl Gate {
    /// A gate that holds calls of these `kinds`, which may be none at first.
    pub fn holding(kinds: &[Call]) -> Arc<Self> {
        let state = Mutex::new(GateState { kinds: kinds.to_vec(), ..GateState::default() });
        Arc::new(Self { state, changed: Condvar::new() })
    }

    /// From now on, holds calls of these `kinds`. Those held already stay so.
    pub fn hold(&self, kinds: &[Call]) {
        self.state.lock().kinds = kinds.to_vec();
    }

    /// The bytes of the calls that are held now, oldest first.
    pub fn held(&self) -> Vec<Range<u64>> {
        self.state.lock().held.iter().map(|(_, bytes)| bytes.clone()).collect()
    }

    /// Sleeps until at least `count` calls are held.
    pub fn wait_until_held(&self, count: usize) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.held.len() < count);
    }

    /// Lets the oldest held call go, first waiting for one to arrive.
    pub fn release_one(&self) {
        self.release_first(|_| true);
    }

    /// Lets go the oldest held call that touches `byte`, first waiting for one to arrive.
    pub fn release_at(&self, byte: u64) {
        self.release_first(|bytes| bytes.contains(&byte));
    }

    /// Lets all calls go, now and until the next [`hold`](Self::hold).
    pub fn open(&self) {
        let mut state = self.state.lock();
        state.kinds.clear();
        state.held.clear();
        self.changed.notify_all();
    }

    /// Opens once a thread that ought to be waiting has had its chance to run on. A slow machine can only hide
    /// that fault, never invent it.
    pub fn open_after_a_while(&self) {
        std::thread::sleep(Duration::from_millis(50));
        self.open();
    }

    fn release_first(&self, is_wanted: impl Fn(&Range<u64>) -> bool) {
        let mut state = self.state.lock();
        loop {
            if let Some(position) = state.held.iter().position(|(_, bytes)| is_wanted(bytes)) {
                state.held.remove(position);
                self.changed.notify_all();
                return;
            }
            self.changed.wait(&mut state);
        }
    }
}

impl Interceptor for Gate {
    fn before(&self, call: Call, bytes: Range<u64>) -> Result<()> {
        let mut state = self.state.lock();
        if state.kinds.contains(&call) {
            state.arrivals += 1;
            let number = state.arrivals;
            state.held.push((number, bytes));
            self.changed.notify_all();
            self.changed.wait_while(&mut state, |state| state.held.iter().any(|(held, _)| *held == number));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_released_call_goes_on() {
        let gate = Gate::holding(&[Call::Write]);
        std::thread::scope(|scope| {
            let [first, second] = [0..4, 4..8].map(|bytes| scope.spawn(|| gate.before(Call::Write, bytes)));
            gate.wait_until_held(2);
            gate.before(Call::Read, 0..8).unwrap();
            gate.release_at(5);
            second.join().unwrap().unwrap();
            assert!(!first.is_finished() && gate.held().pop() == Some(0..4));
            gate.open();
        });
    }
}
