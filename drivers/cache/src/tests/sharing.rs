//! Separate opens of a file meet in one cache.

use super::*;

#[test]
fn separate_opens_under_any_name_share_a_cache_and_either_may_close_first() {
    for first_to_close in [0, 1] {
        let rig = Rig::new(&[ON_CLOSE]);
        let first = rig.open("file");
        fs::hard_link(rig.path("file"), rig.path("alias")).unwrap();
        let files = [first, rig.open("alias")];
        files[1].write_at(0, b"older").and_then(|()| files[0].write_at(0, b"new")).unwrap();
        assert_eq!((read(&files[1], 0, 9), rig.stored("file")), (b"newer".to_vec(), vec![]));
        assert_eq!(statuses(&rig.caches().list().unwrap()), [Status::Live]);
        files[first_to_close].close().unwrap();
        let last = &files[1 - first_to_close];
        last.write_at(5, b" yet").unwrap();
        assert_eq!(rig.stored("file"), b"newer");
        last.close().unwrap();
        assert_eq!(rig.stored("file"), b"newer yet");
        rig.assert_tidy();
    }
}

#[test]
fn a_successor_of_the_name_has_a_cache_of_its_own() {
    let rig = Rig::new(&[ON_CLOSE]);
    let old = rig.open("file");
    old.write_at(0, b"old data").unwrap();
    fs::rename(rig.path("file"), rig.path("moved")).unwrap();
    let new = rig.open("file");
    new.write_at(0, b"new").unwrap();
    assert_eq!(read(&new, 0, 9), b"new");
    close(&[new, old]).unwrap();
    assert_eq!([rig.stored("moved"), rig.stored("file")], [&b"old data"[..], b"new"]);
}

#[test]
fn a_reader_that_came_first_sees_each_later_cache() {
    let rig = Rig::new(&[ON_CLOSE]);
    fs::write(rig.path("file"), b"").unwrap();
    let reader = rig.open_to_read("file");
    for data in [&b"one"[..], b"second"] {
        let writer = rig.open("file");
        writer.write_at(0, data).unwrap();
        assert_eq!(reader.size().unwrap(), data.len() as u64);
        writer.write_at(0, b"X").unwrap();
        assert_eq!(read(&reader, 0, 9), [b"X", &data[1..]].concat());
        writer.close().unwrap();
    }
    reader.close().unwrap();
    rig.assert_tidy();
}

#[test]
fn an_open_without_the_hint_sees_a_live_cache_and_is_not_overwritten_by_it() {
    let rig = Rig::new(&[ON_CLOSE]);
    let (cached, uncached) = (rig.open("file"), rig.with(&[UNCACHED]).open("file"));
    cached.write_at(0, b"older").and_then(|()| uncached.write_at(0, b"new")).unwrap();
    assert_eq!(rig.stored("file"), b"newer");
    cached.write_at(5, b" yet").unwrap();
    assert_eq!(read(&uncached, 0, 99), b"newer yet");
    cached.write_at(9, b"!").unwrap();
    assert_eq!(read(&cached.cache().unwrap().global(), 0, 99), b"newer yet!");
    close(&[cached, uncached]).unwrap();
    rig.assert_tidy();
}

#[test]
fn an_access_past_the_cache_fails_with_the_flush_that_it_needs() {
    let rig = Rig::new(&[ON_CLOSE]);
    let (cached, reader) = (rig.over(Outage::of(libc::EDQUOT)).open("file"), rig.open_to_read("file"));
    cached.write_at(0, b"data").unwrap();
    assert_eq!(try_read(&*reader, 0, 9).unwrap_err().errno(), Some(libc::EDQUOT));
}

#[test]
fn ranks_join_in_any_order_and_nothing_is_cached_while_one_is_missing() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let rig = Rig::new(&[ON_CLOSE]);
        let earlier = rig.open("file");
        earlier.write_at(0, b"early ").unwrap();
        let mut ranks: Vec<_> = order[..2].iter().map(|&rank| rig.open_as("file", rank, 3).unwrap()).collect();
        assert_eq!(rig.stored("file"), b"early ");
        ranks[0].write_at(6, b"past").unwrap();
        assert_eq!(rig.stored("file"), b"early past");
        ranks.push(rig.open_as("file", order[2], 3).unwrap());
        ranks[0].write_at(10, b"cached").unwrap();
        assert_eq!(rig.stored("file"), b"early past");
        close(&ranks).and(earlier.close()).unwrap();
        rig.assert_tidy();
    }
}

#[test]
fn an_open_that_cannot_join_stays_coherent() {
    let rig = Rig::new(&[ON_CLOSE]);
    let faults = FaultHook(Some(Arc::new(|_| Err(io::Error::from_raw_os_error(libc::EMFILE)))));
    let (refused, member) = (Rig { faults, ..rig.clone() }.open("file"), rig.open("file"));
    assert!(refused.cache().is_none() && member.cache().is_some());
    member.write_at(0, b"older").and_then(|()| refused.write_at(0, b"new")).unwrap();
    close(&[refused, member]).unwrap();
    assert_eq!(rig.stored("file"), b"newer");
}

#[test]
fn a_call_that_waits_depends_on_no_other_files_flush() {
    let gate = Gate::holding(&[Call::Write]);
    let rig = Rig::new(&[]);
    let stuck: Vec<_> = (0..20).map(|number| rig.over(gate.clone()).open(&number.to_string())).collect();
    stuck.iter().for_each(|file| file.write_at(0, b"data").unwrap());
    gate.wait_until_held(4);
    let file = rig.open("file");
    file.write_at(0, b"data").and_then(|()| file.close()).unwrap();
    assert!(rig.stored("file") == b"data" && gate.held().len() <= 8);
    gate.open();
    close(&stuck).unwrap();
}

#[test]
fn more_files_than_the_pool_has_descriptors() {
    let rig = Rig::new(&[ON_CLOSE]);
    let files: Vec<_> = (0..70).map(|number| rig.open(&number.to_string())).collect();
    for round in 0..2 {
        files.iter().enumerate().for_each(|(number, file)| file.write_at(round * 9, &pattern(number, 9)).unwrap());
    }
    for (number, file) in files.iter().enumerate() {
        let expected = pattern(number, 9).repeat(2);
        assert_eq!(read(file, 0, 99), expected);
        file.close().unwrap();
        assert_eq!(rig.stored(&number.to_string()), expected);
    }
    rig.assert_tidy();
}

#[test]
fn an_open_on_several_nodes_does_not_join_a_cache_whose_journal_knows_of_one() {
    let rig = Rig::new(&[ON_CLOSE]);
    let alone = rig.open("file");
    alone.write_at(0, b"data").unwrap();
    let spread = Rig { nodes: 2, ..rig.clone() }.open("file");
    assert!(spread.cache().is_none() && rig.stored("file") == b"data");
    close(&[spread, alone]).unwrap();
}

#[test]
fn a_read_that_a_flush_overtakes_turns_to_the_file() {
    let (rig, gate) = (Rig::new(&[ON_CLOSE]), Gate::holding(&[Call::Read]));
    let (writer, reader) = (rig.open("file"), rig.over(gate.clone()).open("file"));
    writer.write_at(1, b"data").unwrap();
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| read(&reader, 0, 5));
        gate.wait_until_held(1);
        writer.sync().unwrap();
        // Other bytes take the place in the data file.
        while rig.cached_bytes() > 0 {
            std::thread::yield_now();
        }
        writer.write_at(99, b"else").unwrap();
        gate.open();
        assert_eq!(reading.join().unwrap(), b"\0data");
    });
    close(&[writer, reader]).unwrap();
}

#[test]
fn a_write_past_the_cache_waits_for_the_older_bytes_that_it_covers() {
    let rig = Rig::new(&[ON_CLOSE]);
    let earlier = rig.open("file");
    earlier.write_at(0, b"older").unwrap();
    let gate = Gate::holding(&[Call::Write]);
    std::thread::scope(|scope| {
        // Half of a collective open: the cache takes no writes, and its flush is held.
        let joining = scope.spawn(|| rig.over(gate.clone()).open_as("file", 0, 2).unwrap());
        gate.wait_until_held(1);
        let writer = scope.spawn(|| earlier.write_at(0, b"new"));
        gate.open_after_a_while();
        writer.join().unwrap().and(joining.join().unwrap().close()).unwrap();
    });
    earlier.close().unwrap();
    assert_eq!(rig.stored("file"), b"newer");
}

#[test]
fn an_open_whose_name_has_passed_on_stays_out_of_the_successors_cache() {
    let rig = Rig::new(&[ON_CLOSE]);
    let (driver, path, options) = (rig.driver(), rig.path("file"), OpenOptions::new(Create::IfMissing, &rig.hints));
    let bare = driver.open_unlayered(&path, &options).unwrap();
    fs::rename(&path, rig.path("moved")).unwrap();
    let new = rig.open("file");
    let old = driver.layer(bare.clone(), &path, &options, bare.capabilities()).unwrap();
    new.write_at(0, b"new").and_then(|()| old.write_at(0, b"old data")).unwrap();
    close(&[old, new]).unwrap();
    assert_eq!([rig.stored("moved"), rig.stored("file")], [&b"old data"[..], b"new"]);
}
