//! Keeps what one rank has in flight within bounds, and reuses its staging buffers.

use crate::fault;
use crate::plans::Rounds;

pub(super) struct Budget {
    bytes_left: i64,
    messages_left: usize,
    spares: Vec<Vec<u8>>,
}

impl Budget {
    pub(super) fn new(rounds: Rounds) -> Self {
        Self { bytes_left: (rounds.buffer_size() / 2) as i64, messages_left: 64, spares: Vec::new() }
    }

    /// The last message may overdraw the budget, so one of any size can always go.
    pub(super) fn has_room(&self) -> bool {
        self.bytes_left > 0 && self.messages_left > 0
    }

    pub(super) fn spend(&mut self, bytes: u64) {
        fault::point();
        self.bytes_left -= bytes as i64;
        self.messages_left -= 1;
    }

    pub(super) fn refund(&mut self, bytes: u64, staging: Vec<u8>) {
        fault::point();
        self.bytes_left += bytes as i64;
        self.messages_left += 1;
        if staging.capacity() > 0 && self.spares.len() < 4 {
            self.spares.push(staging);
        }
    }

    /// A buffer of `len` bytes. A spare that is much too large stays behind: the budget counts lengths.
    pub(super) fn buffer(&mut self, len: u64) -> Vec<u8> {
        let len = len as usize;
        let fitting = self.spares.iter().rposition(|spare| spare.capacity() <= 2 * len);
        let mut buffer = fitting.map(|index| self.spares.swap_remove(index)).unwrap_or_default();
        // Doubled, it would be too large for the next piece that is a little shorter.
        if buffer.capacity() < len {
            buffer = vec![0; len];
        }
        buffer.resize(len, 0);
        buffer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_nearly_one_length_share_a_buffer() {
        let mut budget = Budget { bytes_left: 1 << 20, messages_left: 1, spares: Vec::new() };
        for len in [1000, 1040, 960, 1100, 990] {
            let buffer = budget.buffer(len);
            assert!(buffer.len() as u64 == len && budget.spares.is_empty(), "{len}");
            budget.refund(0, buffer);
        }
    }
}
