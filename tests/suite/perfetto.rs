//! The timeline, as Perfetto's own trace processor reads it. `make test-perfetto` installs that.

use std::fs;
use std::path::Path;
use std::process::Command;

use adio_tests::{Job, Outcome, SlowFs, repository};

use crate::cases::two_phase;
use crate::statistics::{BYTES, take};

/// What Perfetto had to drop, and slices that cross the end of the one they begin in, or lie on an unnamed thread.
/// Later versions round a start that is no whole microsecond, and drop what then crosses.
const FAULTS: &str = "
    select 'fault: ' || name from stats where value > 0 and severity != 'info'
    union all
    select 'fault: ' || child.name || ' crosses ' || parent.name
    from slice child join slice parent on child.parent_id = parent.id where child.ts + child.dur > parent.ts + parent.dur
    union all
    select 'fault: ' || name || ' starts within a microsecond' from slice where ts % 1000 != 0
    union all
    select 'fault: ' || name || ' lies nowhere' from placed where rank is null or role is null";

const PLACED: &str = "
    with placed as (
        select slice.*, process.name as rank, thread.name as role,
            extract_arg(slice.arg_set_id, 'args.file') as file, extract_arg(slice.arg_set_id, 'args.bytes') as bytes
        from slice
        left join thread_track on slice.track_id = thread_track.id left join thread using (utid)
        left join process using (upid))";

/// The texts that the queries select from the view `placed`, sorted.
fn select(trace: &Path, queries: &[&str]) -> Vec<String> {
    let mut node = Command::new("timeout");
    node.args(["120", "node"]).arg(repository().join("tests/programs/statistics/query.js"));
    node.arg(repository().join("target/tools/perfetto")).arg(trace);
    let outcome = Outcome::of(node.arg(format!("{PLACED} {} order by 1", queries.join(" union all ")))).success();
    outcome.stdout.lines().map(String::from).collect()
}

#[test]
#[ignore = "needs Perfetto's trace processor: make test-perfetto"]
fn every_call_is_on_its_ranks_thread_with_its_name_file_and_bytes() {
    let store = SlowFs::mount(4, 0);
    let job = two_phase(Job::new(2)).env("ADIO_TRACE", "trace");
    let job = job.hint("[*.chk]", "").hint("adio_cache", "enable").hint("adio_cache_close", "deferred");
    let checkpoint = format!("{}/a\"\\é.chk", store.path().display());
    let steps =
        format!("open={checkpoint} write_all=64 open=aio:log iwrite_at sync close open_own read_at close close");
    take(&job, &steps).success();

    let trace = job.folder().join("trace");
    let calls = "
        select printf('%s, %s: %s %s %d', rank, role, name, file, bytes) from placed
        where category = 'call' and (bytes > 0 or name in ('MPI_File_sync', 'MPI_File_close'))";
    let computes = "select distinct printf('%s, %s: %s', rank, role, name) from placed where name = 'compute'";
    let mut expected = Vec::new();
    for rank in 0..2 {
        let own = format!("own.{rank}");
        let closed = [&checkpoint, "aio:log", &own].map(|file| format!("MPI_File_close {file} 0"));
        let moved = [("write_all", &*checkpoint), ("iwrite_at", "aio:log"), ("read_at", &own)]
            .map(|(call, file)| format!("MPI_File_{call} {file} {BYTES}"));
        let slices = closed.into_iter().chain(moved).chain(["MPI_File_sync aio:log 0".into(), "compute".into()]);
        expected.extend(slices.map(|slice| format!("rank {rank}, program: {slice}")));
    }
    expected.sort();
    assert_eq!(select(&trace, &[FAULTS, calls, computes]), expected);

    // This version of Perfetto forgets the arguments of each thread's last slices while the array is open.
    fs::write(&trace, format!("{}]", fs::read_to_string(&trace).unwrap().trim_end_matches(",\n"))).unwrap();
    let flushes = "select printf('%s %d', file, sum(bytes)) from placed where name = 'flush' group by file";
    assert_eq!(select(&trace, &[FAULTS, flushes]), [format!("{checkpoint} {}", 2 * BYTES)]);
}
