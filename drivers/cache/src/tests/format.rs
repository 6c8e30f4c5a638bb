//! The journal's reader, on a journal as version 1 was released and on mutations of it.

use fastrand::Rng;

use crate::journal::format::{Header, Journal, JournalKind, JournalState, RING_AT, STATE_AT, slot_at};
use crate::journal::index::Index;
use crate::journal::pattern::Pattern;
use crate::journal::record::{GROWTH_WORD, Record, Slack};
use crate::journal::stamp::Stamp;

/// Never regenerate this: journals of version 1 have to stay readable.
const RELEASED: &[u8] = include_bytes!("version-1.journal");

/// A ring of 8 that has wrapped: records 6 to 10 are pending.
fn released() -> Journal {
    let (driver, path) = ("ufs".into(), "/scratch/run/checkpoint".into());
    let (kind, created) = (JournalKind::Pending, 1_700_000_000_000_000_001);
    let header =
        Header { kind, capacity: 8, nodes: 2, created, token: 0, copied: 0, boot: 0, driver, path, plugin: None };
    let seen = Stamp { inode: 11, born: 12, size: 13, modified: 14, changed: 15 };
    let state = JournalState { tail: 6, lease: 21, frontier: 22, restore: 23, seen, spilled: [0; 2] };
    let record = |n: u64| Record {
        sequence: n,
        pattern: Pattern::run(n << 32..(n << 32) + n + 1),
        log: n as usize % 4,
        place: n * 100,
        slack: Default::default(),
        checksum: !(n as u32),
    };
    Journal { header, state, records: (6..11).map(record).collect(), damage: Vec::new() }
}

#[test]
fn version_1_reads_as_released_and_its_blocks_keep_their_form() {
    let journal = released();
    assert_eq!(Journal::decode(RELEASED).unwrap(), journal);
    assert!(RELEASED[16..].starts_with(&journal.header.encode().unwrap()[16..64]));
    assert!(RELEASED[STATE_AT as usize..].starts_with(&journal.state.encode()));
    for record in journal.records {
        assert!(RELEASED[slot_at(record.sequence, 8) as usize..].starts_with(&record.encode()));
    }
}

#[test]
fn a_strided_record_has_the_words_of_the_manual() {
    let pattern = Pattern { offset: 5, run: 3, stride: 10, count: 7 };
    let record = Record { sequence: 1, pattern, log: 2, place: 4, slack: Slack::default(), checksum: 8 };
    assert_eq!(words(record)[..7], [1, 5, 6 << 32 | 3, 2, 4, 8, 10]);
    assert_eq!(Record::decode(&record.encode()), Some(record));

    let growing = Record { slack: Slack { bytes: 9, stride: 10 }, ..record };
    // The length of 21 starts at bit 32, and so reaches into the third and the fourth group of 11 bits.
    let check = 8 ^ (21 & 1) << 10 ^ 21 >> 1;
    assert_eq!(words(growing)[..7], [1, 5, 9 << 32 | 3, 2, 4, check << 53 | 21 << 32 | 8, 10]);
}

fn words(record: Record) -> Vec<u64> {
    record.encode().as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

#[test]
fn a_record_grows_by_one_word_and_any_damage_to_a_byte_of_it_is_noticed() {
    for (stride, step) in [(0, 3), (10, 10)] {
        let (slack, checksum) = (Slack { bytes: 9, stride }, crc32fast::hash(b"abc"));
        let mut record = Record { sequence: 1, pattern: Pattern::run(5..8), log: 2, place: 4, slack, checksum };
        let mut block = record.encode();
        for start in (1..4).map(|number| 5 + number * step) {
            assert_eq!([start + 1..start + 4, start - 1..start + 2].map(|run| record.grown(&run, b"abc")), [None; 2]);
            record = record.grown(&(start..start + 3), b"abc").unwrap();
            block[GROWTH_WORD].copy_from_slice(&record.growth_word().to_le_bytes());
            assert_eq!(Record::decode(&block), Some(record));
            for (at, flips) in (0..64).flat_map(|at| (1..=255).map(move |flips| (at, flips))) {
                let mut damaged = block;
                damaged[at] ^= flips;
                assert_eq!(Record::decode(&damaged), None, "byte {at}");
            }
        }
        assert_eq!(record.checksum, crc32fast::hash(&b"abc".repeat(4)));
        assert_eq!(record.grown(&(5 + 4 * step..8 + 4 * step), b"abc"), None, "it has no more room");
    }
}

#[test]
fn every_flipped_byte_and_every_cut_is_noticed() {
    let is_noticed = |bytes: &[u8]| !Journal::decode(bytes).is_ok_and(|journal| journal.damage.is_empty());
    for at in 0..RELEASED.len() {
        let mut bytes = RELEASED.to_vec();
        bytes[at] ^= 1 << (at % 8);
        assert!(is_noticed(&bytes) && is_noticed(&RELEASED[..at]), "byte {at}");
    }
}

#[test]
fn a_record_that_is_missing_before_a_later_one_is_noticed() {
    let mut bytes = RELEASED.to_vec();
    let slot = slot_at(released().records[1].sequence, 8);
    bytes[slot as usize..][..64].fill(0);
    let journal = Journal::decode(&bytes).unwrap();
    assert_eq!((journal.records.len(), journal.damage.first()), (4, Some(&(slot..slot + 64))));
}

/// Half of the mutations mend the checksum, and so reach the checks behind it.
#[test]
fn the_reader_survives_fuzzing() {
    let rounds = std::env::var("ADIO_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let (state, ring) = (STATE_AT as usize, RING_AT as usize);
    let blocks: Vec<_> =
        [0..state, state..ring].into_iter().chain((0..8).map(|n| ring + 64 * n..ring + 64 * (n + 1))).collect();
    let (mut random, mut accepted) = (Rng::with_seed(1), 0);
    for _ in 0..rounds {
        let mut bytes = RELEASED.to_vec();
        for _ in 0..random.usize(1..4) {
            let block = &mut bytes[blocks[random.usize(..blocks.len())].clone()];
            let word = [0, u64::MAX, i64::MAX as u64, 1 << random.u32(..64), random.u64(..20), random.u64(..)]
                [random.usize(..6)];
            block[8 * random.usize(..8)..][..8].copy_from_slice(&word.to_le_bytes());
            if random.bool() {
                let (body, checksum) = block.split_last_chunk_mut().unwrap();
                *checksum = u64::from(crc32fast::hash(body)).to_le_bytes();
            }
        }
        bytes.resize(if random.u32(..8) == 0 { random.usize(..2 * bytes.len()) } else { bytes.len() }, 0);
        let Ok(journal) = Journal::decode(&bytes) else { continue };
        accepted += 1;
        assert!(journal.records.is_sorted_by_key(|record| record.sequence));
        for Record { pattern, log, .. } in &journal.records {
            assert!(i64::try_from(pattern.bounds().end).is_ok() && *log < 4 && pattern.len() <= 1 << 20);
        }
        let index: Index = journal.records.iter().copied().collect();
        assert_eq!(index.window(0, 1 << 20, 0).is_some(), index.end() > 0);
    }
    assert!(accepted > rounds / 2);
}

#[test]
fn the_fuzzers_seeds_and_findings_are_read_soundly() {
    let seeds = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap();
    let inputs: Vec<_> = seeds.map(|seed| std::fs::read(seed.unwrap().path()).unwrap()).collect();
    assert!(inputs.len() >= 2);
    inputs.iter().for_each(|input| crate::fuzzing::read(input));
}
