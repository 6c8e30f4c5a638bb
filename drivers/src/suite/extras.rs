//! Checks on what a driver may offer besides: mappings, a queue, a cache.

use std::sync::Arc;
use std::time::Duration;

use adio_core::Direction::{self, Read, Write};
use adio_core::driver::Create;
use adio_core::memory::Region;
use adio_core::queue::{Operation, Pump, Queue};
use adio_core::{Error, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::ClockId;

use super::fixture::{Fixture, Opened, expect, expect_bytes, expect_read, pattern};
use super::{Objection, Verdict};

pub(super) fn mappings_agree_with_transfers(fixture: &Fixture) -> Verdict {
    let data = pattern(1, 300_000);
    let file = fixture.create(&data[..100_001])?;
    let written = file.map(100_001..300_000, Write);
    if let Some(mapping) = &written {
        // SAFETY: nobody else knows the file.
        unsafe { mapping.region().as_mut_slice() }.copy_from_slice(&data[100_001..]);
        expect(mapping.is_intact(), "a mapping broke under a write")?;
        file.expect_content(&data)?;
    }
    match file.map(7..100_001, Read) {
        // SAFETY: nobody else knows the file.
        Some(mapping) => expect_bytes(7, unsafe { mapping.region().as_slice() }, &data[7..100_001]),
        None => written.map(drop).ok_or(Objection::Skipped("the file cannot be mapped")),
    }
}

fn queue_of(file: &Opened) -> Verdict<Arc<dyn Queue>> {
    file.queue().ok_or(Objection::Skipped("the driver has no queue"))
}

/// # Safety
/// `memory` outlives the operation.
unsafe fn operation(direction: Direction, offset: usize, memory: &mut [u8]) -> Operation {
    // SAFETY: by the caller's word.
    let memory = unsafe { Region::from_raw(memory.as_mut_ptr(), memory.len()) };
    Operation { direction, offset: offset as u64, memory }
}

/// Starts all of `memory` at once, in more pieces than a queue commonly holds, and returns the bytes moved.
fn in_pieces(pump: &Pump, direction: Direction, memory: &mut [u8]) -> Result<usize> {
    const PIECE: usize = 5003;
    // SAFETY: every ticket is waited for below, whatever the others' outcomes.
    let start = |(number, piece)| unsafe { pump.start(operation(direction, number * PIECE, piece)) };
    let tickets: Vec<_> = memory.chunks_mut(PIECE).enumerate().map(start).collect();
    let outcomes: Vec<_> = tickets.iter().map(|ticket| ticket.wait()).collect();
    outcomes.into_iter().sum::<Result<u64>>().map(|count| count as usize)
}

pub(super) fn the_queue_agrees_with_transfers(fixture: &Fixture) -> Verdict {
    let (file, mut data) = (fixture.create(&[])?, pattern(2, 1_000_000));
    let pump = Pump::new(queue_of(&file)?);
    in_pieces(&pump, Write, &mut data)?;
    file.expect_content(&data)?;
    let mut found = vec![0; data.len() + 20_000];
    let count = in_pieces(&pump, Read, &mut found)?;
    expect_bytes(0, &found[..count], &data)?;
    let long = pattern(3, (9 << 20) + 1);
    pump.write_at(0, &long)?;
    fixture.expect_stored(file, &long)
}

pub(super) fn the_queue_reports_a_refused_write(fixture: &Fixture) -> Verdict {
    fixture.create(b"kept")?.close()?;
    let reader = fixture.open_for(true, false, Create::Never)?;
    let outcome = Pump::new(queue_of(&reader)?).write_at(0, b"lost").and_then(|()| reader.sync()).and(reader.close());
    expect(outcome.is_err(), "a queued write succeeded on a file that was opened for reading")
}

/// How often this thread has gone to sleep, and how long it has computed. Neither grows while others have its core.
fn thread_usage() -> Result<(i64, Duration)> {
    let usage = getrusage(UsageWho::RUSAGE_THREAD)
        .and_then(|usage| Ok((usage.voluntary_context_switches(), ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())));
    usage.map_err(|cause| Error::system("measure this thread", cause))
}

/// The processor time from which a poll counts as working on `data`. A fast processor copies it all within the usual limit.
fn long_for(data: &[u8]) -> Result<Duration> {
    let mut copy = data.to_vec();
    (0..3).try_fold(Duration::from_micros(300), |long, _| {
        let (_, before) = thread_usage()?;
        std::hint::black_box(&mut copy).copy_from_slice(data);
        Ok(long.min((thread_usage()?.1 - before) / 4))
    })
}

/// A sound poll may meet a busy mutex now and then. One that waits for its operation, or carries it out, sleeps or
/// computes for long in most rounds, and hardly ever says "not yet" at once.
pub(super) fn a_poll_never_blocks(fixture: &Fixture) -> Verdict {
    const ROUNDS: u32 = 12;
    let (file, mut data) = (fixture.create(&[])?, pattern(4, 8 << 20));
    let queue = queue_of(&file)?;
    let long = long_for(&data)?;
    let (mut blocked, mut prompt) = (0, 0);
    for _ in 0..ROUNDS {
        let token = loop {
            // SAFETY: nothing leaves the loop below before the operation has ended.
            match unsafe { queue.submit(operation(Write, 0, &mut data)) }? {
                Some(token) => break token,
                None => std::thread::yield_now(),
            }
        };
        loop {
            let before = thread_usage().unwrap_or_default();
            let outcome = queue.poll(token);
            let after = thread_usage().unwrap_or_default();
            let has_blocked = after.0 > before.0 || after.1 > before.1 + long;
            blocked += u32::from(has_blocked);
            prompt += u32::from(!has_blocked && outcome.is_none());
            match outcome {
                Some(outcome) => break outcome.map(drop)?,
                None => std::thread::yield_now(),
            }
        }
    }
    let complaint = format_args!("{blocked} polls slept or worked at length, and {prompt} said at once to come back");
    expect(blocked <= prompt.max(ROUNDS / 2), complaint)
}

pub(super) fn a_flushed_range_is_in_the_global_file(fixture: &Fixture) -> Verdict {
    let data = pattern(5, 3_000_000);
    let file = fixture.create(&data)?;
    let cache = file.cache().ok_or(Objection::Skipped("the file has no cache"))?;
    cache.submit_range(1_000_001..2_000_001).wait()?;
    expect_read(&*cache.global(), 1_000_001, 1_000_000, &data[1_000_001..2_000_001])?;
    file.sync()?;
    expect_read(&*cache.global(), 0, data.len(), &data)
}
