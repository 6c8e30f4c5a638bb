//! The next bytes of a stream of very small reads, in the process's own memory. The node's copy would cost each of them
//! two system calls.

use std::ops::Range;

use super::copy::NodeCopy;

const LEN: usize = 32 << 10;

#[derive(Default)]
pub struct ReadBuffer {
    bytes: Vec<u8>,
    /// What it holds, of this version of the copy.
    range: Range<u64>,
    version: u64,
}

impl ReadBuffer {
    /// Whether it would serve enough reads that start so far apart.
    pub fn pays(pitch: u64) -> bool {
        pitch <= LEN as u64 / 16
    }

    /// Fills all of `into`, if `copy` has that.
    pub fn read(&mut self, copy: &NodeCopy, offset: u64, into: &mut [u8]) -> Option<()> {
        let (version, end) = (copy.fresh_version()?, offset + into.len() as u64);
        if version != self.version || offset < self.range.start || end > self.range.end {
            self.bytes.resize(LEN, 0);
            (self.range, self.version) = (offset..offset, version);
            self.range.end += copy.read_held(offset, &mut self.bytes)? as u64;
        }
        (end <= self.range.end)
            .then(|| into.copy_from_slice(&self.bytes[(offset - self.range.start) as usize..][..into.len()]))
    }
}
