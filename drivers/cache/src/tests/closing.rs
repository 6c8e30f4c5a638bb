//! Deferred closes.

use adio_core::ErrorKind;

use super::*;

#[test]
fn close_returns_at_once_and_an_open_under_any_name_waits() {
    let gate = Gate::holding(&[Call::Write]);
    let rig = Rig::new(&[DEFERRED, ON_CLOSE]);
    let ranks = rig.over(gate.clone()).try_open("file", 3).unwrap();
    ranks[2].write_at(0, b"late").unwrap();
    close(&ranks).unwrap();
    gate.wait_until_held(1);
    rig.open("unrelated").close().unwrap();
    fs::rename(rig.path("file"), rig.path("renamed")).unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| read(&rig.with(&[("adio_cache", "disable")]).open_to_read("renamed"), 0, 9));
        gate.open_after_a_while();
        assert_eq!(reader.join().unwrap(), b"late");
    });
    rig.assert_tidy();
}

#[test]
fn a_failure_comes_back_from_the_next_open_or_delete() {
    for deletes in [false, true] {
        let rig = Rig::new(&[DEFERRED, ON_CLOSE]);
        let ranks = rig.over(Outage::of(libc::EDQUOT)).try_open("file", 2).unwrap();
        ranks[0].write_at(0, b"precious").unwrap();
        ranks[1].close().unwrap();
        // The flush that this close has started fails before the other rank closes.
        await_sealing();
        ranks[0].close().unwrap();
        let error = match deletes {
            true => rig.driver().delete(&rig.path("file"), &rig.hints).err(),
            false => rig.try_open("file", 1).err(),
        };
        assert!(
            error.is_some_and(|error| error.kind() == ErrorKind::Quota && error.cause().contains("adio cache flush"))
        );
        assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
        assert_eq!(read(&rig.open_to_read("file"), 0, 99), b"precious");
    }
}

#[test]
fn a_failure_that_is_known_at_close_is_not_deferred() {
    let rig = Rig::new(&[DEFERRED]).over(Outage::of(libc::ENOSPC));
    let file = rig.open("file");
    file.write_at(0, b"data").and_then(|()| file.sync()).unwrap_err();
    assert_eq!(file.close().unwrap_err().kind(), ErrorKind::NoSpace);
}

#[test]
fn a_handle_that_is_dropped_still_flushes() {
    let rig = Rig::new(&[DEFERRED, ON_CLOSE]);
    rig.open("file").write_at(0, b"data").unwrap();
    assert_eq!(rig.stored("file"), b"data");
    rig.assert_tidy();
}

#[test]
fn a_flush_that_fails_for_a_deleted_file_leaves_nothing() {
    let rig = Rig::new(&[ON_CLOSE]).over(Outage::of(libc::ESTALE));
    let file = rig.open("file");
    file.write_at(0, b"data").unwrap();
    fs::remove_file(rig.path("file")).unwrap();
    file.close().unwrap();
    rig.assert_tidy();
}
