//! How ranks agree: on the maximum of some words, and on whether any of them has failed.

use adio_core::{Error, Result};

use crate::node::Node;

/// Leaves room for the words in a node's gather.
const LONGEST_CAUSE: usize = 768;
const WORD: usize = size_of::<u64>();

/// One rank's side of an agreement. None ends before every rank has started it.
pub struct Agreement<const N: usize> {
    outcome: Result<()>,
    words: [u64; N],
    state: AgreementState,
}

enum AgreementState {
    Gathering,
    Starting { rank: usize },
    ReducingWords { rank: usize },
    ReducingFailure { len: usize },
}

/// What an [`Agreement`] needs next.
pub enum AgreementStep<const N: usize> {
    /// The maximum of each of these words over all ranks, for a later poll.
    Reduce(Vec<u64>),
    /// Other ranks.
    Wait,
    /// Nothing. A rank that failed keeps its own error and the rest get that of the lowest one; the maxima hold
    /// either way.
    Done(Result<()>, [u64; N]),
}

impl<const N: usize> Agreement<N> {
    /// Starts to agree by messages as this `rank` or, without one, in the node's memory.
    pub fn start(node: &mut Node, rank: Option<usize>, outcome: Result<()>, words: [u64; N]) -> Self {
        if rank.is_none() {
            let mine = words.map(u64::to_ne_bytes);
            match &outcome {
                Ok(()) => node.start_gather(mine.as_flattened()),
                Err(_) => node.start_gather(&[mine.as_flattened(), &failure_bytes(&outcome)].concat()),
            }
        }
        Self { outcome, words, state: rank.map_or(AgreementState::Gathering, |rank| AgreementState::Starting { rank }) }
    }

    /// Goes on, with the answer to the last [`AgreementStep::Reduce`] once there is one.
    pub fn poll(&mut self, node: &Node, reduced: Option<Vec<u64>>) -> AgreementStep<N> {
        match (&self.state, reduced) {
            (AgreementState::Gathering, _) => self.poll_gather(node),
            (&AgreementState::Starting { rank }, _) => {
                self.state = AgreementState::ReducingWords { rank };
                AgreementStep::Reduce([&self.words[..], &[self.claim(rank)]].concat())
            }
            (_, None) => AgreementStep::Wait,
            (&AgreementState::ReducingWords { rank }, Some(maxima)) => {
                self.words.copy_from_slice(&maxima[..N]);
                let (claim, len) = (maxima[N], maxima[N] as u32 as usize);
                if claim == 0 {
                    return self.done(None);
                }
                // All others give zeros, so the maximum is the error of the rank whose claim has won.
                let mut bytes = if claim == self.claim(rank) { failure_bytes(&self.outcome) } else { Vec::new() };
                bytes.resize(len.next_multiple_of(WORD), 0);
                self.state = AgreementState::ReducingFailure { len };
                AgreementStep::Reduce(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
            }
            (&AgreementState::ReducingFailure { len }, Some(words)) => {
                self.done(Some(words.into_iter().flat_map(u64::to_le_bytes).take(len).collect()))
            }
        }
    }

    /// Zero without a failure. Otherwise greatest for the lowest rank, with the error's length in the lower half.
    fn claim(&self, rank: usize) -> u64 {
        if self.outcome.is_ok() { 0 } else { (!rank as u64) << 32 | failure_bytes(&self.outcome).len() as u64 }
    }

    fn poll_gather(&mut self, node: &Node) -> AgreementStep<N> {
        let mut first_failure = None;
        let gathered = node.test_gather(|_, contribution| {
            let (theirs, failure) = contribution.split_at((N * WORD).min(contribution.len()));
            for (word, &theirs) in self.words.iter_mut().zip(theirs.as_chunks().0) {
                *word = u64::from_ne_bytes(theirs).max(*word);
            }
            if !failure.is_empty() {
                first_failure.get_or_insert_with(|| failure.to_vec());
            }
        });
        gathered.map_or(AgreementStep::Wait, |()| self.done(first_failure))
    }

    fn done(&self, first_failure: Option<Vec<u8>>) -> AgreementStep<N> {
        let theirs = first_failure.map(|bytes| Error::from_bytes(&bytes).on_another_rank());
        AgreementStep::Done(self.outcome.clone().and(theirs.map_or(Ok(()), Err)), self.words)
    }
}

fn failure_bytes(outcome: &Result<()>) -> Vec<u8> {
    let Err(error) = outcome else { return Vec::new() };
    error.reworded(&error.cause()[..error.cause().floor_char_boundary(LONGEST_CAUSE)]).to_bytes()
}

#[cfg(test)]
mod tests {
    use adio_core::ErrorKind;

    use super::*;

    #[test]
    fn ranks_that_fail_keep_their_errors_and_the_rest_get_the_lowest() {
        let mut node = Node::create(1).unwrap();
        let mut ranks = [(0, None), (1, Some("a")), (2, Some("longer")), (3, None)].map(|(rank, cause)| {
            let outcome = cause.map_or(Ok(()), |cause| Err(Error::new(ErrorKind::Io, cause)));
            Agreement::start(&mut node, Some(rank), outcome, [rank as u64])
        });
        let (mut reduced, mut causes) = (None, Vec::new());
        while causes.is_empty() {
            let mut maxima = Vec::new();
            for step in ranks.iter_mut().map(|agreement| agreement.poll(&node, reduced.clone())) {
                match step {
                    AgreementStep::Reduce(words) => {
                        maxima.resize(words.len(), 0);
                        maxima.iter_mut().zip(words).for_each(|(maximum, word)| *maximum = word.max(*maximum));
                    }
                    AgreementStep::Done(Err(error), [3]) => causes.push(error.cause().to_owned()),
                    _ => panic!("every rank has its answer, and some have failed"),
                }
            }
            reduced = Some(maxima);
        }
        assert_eq!(causes, ["a (on another rank)", "a", "longer", "a (on another rank)"]);
    }
}
