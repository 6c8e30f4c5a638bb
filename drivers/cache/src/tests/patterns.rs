//! Many runs in one record: strided writes, and small writes in step.

use adio_core::driver::Facts;
use adio_core::forward;
use fastrand::Rng;

use super::*;
use crate::journal::format::Journal;

fn records(rig: &Rig) -> usize {
    let journal = fs::read(rig.caches().list().unwrap()[0].folder.join("journal")).unwrap();
    Journal::decode(&journal).unwrap().records.len()
}

#[test]
fn more_runs_than_the_ring_holds_take_few_records_and_merge_with_the_other_ranks() {
    for write in [Strided::write_at_once, Strided::write_one_by_one] {
        let (store, mut model) = (Arc::new(Calls::default()), Vec::new());
        let rig = Rig::new(&[ON_CLOSE, ("adio_cache_size", "4M")]).over(store.clone());
        let ranks = rig.try_open("file", 2).unwrap();
        for (number, rank) in ranks.iter().enumerate() {
            let runs = Strided { offset: 8 * number, run: 8, stride: 16, count: 40_000 };
            write(runs, &**rank, number).unwrap();
            runs.apply(&mut model, number);
        }
        assert!(records(&rig) < 30 && store.count(Call::Write) == 0, "{} records", records(&rig));
        assert!(read(&ranks[0], 3, 999 * KIB) == model[3..]);
        close(&ranks).unwrap();
        assert!(rig.stored("file") == model && store.count(Call::Write) <= 2);
        rig.assert_tidy();
    }
}

#[test]
fn ranks_whose_streaks_cross_each_other_keep_the_order_of_their_writes() {
    for seed in 0..40 {
        let (mut random, rig, mut model) = (Rng::with_seed(seed), Rig::new(&[ON_CLOSE]), Vec::new());
        let ranks = rig.over(Outage::of(libc::ENOSPC)).try_open("file", 3).unwrap();
        let mut streaks = [(0, 1, 1); 3];
        for step in 0..600 {
            let (number, is_new) = (random.usize(..3), step < 3 || random.u32(..40) == 0);
            let (offset, run, stride) = &mut streaks[number];
            if is_new {
                (*offset, *run) = (random.usize(..300), random.usize(1..9));
                *stride = *run + random.usize(..3) * random.usize(..9);
            }
            ranks[number].write_at(*offset as u64, &pattern(step, *run)).unwrap();
            apply(&mut model, *offset, &pattern(step, *run));
            *offset += *stride;
        }
        assert!(records(&rig) < 500, "no record has grown");
        assert!(read(&ranks[0], 0, 99 * KIB) == model, "seed {seed}");
        close(&ranks).unwrap_err();
        assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
        assert!(rig.stored("file") == model, "seed {seed}");
    }
}

#[test]
fn irregular_runs_enter_together_whatever_their_order() {
    let (mut random, rig, mut model) = (Rng::with_seed(1), Rig::new(&[("adio_cache_size", "64K")]), Vec::new());
    let runs: Vec<_> = (0..3000).map(|_| (random.usize(..50 * KIB), random.usize(1..40))).collect();
    let layout = Layout::of_runs(runs.iter().map(|&(offset, len)| (offset as i128, len as u128))).unwrap();
    let (data, file) = (pattern(1, layout.size() as usize), rig.open("file"));
    assert!(file.cache().unwrap().write_packed(&Footprint::new(&layout).unwrap(), &data).unwrap());
    let mut rest = &data[..];
    runs.iter().for_each(|&(offset, len)| apply(&mut model, offset, rest.split_off(..len).unwrap()));
    file.close().unwrap();
    assert!(rig.stored("file") == model);
}

/// A store on which every write takes a lock.
struct Locked {
    facts: Facts,
    inner: Arc<dyn Handle>,
}

impl Handle for Locked {
    forward!(inner: read_at, write_at, sync, size, resize, with_lock);

    fn facts(&self) -> &Facts {
        &self.facts
    }
}

fn open_locked(rig: &Rig, store: Arc<dyn Interceptor>) -> Arc<dyn Handle> {
    let inner = rig.with(&[UNCACHED]).over(store).open("file");
    let (facts, capabilities) = (Facts { writes_lock: true, ..inner.facts().clone() }, inner.capabilities());
    let options = OpenOptions::new(Create::Never, &rig.hints);
    rig.driver().layer(Arc::new(Locked { facts, inner }), &rig.path("file"), &options, capabilities).unwrap()
}

#[test]
fn a_flush_rewrites_the_holes_where_it_may() {
    for (sieving, writes) in [("automatic", 1..2), ("disable", 500..503)] {
        let (store, mut model) = (Arc::new(Calls::default()), pattern(7, 20 * KIB));
        let rig = Rig::new(&[ON_CLOSE, ("romio_ds_write", sieving)]);
        fs::write(rig.path("file"), &model).unwrap();
        let (file, runs) = (open_locked(&rig, store.clone()), Strided { offset: 5, run: 10, stride: 50, count: 500 });
        runs.write_at_once(&*file, 1).and_then(|()| file.close()).unwrap();
        runs.apply(&mut model, 1);
        assert!(rig.stored("file") == model);
        assert!(writes.contains(&store.count(Call::Write)));
    }
}

#[test]
fn a_flush_of_short_runs_gives_way_to_a_joint_one_even_if_it_rewrites_their_holes() {
    for (sieving, threads) in [("automatic", "1"), ("disable", "1"), ("disable", "4")] {
        let gate = Gate::holding(&[Call::Write]);
        let rig = Rig::new(&[ON_CLOSE, ("romio_ds_write", sieving), ("adio_cache_threads", threads)]);
        let (file, runs) =
            (open_locked(&rig, gate.clone()), Strided { offset: 0, run: 512, stride: 4096, count: 16 * 1024 });
        runs.write_at_once(&*file, 1).unwrap();
        let background = file.cache().unwrap().submit_range(0..u64::MAX);
        gate.wait_until_held(1);
        assert_eq!(gate.held()[0].clone().count() > 512, sieving == "automatic");
        let mut packed = Vec::new();
        std::thread::scope(|scope| {
            let mut flush = |pending| {
                packed = take_pending(pending, u64::MAX).1;
                true
            };
            let file = &file;
            let joint = scope.spawn(move || file.cache().unwrap().flush_through(&mut flush));
            while !joint.is_finished() {
                std::thread::sleep(std::time::Duration::from_millis(100));
                if !gate.held().is_empty() {
                    gate.release_one();
                }
            }
        });
        assert!(packed == pattern(1, 8 * KIB * KIB), "{sieving}");
        background.wait().and_then(|_| file.close()).unwrap();
    }
}

#[test]
fn older_bytes_do_not_stand_in_for_a_damaged_strided_write() {
    let rig = Rig::new(&[ON_CLOSE]);
    let file = rig.over(Outage::of(libc::ENOSPC)).open("file");
    file.write_at(0, b"oooooooo").unwrap();
    Strided { offset: 1, run: 1, stride: 3, count: 3 }.write_at_once(&*file, 1).unwrap();
    file.close().unwrap_err();
    flip_byte(&rig.caches().list().unwrap()[0].folder.join("data.0"), 9);
    assert_eq!(statuses(&rig.recover(false)), [Status::Damaged]);
    assert_eq!(rig.stored("file"), b"o\0oo\0oo");
}
