//! The blocks that a journal is made of: little-endian 64-bit words, of which the last is the CRC-32 of the rest.

pub fn seal<const BYTES: usize>(words: &[u64], text: &[u8]) -> [u8; BYTES] {
    let mut block = [0; BYTES];
    let (body, checksum) = block.split_at_mut(BYTES - 8);
    let content = words.iter().flat_map(|word| word.to_le_bytes()).chain(text.iter().copied());
    body.iter_mut().zip(content).for_each(|(byte, value)| *byte = value);
    checksum.copy_from_slice(&u64::from(crc32fast::hash(body)).to_le_bytes());
    block
}

/// The first words of an intact block, and the bytes after them.
pub fn unseal<const WORDS: usize>(block: &[u8]) -> Option<([u64; WORDS], &[u8])> {
    let (body, checksum) = block.split_last_chunk()?;
    let (words, text) = body.split_at_checked(8 * WORDS)?;
    let words = std::array::from_fn(|index| u64::from_le_bytes(words.as_chunks().0[index]));
    (u64::from_le_bytes(*checksum) == u64::from(crc32fast::hash(body))).then_some((words, text))
}
