//! A full cache of one node among several, whose short runs wait on the store.

use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use fastrand::Rng;

use super::crashes::{be_victim, survives};
use super::recovering::assert_problem;
use super::*;
use crate::journal::extent::Extent;
use crate::marking::mark::Stage;
use crate::marking::site::MarkSite;
use crate::marking::waiting::{self, Until};
use crate::recovery::Incomplete;
use crate::spilling::extents::Extents;
use crate::spilling::packing::{Packer, least_gap};

const SMALL: (&str, &str) = ("adio_cache_size", "64K");
/// Five times what the cache holds.
const RUNS: Strided = Strided { offset: 7, run: 100, stride: 250, count: 3200 };

fn counting(settings: &[(&str, &str)]) -> (Rig, impl Fn() -> usize + use<>) {
    let writes = Arc::new(Calls::default());
    (Rig::new(&[ON_CLOSE]).with(settings).spilling().over(writes.clone()), move || writes.count(Call::Write))
}

fn model_of(runs: Strided) -> Vec<u8> {
    let mut model = Vec::new();
    runs.apply(&mut model, 1);
    model
}

/// Leaves [`RUNS`] in an orphaned cache and its spill, and returns the cache's folder.
fn orphan(rig: &Rig, name: &str) -> PathBuf {
    let file = rig.with(&[ON_CLOSE, SMALL]).spilling().over(Outage::of(libc::ENOSPC)).open(name);
    RUNS.write_at_once(&*file, 1).unwrap();
    file.close().unwrap_err();
    rig.caches().list().unwrap().pop().unwrap().folder
}

#[test]
fn short_runs_reach_the_file_only_with_the_other_nodes() {
    let (rig, writes) = counting(&[SMALL]);
    let (ranks, model) = (rig.try_open("file", 2).unwrap(), model_of(RUNS));
    RUNS.write_one_by_one(&*ranks[1], 1).unwrap();
    assert!(rig.cached_bytes() <= 64 * KIB && rig.spills().len() == 1);
    assert!(read(&ranks[0], 0, 1 << 20) == model && ranks[0].size().unwrap() == model.len() as u64);
    assert!(ranks[0].cache().unwrap().is_scattered(1));
    flush_together(&*ranks[0], &rig.path("file")).unwrap();
    assert!(rig.stored("file") == model && rig.spills().is_empty());
    close(&ranks).unwrap();
    assert_eq!(writes(), 0);
    rig.assert_tidy();
}

#[test]
fn a_full_journal_spills_too_and_the_spill_is_flushed_in_windows() {
    let (rig, writes) = counting(&[("adio_cache_size", "4M")]);
    let (file, mut model, mut random) = (rig.open("file"), Vec::new(), Rng::with_seed(1));
    for number in 0..50_000 {
        let (offset, data) = (model.len() + random.usize(1..20), pattern(number, random.usize(1..20)));
        file.write_at(offset as u64, &data).unwrap();
        apply(&mut model, offset, &data);
    }
    assert!(read(&file, 0, 2 << 20) == model);
    assert!(flush_together(&*file, &rig.path("file")).unwrap() > 2);
    assert!(rig.stored("file") == model);
    file.close().unwrap();
    assert_eq!(writes(), 0);
}

#[test]
fn long_runs_go_straight_to_the_file_unless_they_may_cover_spilled_ones() {
    let (rig, writes) = counting(&[("adio_cache_size", "256K")]);
    let (file, mut model) = (rig.open("file"), model_of(RUNS));
    RUNS.write_at_once(&*file, 1).unwrap();
    for (offset, is_spilled) in [(0, true), (2 << 20, false), (4 << 20, false)] {
        file.write_at(offset as u64, &pattern(2, 700 * KIB)).unwrap();
        apply(&mut model, offset, &pattern(2, 700 * KIB));
        assert_eq!(writes() == 0, is_spilled);
    }
    assert!(writes() < 30 && read(&file, 0, 8 << 20) == model);
    file.close().unwrap();
    assert!(rig.stored("file") == model);
    rig.assert_tidy();
}

#[test]
fn nothing_is_spilled_where_the_nodes_will_not_flush_together() {
    let (rig, _) = counting(&[SMALL]);
    let others = [("adio_cache", "enable"), ("collective_buffering", "false")].map(|setting| rig.with(&[setting]));
    for rig in others.into_iter().chain([Rig { nodes: 1, ..rig.clone() }]) {
        let file = rig.open("file");
        RUNS.write_at_once(&*file, 1).unwrap();
        assert!(rig.spills().is_empty());
        file.close().unwrap();
    }
}

#[test]
fn a_flush_of_a_range_waits_for_the_spill_only_if_that_may_touch_it() {
    let (rig, writes) = counting(&[SMALL]);
    let file = rig.open("file");
    RUNS.write_at_once(&*file, 1).unwrap();
    file.cache().unwrap().submit_range(1 << 20..2 << 20).wait().unwrap();
    assert_eq!(writes(), 0);
    file.cache().unwrap().submit_range(7..8).wait().unwrap();
    assert!(rig.stored("file")[..1000] == model_of(RUNS)[..1000]);
    file.close().unwrap();
}

#[test]
fn a_flush_that_nobody_waits_for_gives_way_to_a_writer_that_needs_room() {
    let (gate, writes) = (Gate::holding(&[Call::Write]), Arc::new(Calls::default()));
    let (rig, held, counted) =
        (Rig::new(&[SMALL, ("adio_cache_threads", "1")]).spilling(), gate.clone(), writes.clone());
    let store =
        Arc::new(move |call, range: Range<u64>| counted.before(call, range.clone()).and(held.before(call, range)));
    let (file, runs) = (rig.over(store).open("file"), Strided { count: 100, ..RUNS });
    runs.write_at_once(&*file, 1).unwrap();
    gate.wait_until_held(1);
    let other = rig.with(&[ON_CLOSE]).open("other");
    other.write_at(0, &pattern(0, 100 * KIB)).and_then(|()| other.close()).unwrap();
    gate.open();
    // Nor does a pause start the flush of the spill.
    RUNS.write_at_once(&*file, 1).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(writes.count(Call::Write), 1);
    file.close().unwrap();
    assert!(rig.stored("file") == model_of(RUNS));
}

#[test]
fn a_flush_of_spilled_bytes_ends_while_another_rank_goes_on_writing() {
    let (rig, _) = counting(&[SMALL]);
    let ranks = rig.try_open("file", 2).unwrap();
    RUNS.write_at_once(&*ranks[0], 1).unwrap();
    let flush = ranks[0].cache().unwrap().submit_range(7..8);
    // The writer has to wait for room, so it cannot outrun the flush.
    Strided { offset: 1 << 20, ..RUNS }.write_at_once(&*ranks[1], 1).unwrap();
    assert!(rig.stored("file").starts_with(&model_of(RUNS)[..1000]) && flush.wait().is_ok());
    assert_eq!(rig.spills().len(), 1, "it spills again afterwards");
    close(&ranks).unwrap();
}

#[test]
fn a_flush_gives_back_the_space_of_the_spill_as_it_goes() {
    let rig = Rig::new(&[ON_CLOSE, ("adio_cache_size", "1M")]).spilling();
    let (watcher, least) = (rig.clone(), Arc::new(AtomicU64::new(u64::MAX)));
    let seen = least.clone();
    let store = Arc::new(move |call, _| {
        let spills = if call == Call::Write { watcher.spills() } else { Vec::new() };
        spills.iter().flat_map(|spill| spill.metadata()).for_each(|it| _ = seen.fetch_min(it.blocks() * 512, SeqCst));
        Ok(())
    });
    let file = rig.over(store).open("file");
    Strided { offset: 0, run: 8000, stride: 9000, count: 1500 }.write_at_once(&*file, 1).unwrap();
    assert!(rig.spills()[0].metadata().unwrap().len() > 10 << 20);
    file.close().unwrap();
    assert!(least.load(SeqCst) < 5 << 20);
}

#[test]
fn runs_that_lie_too_deep_over_each_other_are_flushed_alone() {
    let (rig, writes) = counting(&[("adio_cache_size", "1M")]);
    let (file, runs, mut model) =
        (rig.open("file"), Strided { offset: 0, run: 4000, stride: 5000, count: 60 }, Vec::new());
    for layer in 0..160 {
        runs.write_at_once(&*file, layer).unwrap();
        runs.apply(&mut model, layer);
        assert!(layer >= 64 || writes() == 0);
    }
    assert!(writes() > 0 && read(&file, 0, 1 << 20) == model);
    file.close().unwrap();
    assert!(rig.stored("file") == model);
    rig.assert_tidy();
}

#[test]
fn without_a_place_for_the_spill_the_runs_are_flushed_alone() {
    let (rig, writes) = counting(&[SMALL]);
    let file = rig.open("file");
    fs::write(rig.path(&format!(".adio-{:x}", rig.path("file").metadata().unwrap().ino())), b"").unwrap();
    RUNS.write_at_once(&*file, 1).unwrap();
    assert!(writes() > 2000);
    file.close().unwrap();
    assert!(rig.stored("file") == model_of(RUNS));
    rig.assert_tidy();
}

#[test]
fn nothing_is_spilled_unless_the_store_has_room_for_every_node() {
    let (rig, writes) = counting(&[SMALL]);
    let file = Rig { nodes: 1 << 30, ..rig.clone() }.open("file");
    RUNS.write_at_once(&*file, 1).unwrap();
    assert!(writes() > 2000, "{}", writes());
    file.close().unwrap();
    assert!(rig.stored("file") == model_of(RUNS));
    rig.assert_tidy();
}

#[test]
fn a_header_that_every_batch_rewrites_reaches_the_limit_of_the_manual() {
    let mut extents = Extents::default();
    for batch in 0..1024 {
        assert!(extents.pile(0..1) < 16 << 20, "batch {batch}");
        let runs = [0].into_iter().chain((0..40).map(|run| (1 << 30) + (batch * 40 + run) * 20_000));
        let number = extents.newest().map_or(0, |newest| newest.number + 1);
        let mut packer = Packer::new(number, 0, batch, least_gap(runs.clone().map(|start| start..start + 100)));
        runs.for_each(|start| packer.add(start, &[1; 100]));
        packer.end_extent();
        packer.extents.into_iter().for_each(|extent| extents.push(extent));
    }
    assert!(extents.pile(0..1) >= 16 << 20);
}

#[test]
fn any_mix_of_writes_reads_and_flushes_agrees_with_a_model() {
    for seed in 0..12 {
        let (policy, keeps) = (["onclose", "immediate"][seed % 2], ["false", "true"][seed / 2 % 2]);
        let (rig, _) = counting(&[SMALL, ("adio_cache_flush", policy), ("adio_cache_keep", keeps)]);
        let (ranks, mut model, mut random) =
            (rig.try_open("file", 2).unwrap(), Vec::new(), Rng::with_seed(seed as u64));
        let mut spilled = 0;
        for step in 0..120 {
            let (rank, offset, run) = (&ranks[random.usize(..2)], random.usize(..1 << 20), random.usize(1..300));
            let runs = Strided { offset, run, stride: run + random.usize(1..900), count: random.usize(2..200) };
            match random.u32(..40) {
                0 => drop(flush_together(&**rank, &rig.path("file")).unwrap()),
                1 => drop(rank.cache().unwrap().submit_range(offset as u64..offset as u64 + 999).wait().unwrap()),
                2..5 => {
                    rank.write_at(offset as u64, &pattern(step, run * 200)).unwrap();
                    apply(&mut model, offset, &pattern(step, run * 200));
                }
                5..15 => {
                    let (start, end) = (offset.min(model.len()), (offset + run * run).min(model.len()));
                    assert!(read(rank, offset as u64, run * run) == model[start..end], "seed {seed}, step {step}");
                    assert_eq!(rank.size().unwrap(), model.len() as u64);
                }
                kind => {
                    if kind % 2 == 0 {
                        runs.write_at_once(&**rank, step)
                    } else {
                        runs.write_one_by_one(&**rank, step)
                    }
                    .unwrap();
                    runs.apply(&mut model, step);
                }
            }
            spilled += rig.spills().len();
        }
        close(&ranks).unwrap();
        assert!(rig.stored("file") == model && spilled > 30 && rig.spills().is_empty(), "seed {seed}");
        await_sealing();
    }
}

#[test]
fn a_reader_finds_every_write_while_the_spill_fills_and_empties() {
    let (rig, _) = counting(&[SMALL]);
    let (ranks, runs, written) = (rig.try_open("file", 2).unwrap(), RUNS.runs(1), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for (number, (offset, data)) in runs.iter().enumerate() {
                ranks[0].write_at(*offset as u64, data).unwrap();
                written.store(number + 1, SeqCst);
                match number % 1600 {
                    799 => drop(flush_together(&*ranks[0], &rig.path("file")).unwrap()),
                    1599 => ranks[0].sync().unwrap(),
                    _ => {}
                }
            }
        });
        while !writer.is_finished() {
            let (written, seen) = (written.load(SeqCst), read(&ranks[1], 0, 1 << 20));
            assert!(runs[..written].iter().all(|(offset, data)| seen[*offset..].starts_with(data)));
        }
    });
    close(&ranks).unwrap();
}

#[test]
fn a_recovery_of_a_spill_is_killed_at_every_step() {
    be_victim(|rig| drop(rig.recover(false)));
    let runs = Strided { run: 200, count: 90, ..RUNS };
    for nth in 1.. {
        let rig = Rig::new(&[ON_CLOSE, ("adio_cache_size", "16K")]);
        let file = rig.spilling().over(Outage::of(libc::ENOSPC)).open("file");
        assert!(runs.write_at_once(&*file, 1).is_ok() && file.close().is_err() && rig.spills().len() == 1);
        let has_survived = survives(&rig, nth);
        let entries = rig.recover(false);
        assert!(rig.stored("file") == model_of(runs), "killed at call {nth}: {entries:?}");
        rig.assert_tidy();
        if has_survived {
            assert!(nth > 20);
            break;
        }
    }
}

#[test]
fn a_spill_moves_with_its_folder() {
    let (rig, _) = counting(&[SMALL]);
    fs::create_dir(rig.path("first")).unwrap();
    let file = rig.over(Outage::of(libc::ENOSPC)).open("first/file");
    RUNS.write_at_once(&*file, 0).unwrap();
    fs::rename(rig.path("first"), rig.path("second")).and_then(|()| fs::create_dir(rig.path("first"))).unwrap();
    RUNS.write_at_once(&*file, 1).unwrap();
    assert!(read(&file, 0, 1 << 20) == model_of(RUNS) && file.close().is_err());
    fs::rename(rig.path("second"), rig.path("third")).unwrap();
    let request = Request { to: Some(rig.path("third/file")), ..Request::default() };
    assert_eq!(statuses(&rig.caches().flush(&request, Arc::new(|_, _| {})).unwrap()), [Status::Flushed]);
    assert!(rig.stored("third/file") == model_of(RUNS));
    assert_eq!(fs::read_dir(rig.path("third")).unwrap().count(), 1);
}

#[test]
fn damage_to_a_spill_or_its_list_is_named_and_the_rest_recovered() {
    type Harm = fn(&Path, &Path);
    let harms: [(Harm, &str, usize); 5] = [
        (|spill, _| flip_byte(spill, 50), "cached bytes 7..", 2500),
        (|spill, _| fs::write(spill, &fs::read(spill).unwrap()[..200_000]).unwrap(), "are cut short in .adio-", 2000),
        (|spill, _| fs::remove_file(spill).unwrap(), "are missing in .adio-", 1),
        (|_, list| flip_byte(list, 20), "the list of extents is damaged", 2500),
        (|_, list| fs::remove_file(list).unwrap(), "the list of extents is damaged", 1),
    ];
    for (harm, problem, fewest_saved) in harms {
        let rig = Rig::new(&[]);
        let cache = orphan(&rig, "file");
        assert_eq!(rig.caches().list().unwrap()[0].bytes, 320_000);
        harm(&rig.spills()[0], &cache.join("extents"));
        assert_problem(&rig.recover(false), Status::Damaged, problem);
        let stored = rig.stored("file");
        let saved = RUNS.runs(1).iter().filter(|(offset, data)| stored[*offset..].starts_with(data)).count();
        assert!((fewest_saved..RUNS.count).contains(&saved), "{problem}: {saved}");
        assert!(stored.iter().zip(model_of(RUNS)).all(|(&held, written)| held == written || held == 0));
    }
}

#[test]
fn a_damaged_spill_fails_reads_and_flushes_until_it_is_mended() {
    let (rig, _) = counting(&[SMALL]);
    let file = rig.open("file");
    RUNS.write_at_once(&*file, 1).unwrap();
    flip_byte(&rig.spills()[0], 50);
    let together = flush_together(&*file, &rig.path("file"));
    for outcome in [try_read(&*file, 0, 10).map(drop), together.map(drop), file.sync()] {
        assert!(outcome.unwrap_err().cause().contains("are damaged in .adio-"));
    }
    flip_byte(&rig.spills()[0], 50);
    _ = file.sync();
    file.close().unwrap();
    assert!(rig.stored("file") == model_of(RUNS));
}

#[test]
fn a_spill_is_private_and_goes_with_its_cache_or_its_file() {
    let rig = Rig::new(&[]);
    orphan(&rig, "discarded");
    assert_eq!(rig.spills()[0].metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(statuses(&rig.caches().discard(false).unwrap()), [Status::Discarded]);
    rig.assert_tidy();

    // Its node has been lost.
    fs::remove_dir_all(orphan(&rig, "deleted")).unwrap();
    rig.driver().delete(&rig.path("deleted"), &rig.hints).unwrap();
    assert!(rig.spills().is_empty());
    fs::remove_dir_all(orphan(&rig, "given up")).unwrap();
    Incomplete::at(&rig.path("given up"), &rig.hints, DRIVERS).unwrap().give_up().unwrap();
    assert!(rig.spills().is_empty());
}

#[test]
fn a_cache_with_a_spill_sends_no_second_copy() {
    let (rig, _) = counting(&[SMALL]);
    let file = rig.open("file");
    RUNS.write_at_once(&*file, 1).unwrap();
    assert!(file.cache().unwrap().partner_copy().is_err_and(|error| error.cause().contains("spilled")));
    file.close().unwrap();
}

#[test]
fn an_extent_has_the_words_and_the_body_of_the_manual() {
    let mut packer = Packer::new(1, 5, 2, u64::MAX);
    [(3, "ab"), (7, "cd"), (300, "e")].into_iter().for_each(|(offset, data)| packer.add(offset, data.as_bytes()));
    packer.end_extent();
    assert_eq!(packer.bodies, [b"abcde".as_slice(), &[2, 3, 2, 4, 2, 0xA3, 0x02, 1, 0, 1]].concat());
    let (block, checksum) = (packer.extents[0].encode(), u64::from(crc32fast::hash(&packer.bodies)));
    let words: Vec<_> = block.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    assert_eq!(words[..7], [1, 2, 3, 301, 5, 2 << 32 | 5, checksum << 32 | 15]);
    assert_eq!(Extent::decode(&block).as_ref(), packer.extents.first());
}

/// The checksum is mended, so that the checks behind it are reached.
#[test]
fn the_reader_of_a_body_survives_fuzzing() {
    let (mut random, mut packer, mut accepted) = (Rng::with_seed(1), Packer::new(0, 0, 0, u64::MAX), 0);
    [0, 4, 8, 1 << 40, (1 << 62) + 1].into_iter().for_each(|offset| packer.add(offset, b"ab"));
    packer.end_extent();
    for _ in 0..20_000 {
        let mut body = packer.bodies.clone();
        let at = random.usize(..body.len());
        body.splice(at..=at, (0..random.usize(..12)).map(|_| [0, 1, 0xFF, random.u8(..)][random.usize(..4)]));
        let extent = Extent { checksum: crc32fast::hash(&body), ..packer.extents[0].clone() };
        crate::fuzzing::read(&[&extent.encode(), &body[..]].concat());
        let Some(patterns) = extent.patterns_in(&body) else { continue };
        accepted += 1;
        assert!(patterns.is_sorted_by(|one, next| one.bounds().end <= next.offset));
        assert_eq!(patterns.iter().map(|pattern| pattern.len()).sum::<u64>(), 10);
    }
    assert!(accepted > 100);
}

#[test]
fn a_header_and_regions_that_lie_far_apart_do_not_pile_up_extents() {
    let mut extents = Extents::default();
    for batch in 0..100 {
        let regions =
            [1 << 20, 1 << 30, 1 << 40].map(|start| (0..40).map(move |run| start + (batch * 40 + run) * 20_000));
        let runs = [0].into_iter().chain(regions.into_iter().flatten()).map(|start| start..start + 10_000);
        let number = extents.newest().map_or(0, |newest| newest.number + 1);
        let mut packer = Packer::new(number, 0, batch, least_gap(runs.clone()));
        runs.for_each(|run| packer.add(run.start, &[1; 10_000]));
        packer.end_extent();
        packer.extents.into_iter().for_each(|extent| extents.push(extent));
    }
    assert!(extents.pile(1 << 20..u64::MAX) < 300_000 && extents.pile(0..1) < 2 << 20);
    assert!(least_gap((0..1000).map(|run| run << 20..(run << 20) + 8)) >= 1 << 20, "a common hole is no gap");
}

#[test]
fn a_parked_spill_is_flushed_for_a_waiter_though_another_open_has_written_since() {
    let rig = Rig::new(&[SMALL]).spilling();
    let (parked, other) = (rig.with(&[("adio_cache_flush", "manual")]).open("file"), rig.open("file"));
    RUNS.write_at_once(&*parked, 1).unwrap();
    other.write_at(1 << 20, &pattern(2, 32 * KIB)).unwrap();
    // Whatever the background flush has been asked for, it will not empty the spill.
    std::thread::sleep(Duration::from_millis(300));
    parked.close().unwrap();
    let marks = MarkSite::at(&rig.path("file")).unwrap();
    while marks.list().unwrap().holders().iter().any(|holder| holder.stage == Stage::Open) {
        std::thread::yield_now();
    }
    let holders = marks.list().unwrap().holders();
    assert!(waiting::abandoned(&marks, holders, Until::Flushed).is_empty());
    assert!(rig.stored("file").starts_with(&model_of(RUNS)));
    other.close().unwrap();
}

#[test]
fn even_a_single_short_run_follows_the_others_to_the_spill() {
    let (rig, writes) = counting(&[SMALL]);
    let (file, other) = (rig.open("file"), rig.over(Arc::new(|_, _| Ok(()))).open("other"));
    RUNS.write_at_once(&*file, 1).unwrap();
    for run in 1..4 {
        let spilled = rig.spills()[0].metadata().unwrap().len();
        file.write_at(run << 20, b"short").unwrap();
        // The other file makes the cache full.
        while writes() == 0 && rig.spills()[0].metadata().unwrap().len() == spilled {
            other.write_at(0, &pattern(0, 100 * KIB)).unwrap();
        }
    }
    assert_eq!(writes(), 0);
    close(&[file, other]).unwrap();
}
