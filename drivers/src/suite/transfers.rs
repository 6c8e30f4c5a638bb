//! Checks on blocking reads and writes.

use std::thread;

use adio_core::Result;
use adio_core::driver::{Create, Handle};

use super::Verdict;
use super::fixture::{Fixture, expect_equal, expect_read, pattern};

pub(super) fn a_read_is_short_only_at_the_end(fixture: &Fixture) -> Verdict {
    let data = pattern(1, 10_000);
    let file = fixture.create(&data)?;
    expect_read(&*file, 1, 9999, &data[1..])?;
    expect_read(&*file, 9990, 100, &data[9990..])?;
    expect_read(&*file, 10_000, 100, &[])?;
    expect_read(&*file, 50_000_000, 100, &[])?;
    file.expect_content(&data)
}

pub(super) fn holes_read_as_zeros(fixture: &Fixture) -> Verdict {
    const GAP: usize = 3_333_333;
    let file = fixture.create(b"head")?;
    file.write_at(4 + GAP as u64, b"tail")?;
    let model = [&b"head"[..], &vec![0; GAP], b"tail"].concat();
    file.expect_content(&model)?;
    fixture.expect_stored(file, &model)
}

pub(super) fn empty_transfers_change_nothing(fixture: &Fixture) -> Verdict {
    let file = fixture.create(b"kept")?;
    file.write_at(1000, &[])?;
    expect_read(&*file, 1, 0, &[])?;
    fixture.expect_stored(file, b"kept")
}

/// Longer than the most that stores commonly take in one call.
pub(super) fn a_long_transfer_is_whole(fixture: &Fixture) -> Verdict {
    let data = pattern(2, (17 << 20) + 5);
    let file = fixture.create(&data[..3])?;
    file.write_at(3, &data[3..])?;
    fixture.expect_stored(file, &data)
}

pub(super) fn offsets_have_64_bits(fixture: &Fixture) -> Verdict {
    const FAR: u64 = 1 << 32;
    let file = fixture.create(b"near")?;
    file.write_at(FAR, b"far")?;
    file.close()?;
    let file = fixture.open(Create::Never)?;
    expect_equal("the size", file.size()?, FAR + 3)?;
    expect_read(&*file, FAR - 1, 9, b"\0far")?;
    expect_read(&*file, 0, 5, b"near\0")
}

pub(super) fn scattered_transfers_match_a_byte_array(fixture: &Fixture) -> Verdict {
    let (file, mut model, mut random) = (fixture.create(&[])?, Vec::new(), fastrand::Rng::with_seed(3));
    for step in 0..300 {
        // Just around multiples of powers of two, where blocks and stripes end.
        let offset = ((random.usize(..5) << random.usize(9..21)) + random.usize(..4)).saturating_sub(2);
        let longest = 1 << random.usize(..19);
        let end = offset + random.usize(1..=longest);
        if random.bool() {
            model.resize(end.max(model.len()), 0);
            model[offset..end].copy_from_slice(&pattern(step, end - offset));
            file.write_at(offset as u64, &model[offset..end])?;
        } else {
            let expected = &model[offset.min(model.len())..end.min(model.len())];
            expect_read(&*file, offset as u64, end - offset, expected)?;
        }
    }
    fixture.expect_stored(file, &model)
}

/// Has each of the `writers`, on a thread of its own, write every so-manyth piece of `data`. Pieces share blocks.
fn interleave(writers: &[&dyn Handle], data: &[u8]) -> Result<()> {
    const PIECE: usize = 1001;
    let write = |turn: usize| {
        let mut own = data.chunks(PIECE).enumerate().skip(turn).step_by(writers.len());
        own.try_for_each(|(number, piece)| writers[turn].write_at((number * PIECE) as u64, piece))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..writers.len()).map(|turn| scope.spawn(move || write(turn))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub(super) fn threads_keep_to_their_own_bytes(fixture: &Fixture) -> Verdict {
    let (file, data) = (fixture.create(&[])?, pattern(4, 400_000));
    interleave(&[&*file; 4], &data)?;
    fixture.expect_stored(file, &data)
}

/// Two handles stand for two ranks, which see each other's writes after sync, barrier, sync.
pub(super) fn handles_keep_to_their_own_bytes(fixture: &Fixture) -> Verdict {
    let (stale, data) = (pattern(5, 100_000), pattern(6, 200_000));
    let first = fixture.create(&stale)?;
    first.sync()?;
    let second = fixture.open(Create::Never)?;
    second.expect_content(&stale)?;
    interleave(&[&*first, &*second], &data)?;
    [&first, &second, &first].into_iter().try_for_each(|file| file.sync())?;
    first.expect_content(&data)?;
    second.expect_content(&data)
}
