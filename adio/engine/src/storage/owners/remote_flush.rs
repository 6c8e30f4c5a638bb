//! The other side: asks the owners to flush, and watches their words until they have.

use std::collections::VecDeque;

use adio_core::{Error, Result};

use crate::comm::{CommLease, Word};
use crate::host::{Fetch, Update};

/// A demand that all writes up to a number reach the global file.
pub(crate) struct RemoteFlush {
    comm: CommLease,
    pub(super) number: u64,
    /// The words still to visit, each with its owner. The first is being fetched.
    visits: VecDeque<(usize, Word)>,
    fetch: Option<Fetch>,
}

impl RemoteFlush {
    pub(super) fn new(comm: &CommLease, owners: &[usize], number: u64) -> Self {
        let visits = owners.iter().map(|&owner| (owner, Word::FlushWanted)).collect();
        Self { comm: comm.clone(), number, visits, fetch: None }
    }

    /// The outcome, once there is one. Never blocks. Once it has been called, it must be called to the end.
    pub(crate) fn poll(&mut self) -> Option<Result<()>> {
        let words = self.comm.words().and_then(Result::ok).expect("owners have remote words");
        // Each owner gets at most one look, so that a caller can rest in between.
        for _ in 0..self.visits.len() {
            let (owner, word) = self.visits[0];
            let update = if matches!(word, Word::FlushWanted) { Update::Raise(self.number) } else { Update::Read };
            let value = self.fetch.get_or_insert_with(|| words.start(owner, word as usize, update))()?;
            self.fetch = None;
            self.visits.pop_front();
            match (word, value >= self.number) {
                (Word::Flushed, true) => {}
                (Word::Flushed, false) => self.visits.push_back((owner, Word::FlushFailed)),
                (Word::FlushFailed, true) => self.visits.push_front((owner, Word::FlushErrno)),
                (Word::FlushErrno, _) => {
                    let cause = std::io::Error::from_raw_os_error(value as i32);
                    return Some(Err(Error::system(
                        format_args!("flush an earlier write from the cache of rank {owner}"),
                        cause,
                    )));
                }
                _ => self.visits.push_back((owner, Word::Flushed)),
            }
        }
        self.visits.is_empty().then_some(Ok(()))
    }
}
