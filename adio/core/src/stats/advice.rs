//! Which hint, or change to the program, would have helped.

use super::keys::PastCache;
use super::summary::Summary;
use super::tally::{CallKind, Event, Phase};
use crate::hints::{CacheMode, ClosePolicy, FlushPolicy, Hints, SyncPolicy, Toggle};
use crate::{Direction, MIB};

/// A file that blocked its ranks for fewer seconds is not worth tuning.
const WORTH_TUNING: f64 = 0.05;
/// Pieces below this size cost more in calls than in bytes.
const SMALL: u64 = 16 << 10;
/// Node-local storage is unlikely to beat a file system that takes more bytes a second from each rank.
const FAST: f64 = 400e6;
/// So many syncs of one file are more than its checkpoints need.
const MANY_SYNCS: u64 = 10;

/// The advice that fits, the most useful first.
pub(super) fn advise(summary: &Summary, hints: &Hints) -> Vec<&'static str> {
    let times = &summary.total.times;
    let blocked = times.all_blocked();
    if summary.mean(blocked) < WORTH_TUNING {
        return Vec::new();
    }
    let weighs = |phase| times.blocked_in(phase) >= blocked / 3;
    let all = summary.traffic_where(|_| true);
    // Calls of one sort that carry much of the data in small pieces.
    let scattered = |direction: Option<Direction>, collective: bool| {
        let part = summary
            .traffic_where(|kind| kind.collective == collective && direction.is_none_or(|d| d == kind.direction));
        part.runs > 2 * part.calls && part.mean_run() < SMALL && part.bytes >= all.bytes / 3
    };
    let unbuffered = |direction, toggle| scattered(Some(direction), true) && toggle == Toggle::Disable;
    let written = summary.traffic_where(|kind| kind.direction == Direction::Write).bytes;
    let slow_writes = written > all.bytes / 2 && (written as f64) < FAST * times.blocked_in(Phase::Io) as f64 / 1e9;
    let computes = times.open.saturating_sub(blocked) >= blocked / 4;
    let could_cache = hints.adio_cache == CacheMode::Disable && weighs(Phase::Io) && slow_writes && computes;
    // On several nodes, `enable` may cache no other writes.
    let suits_enable = |kind: CallKind| kind.direction == Direction::Write && kind.collective && kind.blocking;
    let is_mostly_collective = summary.traffic_where(suits_enable).bytes >= written / 2;
    let cached = summary.count(Event::CachedByte) > 0;
    let single_runs = summary.count(Event::SingleRun) >= 100 && weighs(Phase::Io);
    let stalled = summary.count(Event::CacheStall) > 0;
    let waits = cached && weighs(Phase::FlushWait) && !stalled;
    let waits_in = |routine| summary.total.routines.get(routine).time >= blocked / 3;
    let syncs_weigh = summary.syncs().time >= blocked / 3;
    let much_went_past = |cause| weighs(Phase::Io) && summary.total.past_cache.get(cause).bytes > written / 3;

    let rules = [
        (
            scattered(None, true) && !hints.collective_buffering,
            "collective calls moved small pieces one by one: try collective_buffering=true",
        ),
        (
            unbuffered(Direction::Write, hints.romio_cb_write),
            "collective writes moved small pieces one by one: try romio_cb_write=automatic",
        ),
        (
            unbuffered(Direction::Read, hints.romio_cb_read),
            "collective reads moved small pieces one by one: try romio_cb_read=automatic",
        ),
        (
            scattered(Some(Direction::Read), false) && hints.romio_ds_read == Toggle::Disable,
            "strided reads moved small pieces one by one: try romio_ds_read=automatic",
        ),
        (
            single_runs && hints.romio_ds_write == Toggle::Disable,
            "strided writes went out run by run: try romio_ds_write=automatic, with locks that span the nodes",
        ),
        (
            single_runs && hints.romio_ds_write != Toggle::Disable,
            "strided writes went out run by run, since other writers could not be kept out of their holes: \
             mount with locks that span the nodes and try romio_ds_write=enable, or try adio_cache=relaxed",
        ),
        (
            scattered(None, false) && summary.ranks > 1 && weighs(Phase::Io),
            "independent calls moved small pieces: collective calls (the _all forms) would merge them",
        ),
        (
            weighs(Phase::Exchange) && hints.cb_buffer_size.is_some_and(|size| size.0 < MIB),
            "a small buffer makes for many rounds of exchange: try a larger cb_buffer_size",
        ),
        (stalled && weighs(Phase::FlushWait), "writes waited for room in the cache: try a larger adio_cache_size"),
        (
            waits && hints.adio_cache_flush == FlushPolicy::OnClose,
            "the flush could have run while the program computed: try adio_cache_flush=immediate",
        ),
        (
            waits && waits_in("MPI_File_close") && hints.adio_cache_close == ClosePolicy::Wait,
            "the close waited for the flush: try adio_cache_close=deferred",
        ),
        (
            waits && syncs_weigh && hints.adio_cache_sync == SyncPolicy::Global,
            "syncs waited for the flush: try adio_cache_sync=local, if the nodes' storage is durable enough",
        ),
        (
            syncs_weigh && summary.syncs().calls >= MANY_SYNCS * summary.recorded as u64,
            "many syncs took much of the time: sync less often",
        ),
        (
            much_went_past(PastCache::NotThroughOwners),
            "many writes went past the cache: try adio_cache=relaxed, \
             if ranks read other nodes' writes only after a sync",
        ),
        (much_went_past(PastCache::NoRoom), "other files filled the cache: try a larger adio_cache_size"),
        (
            could_cache && is_mostly_collective,
            "slow writes could be flushed while the program computes: try adio_cache=enable",
        ),
        (
            could_cache && !is_mostly_collective,
            "slow writes could be flushed while the program computes: try adio_cache=relaxed, \
             if ranks read other nodes' writes only after a sync",
        ),
        (
            all.calls >= 1000 && all.bytes / all.calls < SMALL,
            "most calls were small: one call with a view or a derived datatype can replace many",
        ),
    ];
    rules.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tally::{Traffic, Usage};
    use super::*;
    use crate::hints::Scope;

    const WRITE_ALL: CallKind = CallKind { direction: Direction::Write, collective: true, blocking: true };
    const READ_ALL: CallKind = CallKind { direction: Direction::Read, ..WRITE_ALL };
    const READ: CallKind = CallKind { collective: false, ..READ_ALL };
    const BULK: Traffic = Traffic { calls: 4, bytes: 1 << 30, runs: 4 };
    const STRIDED: Traffic = Traffic { runs: 1 << 24, ..BULK };

    #[track_caller]
    fn expect(summary: &Summary, settings: &[(&str, &str)], words: &[&str]) {
        let mut hints = Hints::default();
        settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
        let advice = advise(summary, &hints);
        assert!(advice.len() == words.len() && advice.iter().zip(words).all(|(a, w)| a.contains(w)), "{advice:?}");
    }

    #[test]
    fn the_cache_is_advised_only_for_slow_writes_with_work_to_hide_behind() {
        let small = Traffic { bytes: 8 << 20, ..BULK };
        expect(&Summary::example(WRITE_ALL, small, &[(Phase::Io, 500)]), &[], &["adio_cache=enable"]);
        let write = CallKind { collective: false, ..WRITE_ALL };
        expect(&Summary::example(write, small, &[(Phase::Io, 500)]), &[], &["adio_cache=relaxed"]);
        expect(&Summary::example(WRITE_ALL, BULK, &[(Phase::Io, 500)]), &[], &[]);
        expect(&Summary::example(WRITE_ALL, small, &[(Phase::Io, 990)]), &[], &[]);
        expect(&Summary::example(WRITE_ALL, small, &[(Phase::Io, 40)]), &[], &[]);
        expect(&Summary::example(READ_ALL, small, &[(Phase::Io, 500)]), &[], &[]);
    }

    #[test]
    fn small_pieces_point_to_what_was_turned_off() {
        let strided = |kind| Summary::example(kind, STRIDED, &[(Phase::Io, 900)]);
        expect(&strided(WRITE_ALL), &[], &[]);
        expect(&strided(WRITE_ALL), &[("romio_cb_read", "off")], &[]);
        expect(&strided(WRITE_ALL), &[("romio_cb_write", "off")], &["romio_cb_write"]);
        expect(&strided(READ_ALL), &[("romio_cb_read", "off")], &["romio_cb_read"]);
        expect(&strided(READ_ALL), &[("collective_buffering", "off")], &["collective_buffering"]);
        expect(&strided(READ), &[("romio_ds_read", "off")], &["romio_ds_read", "_all"]);
        let mut holes = strided(WRITE_ALL);
        holes.total.events[Event::SingleRun as usize] = STRIDED.runs;
        expect(&holes, &[], &["romio_ds_write=enable"]);
        expect(&holes, &[("romio_ds_write", "off")], &["romio_ds_write=automatic"]);
        let rounds = Summary::example(WRITE_ALL, STRIDED, &[(Phase::Exchange, 900)]);
        expect(&rounds, &[("cb_buffer_size", "4k")], &["cb_buffer_size"]);
        let chatter = Traffic { calls: 2000, bytes: 16_000, runs: 2000 };
        expect(&Summary::example(READ, chatter, &[(Phase::Io, 900)]), &[], &["most calls were small"]);
    }

    #[test]
    fn a_wait_for_the_flush_points_to_its_cause() {
        let mut summary = Summary::example(WRITE_ALL, BULK, &[(Phase::FlushWait, 600), (Phase::Io, 100)]);
        summary.total.events[Event::CachedByte as usize] = BULK.bytes;
        let mut syncing = Summary { total: summary.total.clone(), ..summary };
        (0..2).for_each(|_| syncing.total.routines.add("MPI_File_sync".into(), Usage::of_call(0, 600_000_000)));
        expect(&syncing, &[("adio_cache", "on")], &["adio_cache_sync=local"]);
        (2..20).for_each(|_| syncing.total.routines.add("MPI_File_sync".into(), Usage::of_call(0, 1)));
        expect(&syncing, &[("adio_cache", "on"), ("adio_cache_sync", "local")], &["less often"]);
        summary.total.routines.add("MPI_File_close".into(), Usage::of_call(0, 1_200_000_000));
        expect(&summary, &[("adio_cache", "on"), ("adio_cache_flush", "onclose")], &["=immediate", "=deferred"]);
        expect(&summary, &[("adio_cache", "on"), ("adio_cache_close", "deferred")], &[]);
        summary.total.events[Event::CacheStall as usize] = 3;
        expect(&summary, &[("adio_cache", "on")], &["adio_cache_size"]);
    }

    #[test]
    fn writes_past_the_cache_point_to_their_cause() {
        let past = |cause, bytes| {
            let mut summary = Summary::example(WRITE_ALL, BULK, &[(Phase::Io, 500)]);
            summary.total.past_cache.add(cause, Usage::of_call(bytes, 0));
            summary
        };
        expect(&past(PastCache::NotThroughOwners, BULK.bytes), &[("adio_cache", "on")], &["=relaxed"]);
        expect(&past(PastCache::NotThroughOwners, 512), &[("adio_cache", "on")], &[]);
        expect(&past(PastCache::NoRoom, BULK.bytes), &[("adio_cache", "on")], &["adio_cache_size"]);
    }
}
