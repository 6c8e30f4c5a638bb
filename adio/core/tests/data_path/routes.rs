//! The table of routes: each rule is reached by the case that it names, and the manual lists them.

use adio_core::Direction::{self, Read, Write};
use adio_core::MIB;
use adio_core::driver::{Capabilities, Facts};
use adio_core::hints::{Hints, Scope};
use adio_core::layout::{Footprint, Layout};
use adio_core::route::{Collective, Conditions, Nonblocking, Placement, Progress, RULES, Route, Rule, choose};

/// The rule for so many `runs` of `run` bytes, each followed by a hole of the same size, under the named conditions.
fn rule(direction: Direction, runs: u64, run: u64, words: &str) -> &'static Rule {
    let has = |word: &str| words.split(' ').any(|known| known == word);
    let mut hints = Hints::default();
    for (key, value) in words.split(' ').filter_map(|word| word.split_once('=')) {
        hints.set(key, value, Scope::Open).unwrap();
    }
    let placements = [("by_writer", Placement::ByWriter), ("by_owner", Placement::ByOwner)];
    let placement = placements.into_iter().find(|(word, _)| has(word)).map_or(Placement::Uncached, |(_, it)| it);
    let ranks = if has("one_rank") { 1 } else { 2 };
    let mut store = Capabilities::implied_by(&Facts { local: has("local"), ..Facts::default() });
    store.cheap_calls |= has("cheap");
    let agents = [("thread", Progress::Thread), ("hook", Progress::Hook)];
    let progress = agents.into_iter().find(|(word, _)| has(word)).map_or(Progress::OwnCalls, |(_, it)| it);
    let call = Nonblocking { is_contiguous: true, has_queue: has("queue"), progress, has_dear_view: has("dear_view") };
    let (node_ranks, ranks) = (ranks, if has("nodes") { 2 * ranks } else { ranks });
    let conditions = Conditions {
        hints: &hints,
        store,
        writes_lock: has("locks"),
        is_atomic: has("atomic"),
        nonblocking: has("nonblocking").then_some(call),
        collective: has("all").then_some(Collective { ranks, node_ranks, chunk: 2 * MIB, placement }),
    };
    let file = Footprint::new(&Layout::run(0, run).unwrap().repeated(runs, 2 * run as i64).unwrap()).unwrap();
    choose(direction, &file, &conditions)
}

#[test]
fn every_rule_is_reached_in_its_order() {
    let reached = [
        rule(Write, 9, 64, "atomic nonblocking all"),
        rule(Write, 0, 64, "nonblocking all nodes thread"),
        rule(Write, 0, 64, "nonblocking all nodes hook dear_view"),
        rule(Write, 0, 64, "nonblocking all nodes dear_view"),
        rule(Write, 0, 64, "nonblocking queue"),
        rule(Write, 1, 64, "nonblocking queue local"),
        rule(Write, 1, 64 << 10, "nonblocking local"),
        rule(Read, 1, 64 << 10, "nonblocking local"),
        rule(Write, 2, 64, "nonblocking queue all one_rank"),
        rule(Write, 20_000, 64, "all by_writer romio_cb_write=disable"),
        rule(Write, 20_000, 64, "all by_writer one_rank"),
        rule(Write, 20_000, 64, "all by_writer"),
        rule(Write, 0, 64, "all by_owner romio_cb_write=enable"),
        rule(Read, 1, 64 * MIB, "all one_rank romio_cb_read=enable"),
        rule(Write, 1, 64 * MIB, "all by_owner"),
        rule(Write, 9, 64, "all one_rank"),
        rule(Write, 1, 47_008, "all"),
        rule(Write, 1, MIB, "all"),
        rule(Write, 1000, 64, "all cheap"),
        rule(Write, 1000, 64, "all local"),
        rule(Write, 1000, 64, "local"),
        rule(Read, 1000, 64, "local"),
        rule(Write, 1000, 64, ""),
    ];
    assert_eq!(reached.map(|rule| *rule), RULES);
}

#[test]
fn hints_overrule_the_choice_of_aggregation() {
    let route = |way, run, words: &str| rule(way, 9, run, &format!("all {words}")).route;
    let wants =
        |run, words| [Read, Write].map(|way| !matches!(route(way, run, words), Route::Independent | Route::Alone));
    let (short, long) = (64, 64 * MIB);
    assert_eq!([wants(short, ""), wants(long, "")], [[true; 2], [false; 2]]);
    assert_eq!(wants(short, "collective_buffering=false"), [false; 2]);
    assert_eq!(wants(short, "romio_cb_read=disable"), [false, true]);
    assert_eq!(wants(short, "romio_cb_write=disable"), [true, false]);
    assert_eq!(wants(long, "romio_cb_write=enable"), [false, true]);
    assert_eq!(wants(long, "romio_no_indep_rw=true romio_cb_write=disable"), [true; 2]);
}

#[test]
fn a_nonblocking_call_stays_within_the_node_unless_crossing_is_safe_and_pays() {
    for words in ["thread", "nodes hook", "nodes thread by_writer"] {
        assert_eq!(rule(Write, 9, 64, &format!("nonblocking all {words}")).route, Route::NodeWorkers, "{words}");
    }
    assert_eq!(rule(Write, 9, 64, "nonblocking all nodes thread romio_cb_write=disable").route, Route::Worker);
}

#[test]
fn only_a_write_under_locks_is_sieved_and_that_is_never_mapped() {
    let route = |words| rule(Write, 100_000, 64, words).route;
    let routes = ["local locks", "locks romio_ds_write=disable", "romio_ds_write=enable"].map(route);
    assert_eq!(routes, [Route::Sieve, Route::Runs, Route::Runs]);
}

#[test]
fn the_manual_holds_the_table() {
    let row = |rule: &Rule| format!("| {} | {} | {} |\n", rule.calls, rule.reason, rule.route.name());
    let table = format!("|---|---|---|\n{}\n", RULES.iter().map(row).collect::<String>());
    assert!(include_str!("../../../../docs/architecture.md").contains(&table), "docs/architecture.md needs:\n{table}");
}
