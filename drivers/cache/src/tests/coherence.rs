//! The ranks of a node see what they would see without the cache.

use adio_core::Direction;
use fastrand::Rng;

use super::*;

#[test]
fn random_operations_agree_with_a_byte_array() {
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let rig = Rig::new(&[
            ("adio_cache_size", ["4K", "40K", "1G"][seed as usize % 3]),
            ("adio_cache_flush", ["immediate", "onclose"][seed as usize / 3 % 2]),
            ("adio_cache_close", ["wait", "deferred"][seed as usize / 6 % 2]),
            ("adio_cache_keep", ["false", "true"][seed as usize / 12 % 2]),
        ]);
        let (mut ranks, mut model) = (rig.try_open("file", 5).unwrap(), Vec::new());
        for step in 0..400 {
            let rank = &ranks[random.usize(..ranks.len())];
            let (offset, scale) = (random.usize(..60 * KIB), random.u32(..15));
            let len = random.usize(1..=1 << scale);
            match random.u32(..100) {
                kind @ 0..15 => {
                    let (run, count) = (random.usize(1..=len.min(300)), random.usize(1..30));
                    let runs = Strided { offset, run, stride: run + random.usize(..3) * random.usize(..500), count };
                    [Strided::write_at_once, Strided::write_one_by_one][kind as usize % 2](runs, &**rank, step)
                        .unwrap();
                    runs.apply(&mut model, step);
                }
                15..50 => {
                    rank.write_at(offset as u64, &pattern(step, len)).unwrap();
                    apply(&mut model, offset, &pattern(step, len));
                }
                50..55 => _ = rank.read_cache().unwrap().prefetch(offset as u64 / 2..u64::MAX),
                55..85 => {
                    let expected = &model[offset.min(model.len())..(offset + len).min(model.len())];
                    assert!(read(rank, offset as u64, len) == expected, "seed {seed}, step {step}");
                }
                85..93 => assert_eq!(rank.size().unwrap(), model.len() as u64, "seed {seed}, step {step}"),
                93..95 => {
                    rank.resize(offset as u64).unwrap();
                    model.resize(offset, 0);
                }
                95 => {
                    rank.allocate(offset as u64).unwrap();
                    model.resize(model.len().max(offset), 0);
                }
                96..99 => {
                    rank.cache().unwrap().submit_range(0..u64::MAX).wait().unwrap();
                    assert!(rig.stored("file") == model, "seed {seed}, step {step}");
                }
                _ => {
                    close(&ranks).unwrap();
                    ranks = rig.try_open("file", 5).unwrap();
                }
            }
        }
        close(&ranks).unwrap();
        rig.open_to_read("file");
        assert!(rig.stored("file") == model, "seed {seed}");
        await_sealing();
        rig.caches().discard(false).unwrap();
    }
}

#[test]
fn ranks_that_write_at_once_read_their_own_bytes_back() {
    const PART: usize = 9000;
    let rig = Rig::new(&[("adio_cache_size", "64K")]);
    let ranks = rig.try_open("file", 6).unwrap();
    std::thread::scope(|scope| {
        for (number, rank) in ranks.iter().enumerate() {
            scope.spawn(move || {
                for round in 0..300 {
                    let data = pattern(number + round, PART);
                    rank.write_at((number * PART) as u64, &data).unwrap();
                    assert!(read(rank, (number * PART) as u64, PART) == data, "rank {number}, round {round}");
                }
            });
        }
    });
    close(&ranks).unwrap();
    assert!(rig.stored("file") == (0..6).flat_map(|number| pattern(number + 299, PART)).collect::<Vec<_>>());
    rig.assert_tidy();
}

#[test]
fn cached_bytes_are_read_without_the_store() {
    let rig = Rig::new(&[ON_CLOSE]).over(Arc::new(|call, _| {
        assert_ne!(call, Call::Read);
        Ok(())
    }));
    let ranks = rig.try_open("file", 2).unwrap();
    ranks[0].write_at(10, b"abcdef").unwrap();
    ranks[1].write_at(12, b"XY").unwrap();
    assert_eq!((read(&ranks[1], 10, 6), ranks[0].size().unwrap()), (b"abXYef".to_vec(), 16));
    assert_eq!(rig.stored("file"), b"");
    close(&ranks).unwrap();
}

#[test]
fn a_range_rewritten_during_its_flush_stays_dirty() {
    let gate = Gate::holding(&[Call::Write]);
    let rig = Rig::new(&[]).over(gate.clone());
    let file = rig.open("file");
    file.write_at(0, b"old old").unwrap();
    gate.wait_until_held(1);
    file.write_at(0, b"new").unwrap();
    gate.release_one();
    gate.wait_until_held(1);
    assert_eq!((rig.stored("file"), read(&file, 0, 9)), (b"old old".to_vec(), b"new old".to_vec()));
    gate.open();
    file.close().unwrap();
    assert_eq!(rig.stored("file"), b"new old");
}

#[test]
fn a_write_under_a_lock_does_not_wait_for_a_flusher_that_needs_the_lock() {
    let rig = Rig::new(&[("adio_cache_size", "4K"), ("romio_ds_write", "enable")]);
    let file = adio_drivers::Stack.open(&rig.path("file"), &OpenOptions::new(Create::IfMissing, &rig.hints)).unwrap();
    assert!(file.cache().unwrap().global().facts().writes_lock);
    file.write_at(0, b"older").unwrap();
    file.with_lock(0..1 << 20, Direction::Write, &mut || file.write_at(0, &pattern(1, 64 * KIB))).unwrap();
    file.close().unwrap();
    assert!(rig.stored("file") == pattern(1, 64 * KIB));
}

#[test]
fn only_regular_files_are_cached() {
    let rig = Rig::new(&[]);
    assert!(rig.open("/dev/null").cache().is_none());
    rig.assert_tidy();
}
