//! How a node's ranks find the chunks of other nodes that several of them touch. Those they pool.

use adio_core::sync::Step;

use crate::node::Node;

const WORD: u64 = u64::BITS as u64;
/// With the rank's next turn, this fills a gather.
const WINDOW_WORDS: usize = 125;

/// One gather for each window of turns in which any rank has a piece. Every rank of the node takes part to the end.
pub(super) struct Census {
    /// This rank's turns that it has yet to show, last first.
    unshown: Vec<u64>,
    window_start: u64,
    pooled: Vec<u64>,
}

impl Census {
    /// `turns` are those of this rank's pieces for other nodes, in order.
    pub(super) fn start(node: &mut Node, mut turns: Vec<u64>) -> Self {
        turns.reverse();
        let mut census = Self { unshown: turns, window_start: 0, pooled: Vec::new() };
        census.show_window(node);
        census
    }

    /// Ends with the turns that are pooled, in order.
    pub(super) fn poll(&mut self, node: &mut Node) -> Step<Vec<u64>> {
        let (mut once, mut twice, mut next) = ([0; WINDOW_WORDS], [0; WINDOW_WORDS], u64::MAX);
        let gathered = node.test_gather(|_, shown| {
            let mut words = shown.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
            next = next.min(words.next().unwrap_or(u64::MAX));
            for (index, word) in words.enumerate() {
                twice[index] |= once[index] & word;
                once[index] |= word;
            }
        });
        if gathered.is_none() {
            return Step::Stalled;
        }
        for (index, word) in twice.into_iter().enumerate().filter(|&(_, word)| word != 0) {
            let first = self.window_start + index as u64 * WORD;
            self.pooled.extend((0..WORD).filter(|bit| word >> bit & 1 == 1).map(|bit| first + bit));
        }
        if next == u64::MAX {
            return Step::Done(std::mem::take(&mut self.pooled));
        }
        self.window_start = next;
        self.show_window(node);
        Step::Advanced
    }

    /// Shows this rank's first turn past the window, and a bit for each of its turns within.
    fn show_window(&mut self, node: &mut Node) {
        let (mut words, mut used, start) = ([0; 1 + WINDOW_WORDS], 1, self.window_start);
        while let Some(turn) = self.unshown.pop_if(|turn| *turn - start < WINDOW_WORDS as u64 * WORD) {
            used = 2 + ((turn - start) / WORD) as usize;
            words[used - 1] |= 1 << ((turn - start) % WORD);
        }
        words[0] = self.unshown.last().copied().unwrap_or(u64::MAX);
        node.start_gather(words.map(u64::to_ne_bytes)[..used].as_flattened());
    }
}
