//! Converts arrays of numbers between their form in memory and their form in external32.

use super::extended;
use crate::datatype::{Encoding, External};

/// A real number, an integer or a truth value. A complex number is two.
#[derive(Clone, Copy)]
pub struct Scalar {
    encoding: Encoding,
    memory_width: usize,
    file_width: usize,
}

impl Scalar {
    /// The scalar in a basic type of `size` bytes, if it can be converted.
    #[inline]
    pub fn new(External { encoding, parts, file_width }: External, size: u64) -> Option<Self> {
        let (memory_width, file_width) = (if parts == 2 { size / 2 } else { size } as usize, file_width.into());
        let is_known = match encoding {
            Encoding::Signed | Encoding::Unsigned | Encoding::Logical => (1..=16).contains(&memory_width),
            Encoding::Ieee | Encoding::X87 => memory_width == file_width,
            Encoding::Unknown => false,
        };
        is_known.then_some(Self { encoding, memory_width, file_width })
    }

    /// `None` if a value is out of range.
    pub fn encode(self, memory: &[u8], file: &mut [u8]) -> Option<()> {
        self.convert(memory, self.in_memory(), file, self.in_file(), |bits| Some(extended::to_binary128(bits)))
    }

    /// `None` if a value is out of range.
    pub fn decode(self, file: &[u8], memory: &mut [u8]) -> Option<()> {
        self.convert(file, self.in_file(), memory, self.in_memory(), extended::from_binary128)
    }

    fn in_memory(self) -> ScalarWord {
        ScalarWord { width: self.memory_width, is_big_endian: cfg!(target_endian = "big") }
    }

    fn in_file(self) -> ScalarWord {
        ScalarWord { width: self.file_width, is_big_endian: true }
    }

    #[inline]
    fn convert(
        self,
        from: &[u8],
        source: ScalarWord,
        into: &mut [u8],
        target: ScalarWord,
        extended: impl Fn(u128) -> Option<u128>,
    ) -> Option<()> {
        let resize = |bits| match self.encoding {
            Encoding::X87 => extended(bits),
            Encoding::Logical => Some(u128::from(bits != 0)),
            Encoding::Signed => Some(source.signed(bits)).filter(|&value| target.signed(value) == value),
            _ => Some(bits).filter(|&value| target.unsigned(value) == value),
        };
        if source.width == target.width && !matches!(self.encoding, Encoding::X87 | Encoding::Logical) {
            reorder(from, into, source.width);
            return Some(());
        }
        for (from, into) in from.chunks_exact(source.width).zip(into.chunks_exact_mut(target.width)) {
            target.store(resize(source.load(from))?, into);
        }
        Some(())
    }
}

/// An integer of up to 16 bytes.
#[derive(Clone, Copy)]
struct ScalarWord {
    width: usize,
    is_big_endian: bool,
}

impl ScalarWord {
    fn load(self, bytes: &[u8]) -> u128 {
        let append = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    fn store(self, bits: u128, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.copy_from_slice(&bits.to_be_bytes()[16 - self.width..]);
        } else {
            bytes.copy_from_slice(&bits.to_le_bytes()[..self.width]);
        }
    }

    /// The word's own bits, extended by their sign.
    fn signed(self, bits: u128) -> u128 {
        ((bits << self.spare_bits()).cast_signed() >> self.spare_bits()).cast_unsigned()
    }

    /// The word's own bits.
    fn unsigned(self, bits: u128) -> u128 {
        bits << self.spare_bits() >> self.spare_bits()
    }

    fn spare_bits(self) -> usize {
        128 - 8 * self.width
    }
}

/// Copies words from the machine's byte order to big-endian, which is also the way back.
fn reorder(from: &[u8], into: &mut [u8], width: usize) {
    fn each<const WIDTH: usize>(from: &[u8], into: &mut [u8], reorder: impl Fn([u8; WIDTH]) -> [u8; WIDTH]) {
        for (from, into) in from.as_chunks().0.iter().zip(into.as_chunks_mut().0) {
            *into = reorder(*from);
        }
    }
    match width {
        1 => into.copy_from_slice(from),
        2 => each(from, into, |word| u16::from_ne_bytes(word).to_be_bytes()),
        4 => each(from, into, |word| u32::from_ne_bytes(word).to_be_bytes()),
        8 => each(from, into, |word| u64::from_ne_bytes(word).to_be_bytes()),
        _ => each(from, into, |word| u128::from_ne_bytes(word).to_be_bytes()),
    }
}
