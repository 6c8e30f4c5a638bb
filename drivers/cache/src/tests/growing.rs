//! Small writes in step, once their record is mapped.

use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::{SigSet, Signal, raise};

use super::crashes::{be_victim, survives};
use super::*;

/// The record after those of 1, 1 and 4 writes has room enough to be mapped.
const UNMAPPED: usize = 6;

fn in_step(count: usize) -> Strided {
    Strided { offset: 3, run: 10, stride: 25, count }
}

fn model_of(runs: Strided) -> Vec<u8> {
    let mut model = Vec::new();
    runs.apply(&mut model, 1);
    model
}

/// The flags of this process's mappings of the caches' files.
fn mappings(rig: &Rig) -> Vec<String> {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let flags = |rest: &str| rest.lines().find(|line| line.starts_with("VmFlags")).unwrap().to_owned();
    maps.split(rig.private().to_str().unwrap()).skip(1).map(flags).collect()
}

/// A process maps only so many records, so these tests have one to themselves.
fn in_own_process(test: impl FnOnce(Rig)) {
    be_victim(|rig| test(rig.with(&[ON_CLOSE])));
    assert!(survives(&Rig::new(&[]), u64::MAX));
}

#[test]
fn no_child_gets_the_mappings_and_they_end_with_the_close() {
    in_own_process(|rig| {
        let file = rig.open("file");
        in_step(UNMAPPED + 9).write_one_by_one(&*file, 1).unwrap();
        assert_eq!(mappings(&rig).iter().map(|flags| flags.contains(" dc")).collect::<Vec<_>>(), [true; 2]);
        file.close().unwrap();
        assert!(mappings(&rig).is_empty() && rig.stored("file") == model_of(in_step(UNMAPPED + 9)));
    });
}

#[test]
fn a_thread_that_blocks_the_signal_of_a_fault_uses_no_mapping_and_keeps_its_mask() {
    in_own_process(|rig| {
        let (file, writes) = (rig.open("file"), in_step(2000).runs(1));
        let write = |writes: &[(usize, Vec<u8>)]| {
            writes.iter().for_each(|(offset, data)| file.write_at(*offset as u64, data).unwrap());
        };
        write(&writes[..UNMAPPED + 9]);
        let blocked = || {
            SigSet::all().thread_block().unwrap();
            write(&writes[UNMAPPED + 9..]);
            assert!(mappings(&rig).is_empty() && SigSet::thread_get_mask().unwrap().contains(Signal::SIGBUS));
        };
        std::thread::scope(|scope| scope.spawn(blocked).join().unwrap());
        file.close().unwrap();
        assert!(rig.stored("file") == model_of(in_step(2000)));
    });
}

#[test]
fn a_fault_in_the_mapping_kills_nobody_and_loses_no_write() {
    in_own_process(|rig| {
        let (file, writes) = (rig.open("file"), Strided { offset: 0, run: 4096, stride: 5000, count: UNMAPPED + 9 });
        for (number, (offset, data)) in writes.runs(1).into_iter().enumerate() {
            if number == UNMAPPED + 3 {
                assert_eq!(mappings(&rig).len(), 2);
                let log = fs::File::options().write(true).open(rig.caches().list().unwrap()[0].folder.join("data.0"));
                log.unwrap().set_len(4096 * number as u64).unwrap();
            }
            file.write_at(offset as u64, &data).unwrap();
        }
        file.close().unwrap();
        assert!(rig.stored("file") == model_of(writes));
    });
}

/// On the disk of the build, where a page that has been written back takes a new fault.
#[test]
fn a_record_goes_on_growing_after_its_pages_have_been_written_back() {
    in_own_process(|rig| {
        let disk = TempDir::new_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let file = rig.with(&[("adio_cache_path", disk.path().to_str().unwrap())]).open("file");
        let cache = || fs::read_dir(disk.path().join(folder::private_name())).unwrap().next().unwrap().unwrap().path();
        for (number, (offset, data)) in in_step(2000).runs(1).into_iter().enumerate() {
            file.write_at(offset as u64, &data).unwrap();
            for name in ["data.0", "journal"].into_iter().filter(|_| number % 200 == 100) {
                fs::File::open(cache().join(name)).unwrap().sync_data().unwrap();
            }
        }
        file.close().unwrap();
        assert!(rig.stored("file") == model_of(in_step(2000)));
    });
}

#[test]
fn each_step_of_a_mapped_write_may_fail() {
    in_own_process(|rig| {
        for nth in 1..16 {
            let calls_left = Arc::new(AtomicU64::new(u64::MAX));
            let countdown = calls_left.clone();
            let fail = move |_| (countdown.fetch_sub(1, SeqCst) != 1).then_some(()).ok_or(io::Error::other("planted"));
            let file = Rig { faults: FaultHook(Some(Arc::new(fail))), ..rig.clone() }.open(&nth.to_string());
            for (number, (offset, data)) in in_step(UNMAPPED + 9).runs(1).into_iter().enumerate() {
                (number == UNMAPPED).then(|| calls_left.store(nth, SeqCst));
                file.write_at(offset as u64, &data).unwrap();
            }
            file.close().unwrap();
            assert!(rig.stored(&nth.to_string()) == model_of(in_step(UNMAPPED + 9)), "call {nth}");
        }
    });
}

/// Writes in step until it is killed, and notes how many writes have returned.
fn write_until_killed(rig: &Rig, after_first: impl FnOnce()) {
    let (file, tally) = (rig.with(&[ON_CLOSE]).open("file"), fs::File::create(rig.path("steps")).unwrap());
    let mut after_first = Some(after_first);
    for (number, (offset, data)) in (1_usize..).zip(in_step(50_000).runs(1)) {
        file.write_at(offset as u64, &data).unwrap();
        tally.write_all_at(&number.to_le_bytes(), 0).unwrap();
        after_first.take().into_iter().for_each(|then| then());
    }
    std::thread::sleep(Duration::from_secs(60));
}

/// Returns the number of writes that had returned.
#[track_caller]
fn assert_recovered(rig: &Rig) -> usize {
    let count = usize::from_le_bytes(rig.stored("steps").try_into().unwrap());
    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
    assert!([count, count + 1].map(|count| model_of(in_step(count))).contains(&rig.stored("file")), "{count} writes");
    count
}

#[test]
fn a_writer_is_killed_at_each_step_around_the_mapping() {
    be_victim(|rig| write_until_killed(&rig, || {}));
    let rounds = (1..).filter_map(|nth| {
        let rig = Rig::new(&[]);
        assert!(!survives(&rig, nth));
        fs::read(rig.path("steps")).is_ok_and(|tally| !tally.is_empty()).then(|| assert_recovered(&rig))
    });
    let counts: Vec<_> = rounds.take_while(|&count| count < UNMAPPED + 20).collect();
    assert!(counts[0] < UNMAPPED, "{counts:?}");
}

#[test]
fn a_writer_is_killed_between_any_two_instructions() {
    be_victim(|rig| {
        let delay = Duration::from_micros(String::from_utf8(rig.stored("delay")).unwrap().parse().unwrap());
        let kill = move || {
            std::thread::sleep(delay);
            raise(Signal::SIGKILL).unwrap();
        };
        write_until_killed(&rig, || drop(std::thread::spawn(kill)));
    });
    let mut random = Rng::with_seed(1);
    for _ in 0..25 {
        let rig = Rig::new(&[]);
        fs::write(rig.path("delay"), random.u32(..20_000).to_string()).unwrap();
        assert!(!survives(&rig, u64::MAX));
        assert_recovered(&rig);
    }
}

#[test]
fn ranks_whose_long_streaks_cross_each_other_and_flushes_keep_the_order_of_their_writes() {
    for seed in 0..8 {
        let (mut random, rig, mut model) = (Rng::with_seed(seed), Rig::new(&[ON_CLOSE]), Vec::new());
        let (ranks, mut streaks) = (rig.try_open("file", 3).unwrap(), [(0, 4, 12), (4, 4, 12), (8, 4, 12)]);
        for step in 0..8000 {
            let number = random.usize(..3);
            if random.u32(..500) == 0 {
                let (near, run) = (streaks[random.usize(..3)].0, random.usize(1..6));
                streaks[number] = (near + random.usize(..99), run, [run, 12, 13][random.usize(..3)]);
            }
            let (offset, run, stride) = &mut streaks[number];
            ranks[number].write_at(*offset as u64, &pattern(step, *run)).unwrap();
            apply(&mut model, *offset, &pattern(step, *run));
            *offset += *stride;
            if random.u32(..2000) == 0 {
                drop(ranks[number].cache().unwrap().submit_range(0..u64::MAX));
            }
        }
        close(&ranks).unwrap();
        assert!(rig.stored("file") == model, "seed {seed}");
    }
}
