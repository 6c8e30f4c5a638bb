//! A sparse file in memory.

use std::collections::BTreeMap;

use adio_core::Direction;
use adio_core::access::Access;

#[derive(Clone, Default, PartialEq)]
pub(super) struct SparseFile(pub(super) BTreeMap<u64, u8>);

impl SparseFile {
    pub(super) fn size(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(last, _)| last + 1)
    }

    pub(super) fn byte(&self, offset: u64) -> u8 {
        self.0.get(&offset).copied().unwrap_or(0)
    }

    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> usize {
        let count = self.size().saturating_sub(offset).min(into.len() as u64) as usize;
        into[..count].iter_mut().zip(offset..).for_each(|(byte, at)| *byte = self.byte(at));
        count
    }

    pub(super) fn transfer(&mut self, Access { direction, file, memory }: &Access) -> u64 {
        let offsets = (0..file.len()).map(|byte| file.offset_of(byte));
        if *direction == Direction::Read {
            let bytes: Vec<u8> = offsets.filter(|&at| at < self.size()).map(|at| self.byte(at)).collect();
            memory.part(0..bytes.len() as u64).unpack(&bytes);
            return bytes.len() as u64;
        }
        let mut bytes = vec![0; file.len() as usize];
        memory.pack(&mut bytes);
        self.0.extend(offsets.zip(bytes));
        file.len()
    }
}
