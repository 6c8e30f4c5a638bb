//! What MPI-IO promises between nodes. Most cases go through several rounds, since only a client that has read the old
//! bytes can show them again.

use std::ops::RangeInclusive;

use adio::{Position, View};
use adio_core::Result;

use super::trial::{BLOCK, Case, RUN, Trial, block, compare, elements, ensure};

const ROUNDS: RangeInclusive<u8> = 1..=3;

macro_rules! cases {
    ($($case:ident,)+) => { &[$((stringify!($case), $case)),+] };
}

/// The plainest first.
pub const CASES: &[(&str, Case)] = cases![
    a_close_hands_writes_over,
    a_sync_hands_writes_over,
    a_rank_reads_its_own_writes,
    the_later_write_wins,
    nonblocking_collectives_are_whole,
    neighbours_share_a_page,
    strided_writes_spare_their_holes,
    atomic_mode_hands_writes_over,
    atomic_writes_never_mix,
    the_shared_pointer_gives_each_its_place,
    resizing_reaches_every_node,
    a_name_leads_to_its_new_file,
];

fn a_close_hands_writes_over(trial: &Trial<'_>) -> Result<()> {
    for round in ROUNDS {
        trial.with_file(|file| trial.write(&trial.whole(file)?, block(trial.ranks.rank), round))?;
        trial.expect_stored(round)?;
    }
    Ok(())
}

fn a_sync_hands_writes_over(trial: &Trial<'_>) -> Result<()> {
    trial.with_file(|file| hand_over(trial, trial.whole(file)?, |view| trial.sync_all(view)))
}

fn atomic_mode_hands_writes_over(trial: &Trial<'_>) -> Result<()> {
    trial.with_file(|file| {
        trial.step(file.set_atomic(true))?;
        // Each step ends in a barrier, which is all that atomic mode needs.
        hand_over(trial, trial.whole(file)?, |_| Ok(()))
    })
}

/// Every other round extends the file by a row.
fn hand_over(
    trial: &Trial<'_>,
    mut view: View<'_, u64>,
    order: impl Fn(&mut View<'_, u64>) -> Result<()>,
) -> Result<()> {
    for (round, row) in (1..).zip([0, 0, 1, 1]) {
        let first_block = row * trial.ranks.count;
        trial.write(&view, block(first_block + trial.ranks.rank), round)?;
        order(&mut view)?;
        trial.expect_size(view.file(), (row + 1) * trial.row())?;
        trial.expect(&view, block(first_block + trial.ranks.far), round)?;
        order(&mut view)?;
    }
    Ok(())
}

/// With no sync, though another node has aggregated the write or serves the read.
fn a_rank_reads_its_own_writes(trial: &Trial<'_>) -> Result<()> {
    trial.with_file(|file| {
        let (mut view, places) = trial.strided(file, trial.ranks.rank)?;
        let mut found = vec![0; BLOCK];
        for (round, writes_together) in (1..).zip([true, false, true, false]) {
            let mine = elements(places.iter().copied(), round);
            trial.step(if writes_together { view.write_all(0, &mine) } else { view.write(0, &mine) })?;
            let count = if writes_together { view.read(0, &mut found) } else { view.read_all(0, &mut found) };
            trial.step(count.and_then(|count| compare(&found[..count], places.iter().copied(), round)))?;
        }
        Ok(())
    })
}

/// A client must not hold an independent write back until an aggregator has replaced its bytes, nor the reverse.
fn the_later_write_wins(trial: &Trial<'_>) -> Result<()> {
    for rounds in [[(1, false), (2, true)], [(3, true), (4, false)]] {
        trial.with_file(|file| {
            let (mut view, places) = trial.strided(file, trial.ranks.rank)?;
            rounds.into_iter().try_for_each(|(round, together)| {
                let mine = elements(places.iter().copied(), round);
                trial.step(if together { view.write_all(0, &mine) } else { view.write(0, &mine) }).map(drop)
            })
        })?;
        trial.expect_stored(rounds[1].0)?;
    }
    Ok(())
}

fn nonblocking_collectives_are_whole(trial: &Trial<'_>) -> Result<()> {
    trial.with_file(|file| {
        let (mut view, places) = trial.strided(file, trial.ranks.rank)?;
        trial.step(view.iwrite_all(0, elements(places, 1)).and_then(|write| write.wait()))?;
        trial.sync_all(&mut view)?;
        let (mut view, places) = trial.strided(file, trial.ranks.far)?;
        let read = view.iread_all(0, vec![0; BLOCK]).and_then(|read| Ok((read.wait()?, read.into_buffer())));
        trial.step(read.and_then(|(count, found)| compare(&found[..count], places, 1)))
    })?;
    trial.expect_stored(1)
}

/// A client that writes whole pages back would undo its neighbours' writes.
fn neighbours_share_a_page(trial: &Trial<'_>) -> Result<()> {
    const TURNS: usize = 20;
    let (rank, ranks, far) = (trial.ranks.rank, trial.ranks.count, trial.ranks.far);
    trial.with_file(|file| {
        let view = trial.whole(file)?;
        trial.step((0..TURNS).try_for_each(|turn| write_run(&view, turn * ranks + rank, 1)))
    })?;
    let stretch = far * TURNS * RUN..(far + 1) * TURNS * RUN;
    trial.with_file(|file| trial.expect(&trial.whole(file)?, stretch, 1))
}

/// The ranks of the last node fill the holes of the others' strided writes, a run at a time.
fn strided_writes_spare_their_holes(trial: &Trial<'_>) -> Result<()> {
    const RUNS_A_CALL: usize = 25;
    let is_strided = trial.ranks.rank < trial.ranks.far;
    for round in ROUNDS {
        trial.with_file(|file| {
            let (view, places) = trial.strided(file, trial.ranks.rank)?;
            let (mine, each) = (elements(places, round), if is_strided { RUNS_A_CALL * RUN } else { RUN });
            (0..BLOCK).step_by(RUNS_A_CALL * RUN).try_for_each(|start| {
                let mut starts = (start..start + RUNS_A_CALL * RUN).step_by(each);
                trial.step(starts.try_for_each(|at| view.write(at as u64, &mine[at..at + each]).map(drop)))
            })
        })?;
        trial.expect_stored(round)?;
    }
    Ok(())
}

fn write_run(view: &View<'_, u64>, run: usize, round: u8) -> Result<()> {
    view.write((run * RUN) as u64, &elements(run * RUN..(run + 1) * RUN, round)).map(drop)
}

/// All ranks write the same runs at once. Each read finds the whole of one write.
fn atomic_writes_never_mix(trial: &Trial<'_>) -> Result<()> {
    const RACES: usize = 10;
    const COUNT: usize = 16 * RUN;
    trial.with_file(|file| {
        trial.step(file.set_atomic(true))?;
        let (view, _) = trial.strided(file, 0)?;
        (0..RACES).try_for_each(|race| {
            let (first, mut found) = ((1 + race * trial.ranks.count) as u64, [0; COUNT]);
            let raced = view.write(0, &[first + trial.ranks.rank as u64; COUNT]).and_then(|_| view.read(0, &mut found));
            let is_one_write = found[0] >= first && found == [found[0]; COUNT];
            trial.step(raced.and(ensure(is_one_write, || "a read finds a mix of writes, or an earlier one".into())))
        })
    })
}

fn the_shared_pointer_gives_each_its_place(trial: &Trial<'_>) -> Result<()> {
    const TURNS: usize = 5;
    let (rank, ranks) = (trial.ranks.rank, trial.ranks.count);
    trial.with_file(|file| {
        let mut view = trial.whole(file)?;
        let mut records = (0..TURNS).map(|turn| [(1 + turn * ranks + rank) as u64]);
        trial.step(records.try_for_each(|record| view.write(Position::Shared, &record).map(drop)))?;
        trial.sync_all(&mut view)?;
        let mut found = vec![0; TURNS * ranks];
        trial.step(view.read(0, &mut found))?;
        found.sort_unstable();
        trial.step(ensure(found.into_iter().eq(1..=(TURNS * ranks) as u64), || "a record is missing".into()))
    })
}

/// A cut and a later extension leave zeros, where the clients had the old bytes and the old size.
fn resizing_reaches_every_node(trial: &Trial<'_>) -> Result<()> {
    let (own, far) = (block(trial.ranks.rank), block(trial.ranks.far));
    trial.with_file(|file| {
        for round in ROUNDS {
            let mut view = trial.whole(file)?;
            trial.write(&view, own.clone(), round)?;
            trial.sync_all(&mut view)?;
            trial.expect(&view, far.clone(), round)?;
            for elements in [0, trial.row()] {
                trial.step(file.set_size((elements * size_of::<u64>()) as u64))?;
                trial.expect_size(file, elements)?;
            }
            let mut view = trial.whole(file)?;
            trial.expect(&view, far.clone(), 0)?;
            trial.sync_all(&mut view)?;
        }
        Ok(())
    })
}

/// A client may remember which file a name meant, after another node has deleted that.
fn a_name_leads_to_its_new_file(trial: &Trial<'_>) -> Result<()> {
    for round in ROUNDS {
        if round > 1 {
            trial.delete()?;
        }
        trial.with_file(|file| {
            trial.expect_size(file, 0)?;
            trial.write(&trial.whole(file)?, block(trial.ranks.rank), round)
        })?;
        trial.expect_stored(round)?;
    }
    Ok(())
}
