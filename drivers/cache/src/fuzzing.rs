//! What must hold of any journal, mark and extent, for `make fuzz` and for the tests that keep its findings.

use crate::journal::extent::{EXTENT_BYTES, Extent};
use crate::journal::format::{Journal, RING_AT, STATE_AT};
use crate::journal::index::Index;
use crate::journal::lease;
use crate::journal::pattern::Pattern;
use crate::journal::record::{MAX_LOGS, MAX_RECORD_LEN, RECORD_BYTES, Record};
use crate::marking::mark::{self, Mark};

/// Reads `input` as a mark, as an extent, and as the blocks of a journal.
///
/// # Panics
/// If a reader does, or accepts what later steps cannot use.
pub fn read(input: &[u8]) {
    if let Some(mark) = str::from_utf8(input).ok().and_then(Mark::parse) {
        let name = mark.to_string();
        assert!(name.len() <= 245 && !name.contains(['/', '\0']), "{name}");
        let again = Mark::parse(&name).expect("a mark can be read back");
        assert_eq!(
            (again.until(), again.holder().map(|it| it.token)),
            (mark.until(), mark.holder().map(|it| it.token))
        );
        assert!(mark.holder().is_none_or(|holder| mark::period(holder.nodes).as_secs() <= 4));
    }
    read_extent(input);
    let Ok(Journal { state, records, .. }) = Journal::decode(&journal_of(input)) else { return };
    assert!(records.is_sorted_by_key(|record| record.sequence));
    for record @ Record { pattern, log, .. } in &records {
        assert!(i64::try_from(pattern.bounds().end.max(record.place_after())).is_ok());
        assert!(*log < MAX_LOGS && pattern.len() <= MAX_RECORD_LEN);
    }
    lease::judge(&state, &state.seen);
    // A record of very many runs would only make each round slow.
    let index: Index = records.iter().filter(|record| record.pattern.count <= 256).copied().collect();
    let runs = index.windows(0, MAX_RECORD_LEN).flat_map(|window| window.runs());
    assert_eq!(runs.map(|run| run.end - run.start).sum::<u64>(), index.bytes());
}

/// Its block, and then its body. Both get the right checksum.
fn read_extent(input: &[u8]) {
    let Some((block, body)) = input.split_at_checked(EXTENT_BYTES) else { return };
    let Some(extent) = Extent::decode(&sealed(block, EXTENT_BYTES)) else { return };
    assert_eq!(Extent::decode(&extent.encode()).as_ref(), Some(&extent));
    let Some(patterns) = Extent { checksum: crc32fast::hash(body), ..extent }.patterns_in(body) else { return };
    assert!(patterns.is_sorted_by(|one, next| one.bounds().end <= next.offset));
    assert!(patterns.iter().map(Pattern::len).sum::<u64>() <= body.len() as u64);
}

/// A fuzzer would never find a checksum, so each 64 bytes of `input` become a block that has the right one, unless
/// their last says otherwise. The header and the state take two such pieces each.
fn journal_of(input: &[u8]) -> Vec<u8> {
    let (front, records) = input.split_at(input.len().min(4 * RECORD_BYTES));
    let lens =
        [STATE_AT, RING_AT - STATE_AT].map(|len| len as usize).into_iter().chain(std::iter::repeat(RECORD_BYTES));
    let pieces = front.chunks(2 * RECORD_BYTES).chain(records.chunks(RECORD_BYTES));
    pieces.zip(lens).flat_map(|(piece, len)| sealed(piece, len)).collect()
}

fn sealed(piece: &[u8], len: usize) -> Vec<u8> {
    let mut block = piece.to_vec();
    if piece.last().is_some_and(|last| last % 2 == 0) {
        block.resize(len, 0);
        let (body, checksum) = block.split_at_mut(len - 8);
        checksum.copy_from_slice(&u64::from(crc32fast::hash(body)).to_le_bytes());
    }
    block
}
