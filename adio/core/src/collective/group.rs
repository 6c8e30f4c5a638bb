//! The ranks that make a collective call, and how they agree.

use super::{Network, Node};
use crate::sync::Waiter;
use crate::{Error, Result};

/// The ranks of a node or, with a network, of all nodes. Every method is collective.
pub struct Group<'a> {
    /// This process's node.
    pub node: &'a mut Node,
    /// The way to the other nodes, if they take part.
    pub network: Option<&'a dyn Network>,
    /// How to wait for the other ranks.
    pub waiter: Waiter,
}

impl Group<'_> {
    /// Returns the maximum of each of `words` if every rank's `outcome` is good. Otherwise a rank that failed
    /// keeps its own error, and the rest get that of the lowest one.
    pub fn agree<const N: usize>(&mut self, outcome: Result<()>, mut words: [u64; N]) -> Result<[u64; N]> {
        let failure = outcome.as_ref().err().map(Error::to_bytes);
        let first_failure = match self.network {
            Some(network) => agree_by_messages(network, failure, &mut words),
            None => self.agree_in_memory(failure, &mut words),
        };
        outcome?;
        match first_failure.as_deref().map(Error::from_bytes) {
            Some(error) => Err(error.reworded(format_args!("{} (on another rank)", error.cause()))),
            None => Ok(words),
        }
    }

    /// Makes one rank's failure every rank's. Also a barrier.
    pub fn unite<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.agree(outcome.as_ref().map(drop).map_err(Error::clone), []).and(outcome)
    }

    fn agree_in_memory<const N: usize>(&mut self, failure: Option<Vec<u8>>, words: &mut [u64; N]) -> Option<Vec<u8>> {
        let mine = words.map(u64::to_le_bytes);
        let with_failure = failure.map(|failure| [mine.as_flattened(), &failure].concat());
        let mut first_failure = None;
        self.node.gather(with_failure.as_deref().unwrap_or(mine.as_flattened()), self.waiter, |_, contribution| {
            let (theirs, failure) = contribution.split_at(size_of_val(words).min(contribution.len()));
            for (word, &theirs) in words.iter_mut().zip(theirs.as_chunks().0) {
                *word = u64::from_le_bytes(theirs).max(*word);
            }
            if !failure.is_empty() {
                first_failure.get_or_insert_with(|| failure.to_vec());
            }
        });
        first_failure
    }
}

fn agree_by_messages(network: &dyn Network, failure: Option<Vec<u8>>, words: &mut [u64]) -> Option<Vec<u8>> {
    // Inverted, the lowest failing rank is the maximum, and zero is "none".
    let mut all = [words, &[if failure.is_some() { !(network.rank() as u64) } else { 0 }][..]].concat();
    network.maximum(&mut all);
    let culprit = all.pop().filter(|&inverted| inverted != 0);
    words.copy_from_slice(&all);
    let mut failure = failure.unwrap_or_default();
    network.broadcast(!culprit? as usize, &mut failure);
    Some(failure)
}
