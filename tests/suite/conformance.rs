//! MPI-IO's corner cases, a test for each topic.

use std::fs;

use adio_tests::{Job, SlowFs};

use crate::cases::{cached, lazily_cached, pass, pass_in, pass_one, two_phase};

/// Every route that data can take.
fn jobs() -> [Job; 7] {
    [
        Job::new(2),
        Job::new(3),
        Job::new(3).nodes(2),
        two_phase(Job::new(3)),
        two_phase(Job::new(2).nodes(2)),
        cached(Job::new(2)),
        cached(Job::new(3).nodes(2)),
    ]
}

macro_rules! topics {
    ($($topic:ident)*) => {$(
        #[test]
        fn $topic() {
            for job in jobs() {
                pass(&job, stringify!($topic));
            }
        }
    )*};
}

topics! {
    arguments consistency end_of_file errors failing_writes handlers modes names representations requests
    shared_pointer split threads views
}

#[test]
fn second_opens() {
    for job in
        [Job::new(2), lazily_cached(Job::new(3)), lazily_cached(Job::new(3).nodes(2)), cached(Job::new(2).nodes(2))]
    {
        pass(&job, "second_opens");
    }
    let deferring = lazily_cached(Job::new(2)).hint("adio_cache_close", "deferred");
    pass_one(&deferring, "second_opens", "second_open_outlives_the_cache");
}

#[test]
fn own_files() {
    let relaxed = |job: Job| job.hint("adio_cache", "relaxed");
    let on_two_nodes = || Job::new(4).nodes(2);
    for job in
        [Job::new(3), cached(Job::new(4)), on_two_nodes(), lazily_cached(on_two_nodes()), relaxed(on_two_nodes())]
    {
        pass(&job, "own_files");
    }
}

/// With a cache, or on two nodes, the case passes without sieving.
#[test]
fn a_sieve_loses_no_neighbour() {
    pass_one(&Job::new(3).env("MUST_SIEVE", "1"), "consistency", "sieve_neighbours");
}

#[test]
fn holes() {
    pass(&Job::new(3).nodes(2), "holes");
}

#[test]
fn with_a_progress_thread() {
    let job = || Job::new(3).nodes(2).env("ADIO_PROGRESS_THREAD", "1").env("ADIO_LOG", "1");
    let outcome = pass(&job(), "progress_thread");
    assert!(outcome.stderr.contains("all ranks' workers") && !outcome.stderr.contains("node's workers"), "{outcome}");
    for job in [two_phase(job()), cached(job())] {
        pass(&job, "consistency,end_of_file,errors,failing_writes,requests,shared_pointer,split");
    }
}

#[test]
fn large() {
    for job in [Job::new(2), two_phase(Job::new(3).nodes(2)), cached(Job::new(2))] {
        pass(&job, "large");
    }
}

#[test]
fn limits() {
    pass(&Job::new(2), "limits");
}

#[test]
fn limits_on_two_nodes() {
    pass(&Job::new(2).nodes(2), "limits");
}

#[test]
fn limits_with_the_cache() {
    pass(&cached(Job::new(2)).env("OPENS", "500"), "limits");
}

/// The topic's other cases look at the file straight after its close, which a deferred close does not allow.
#[test]
fn deferred_closes_leak_nothing() {
    let job = cached(Job::new(2)).hint("adio_cache_close", "deferred").env("OPENS", "1500");
    pass_one(&job, "limits", "ten_thousand_opens");
}

#[test]
fn requests_through_posix_aio() {
    for topic in ["requests", "end_of_file", "failing_writes"] {
        pass(&Job::new(2).hint("adio_driver", "aio"), topic);
    }
}

#[test]
fn permissions() {
    for job in [Job::new(2), cached(Job::new(3).nodes(2))] {
        pass(&job.unprivileged(), "permissions");
    }
}

#[test]
fn hints() {
    for job in [Job::new(2), Job::new(3).nodes(2), cached(Job::new(2))] {
        let outcome = pass(&job, "hints");
        let warnings = outcome.warnings().into_iter().filter(|warning| warning.contains("again_and_again"));
        let [warning] = warnings.collect::<Vec<_>>()[..] else { panic!("not one warning: {outcome}") };
        assert!(warning.contains("cb_buffer_size") && warning.contains("ample"), "{warning}");
        assert_eq!(outcome.stderr.matches("ignoring cb_config_list: it allows no host").count(), 1, "{outcome}");
    }
}

#[test]
fn failing_store() {
    let cached = |job| cached(job).env("STORE_IS_CACHED", "1");
    let relaxed = cached(Job::new(3).nodes(2)).hint("adio_cache", "relaxed");
    for job in
        [Job::new(2), two_phase(Job::new(3).nodes(2)), cached(Job::new(2)), cached(Job::new(3).nodes(2)), relaxed]
    {
        let store = SlowFs::mount(1000, 0);
        pass_in(&store.path(), &job.env("STORE_SWITCH", store.backing().join(".fail")), "failing_store");
    }
}

#[test]
fn finalize() {
    const INTS_OF_A_RANK: i32 = 30000;
    let series: Vec<u8> = (0..3 * INTS_OF_A_RANK).flat_map(i32::to_ne_bytes).collect();
    let deferring = lazily_cached(Job::new(3).nodes(2)).hint("adio_cache_close", "deferred");
    let threaded = cached(Job::new(3).nodes(2)).env("ADIO_PROGRESS_THREAD", "1");
    for job in [Job::new(3), Job::new(3).nodes(2), cached(Job::new(3)), deferring, threaded] {
        pass(&job, "finalize");
        for case in ["closed_by_a_callback", "left_open", "left_writing", "left_open_by_one_rank"] {
            assert!(fs::read(job.folder().join(case).join("data")).unwrap() == series, "{case} lost data");
        }
    }
}
