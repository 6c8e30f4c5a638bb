//! A file's statistics, asked for by the program.

use std::time::Duration;

use adio::ErrorKind::Unsupported;
use adio::{File, subarray};

use super::{assert_fails, job, with_world};

#[test]
fn every_rank_gets_the_figures_of_all() {
    const LATE: Duration = Duration::from_millis(200);
    let outcome = job(3).nodes(2).run_body(with_world(|world, rank| {
        let options = File::options().read(true).write(true).create(true).hint("adio_cache", "enable");
        let mut file = options.clone().open(world, "uncounted").unwrap();
        assert_fails(file.statistics(), Unsupported, "uncounted: the file keeps no statistics");
        file.close().unwrap();

        let mut file = options.statistics(true).open(world, "counted").unwrap();
        let mut column = file.view_through::<i32>(0, &subarray::<i32, 1>([3], [1], [rank]).unwrap()).unwrap();
        column.write_all(0, &[7; 100]).unwrap();
        std::thread::sleep(LATE);
        column.sync().unwrap();
        if rank == 2 {
            column.read(0, &mut [0; 10]).unwrap();
        }
        let figures = file.statistics().unwrap();
        let [written, read] = [figures.written, figures.read].map(|it| (it.calls, it.bytes, it.runs));
        assert_eq!([written, read], [(3, 1200, 300), (1, 40, 10)]);
        assert_eq!((figures.cached_bytes, figures.flushed_bytes), (1200, 1200));
        assert_eq!((figures.syncs, figures.store_writes, figures.store_reads), (3, 1, 1));
        let parts = figures.blocked_in_exchange + figures.blocked_in_io + figures.blocked_in_flush;
        assert!(Duration::ZERO < parts && parts < figures.blocked, "{figures:?}");
        assert!(figures.blocked <= figures.slowest.1 && figures.blocked + LATE <= figures.open, "{figures:?}");
        file.close().unwrap();
    }));
    assert!(!outcome.stderr.contains("adio:"), "nobody asked for a report: {outcome}");
}
