//! Every kind of call puts the right bytes in the right place.

use std::io::SeekFrom;
use std::sync::Arc;

use adio::Position::{Next, Shared};
use adio::mpi::Threading;
use adio::mpi::traits::CommunicatorCollectives;
use adio::{File, Part, subarray};

use super::{job, stored, with_world};

#[test]
fn blocks_within_ghost_cells_go_through_all_four_kinds_of_call() {
    const ROWS: usize = 50;
    const GHOST: i32 = -1;
    job(3).nodes(2).run_body(with_world(|world, rank| {
        let columns = subarray::<i32, 2>([ROWS, 6], [ROWS, 2], [0, 2 * rank]).unwrap();
        let interior = subarray::<i32, 2>([ROWS, 4], [ROWS, 2], [0, 1]).unwrap();
        let grid = |step: usize| -> Vec<i32> {
            let firsts = (0..ROWS).map(|row| ((step * ROWS + row) * 6 + 2 * rank) as i32);
            firsts.flat_map(|first| [GHOST, first, first + 1, GHOST]).collect()
        };
        let part = |buffer: Vec<i32>| Part::new(buffer, interior.clone());

        let mut file = File::create(world, "grid").unwrap();
        let mut view = file.view_through::<i32>(0, &columns).unwrap();
        let written = [
            view.write(Next, &part(grid(0))),
            view.write_all(Next, &part(grid(1))),
            view.iwrite(Next, part(grid(2))).unwrap().wait(),
            view.iwrite_all(Next, part(grid(3))).unwrap().wait(),
        ];
        assert_eq!(written.map(Result::unwrap), [2 * ROWS; 4]);
        view.sync().unwrap();
        assert_eq!(view.seek(SeekFrom::Current(0)).unwrap(), 8 * ROWS as u64);

        let at = |step: usize| (step * 2 * ROWS) as u64;
        let [mut first, mut second, third, fourth] = [(); 4].map(|()| part(vec![GHOST; 4 * ROWS]));
        view.read(at(0), &mut first).unwrap();
        view.read_all(at(1), &mut second).unwrap();
        let (third, fourth) = (view.iread(at(2), third).unwrap(), view.iread_all(at(3), fourth).unwrap());
        let back = [first, second, third.into_buffer(), fourth.into_buffer()];
        assert_eq!(back.map(Part::into_inner), [0, 1, 2, 3].map(grid));
        file.close().unwrap();
        assert_eq!(stored("grid"), Vec::from_iter(0..4 * 6 * ROWS as i32));
    }));
}

#[test]
fn the_shared_pointer_orders_a_collective_call_and_separates_independent_ones() {
    job(3).run_body(with_world(|world, rank| {
        let mut file = File::create(world, "log").unwrap();
        let mut view = file.view::<i32>(0).unwrap();
        view.write_all(Shared, &vec![rank as i32; rank]).unwrap();
        view.iwrite(Shared, Arc::<[i32]>::from([10 + rank as i32])).unwrap().wait().unwrap();
        view.sync().unwrap();
        let mut log = stored("log");
        log[3..].sort_unstable();
        assert_eq!(log, [1, 2, 2, 10, 11, 12]);

        view.seek_shared(SeekFrom::Start(0)).unwrap();
        let mut one = [0];
        view.read_all(Shared, &mut one).unwrap();
        assert_eq!(one, [log[rank]]);
        file.close().unwrap();
    }));
}

#[test]
fn a_rank_may_have_an_empty_block_and_create_empties_the_file() {
    job(2).run_body(with_world(|world, rank| {
        std::fs::write("short", [0xff; 100]).unwrap();
        world.barrier();
        let mut file = File::create(world, "short").unwrap();
        let block = subarray::<i32, 1>([3], [3 * rank], [0]).unwrap();
        let written = file.view_through::<i32>(0, &block).unwrap().write_all(0, &[4, 5, 6][..3 * rank]);
        assert_eq!(written.unwrap(), 3 * rank);
        file.close().unwrap();
        assert_eq!(stored("short"), [4, 5, 6]);
    }));
}

#[test]
fn external32_is_big_endian_also_for_a_request_that_is_never_waited_for() {
    job(1).run_body(with_world(|world, _| {
        let mut file = File::options().read(true).write(true).create(true).external32(true).open(world, "x").unwrap();
        let view = file.view::<u16>(0).unwrap();
        assert_eq!(view.write(0, &[0x0102, 0x0304]).unwrap(), 2);
        assert_eq!(std::fs::read("x").unwrap(), [1, 2, 3, 4]);
        assert_eq!(view.iread(1, [0; 2]).unwrap().into_buffer(), [0x0304, 0]);
        file.close().unwrap();
    }));
}

#[test]
fn flush_range_moves_cached_writes_to_the_global_file() {
    job(2).run_body(with_world(|world, rank| {
        let cached = File::options().hint("adio_cache", "enable").hint("adio_cache_flush", "onclose");
        let mut file = cached.write(true).create(true).open(world, "cached").unwrap();
        file.view::<i32>(0).unwrap().write_all(2 * rank as u64, &[1 + rank as i32; 2]).unwrap();
        assert!(file.flush_range(4..4).unwrap().test().unwrap());
        assert!(stored("cached").iter().all(|&element| element == 0), "the data has to be in the cache only");
        world.barrier();

        let flush = file.flush_range(..).unwrap();
        while !flush.test().unwrap() {}
        world.barrier();
        assert_eq!(stored("cached"), [1, 1, 2, 2]);
        file.close().unwrap();
    }));
}

#[test]
fn threads_share_a_view_under_multiple() {
    job(1).run_body(|| {
        let (universe, level) = adio::mpi::initialize_with_threading(Threading::Multiple).unwrap();
        assert_eq!(level, Threading::Multiple);
        let mut file = File::create(&universe.world(), "threads").unwrap();
        let view = &file.view::<i32>(0).unwrap();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || {
                    for at in (thread..400).step_by(4) {
                        view.iwrite(at as u64, [at + 1]).unwrap().wait().unwrap();
                    }
                });
            }
        });
        std::thread::spawn(|| file.close()).join().unwrap().unwrap();
        assert_eq!(stored("threads"), Vec::from_iter(1..=400));
    });
}
