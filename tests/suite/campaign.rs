//! Seeded rounds on three nodes: a job writes checkpoints and is killed, while the store fills up and a node is lost.
//!
//! `ADIO_TEST_SEED` and `ADIO_TEST_ROUNDS` give other rounds, and more.

use std::fs;
use std::sync::Arc;

use adio_tests::{Cluster, Job, Store, adio};
use fastrand::Rng;

use crate::checkpoints::steps_program;

const NODES: [&str; 3] = ["node0", "node1", "node2"];
const GENERATIONS: u64 = 4;

/// What the rounds have met, so that a campaign cannot pass by meeting nothing.
#[derive(Debug, Default)]
struct Tally {
    recovered_at_open: u32,
    flushed_by_hand: u32,
    refused: u32,
    outlived_a_node: u32,
    left_a_spill: u32,
}

struct Campaign {
    cluster: Arc<Cluster>,
    /// Its folder serves all rounds, so that each meets what the last has left.
    home: Job,
    random: Rng,
    /// The newest generation of all rounds.
    generation: u64,
    has_leftovers: bool,
    tally: Tally,
}

/// The last checkpoint whose close had returned when a job died.
struct Closed {
    generation: u64,
    name: String,
    has_two_copies: bool,
}

impl Campaign {
    fn job(&self, nodes: &[&str]) -> Job {
        Job::on(&self.cluster, nodes, 1).env("KIB", "1536")
    }

    fn path(&self, name: &str) -> String {
        self.home.folder().join(name).to_str().unwrap().to_owned()
    }

    fn write_and_die(&mut self) -> Option<Closed> {
        let (log, has_two_copies) = (self.home.tmpdir().join("closed"), self.random.bool());
        let fail = self.cluster.path().with_file_name("server/.fail");
        let (first, mut is_full, mut steps) = (self.generation + 1, false, String::from("pause 0"));
        // Counted from a step, so that a slow machine gets as far as a fast one.
        let (alarmed, alarm) = (first + self.random.u64(..GENERATIONS), format!(" alarm {}", self.random.u32(..350)));
        let is_alarmed_after_close = self.random.bool();
        self.generation += GENERATIONS;
        let name = |generation| self.path(&format!("next.{}", generation % 2));
        let names: Vec<_> = (first..=self.generation).map(name).collect();
        for (generation, name) in (first..).zip(&names) {
            let empty = if self.random.bool() { " empty" } else { "" };
            let alarm_if = |is_now| if is_now && generation == alarmed { &*alarm } else { "" };
            steps += alarm_if(!is_alarmed_after_close);
            steps += &format!(" open {name}{empty} write {generation} close put {} {generation}", log.display());
            steps += alarm_if(is_alarmed_after_close);
            if is_full || self.random.u32(..8) == 0 {
                is_full = !is_full;
                steps += &format!(" put {} {}", fail.display(), if is_full { 28 } else { 0 });
            }
            steps += &format!(" pause {}", self.random.u32(..60));
            if !is_full && self.random.bool() {
                steps += &format!(" rename {name} {}", self.path("last"));
            }
        }
        let job = self.job(&NODES).hint("cb_buffer_size", "256k").hint("adio_cache_close", "deferred");
        let job = job.hint("adio_cache", self.random.choice(["enable", "relaxed"]).unwrap());
        let job =
            job.hint("adio_cache_flush", self.random.choice(["immediate", "immediate", "onclose", "manual"]).unwrap());
        let job = job.hint("adio_cache_copies", 1 + u8::from(has_two_copies));
        let spills = self.random.u32(..4) == 0;
        let job = match spills {
            true => job.hint("adio_cache", "relaxed").hint("adio_cache_size", "256K").env("RUN_WORDS", "256"),
            false => job,
        };
        let _ = fs::remove_file(&log);
        let outcome = job.run(steps_program(), &(steps + " kill").split(' ').collect::<Vec<_>>()).failure();
        assert!(!outcome.stdout.contains("failed: ") || outcome.stdout.contains("No space left"), "{outcome}");
        println!("{outcome}");
        fs::write(fail, "0").unwrap();
        let has_spill = || self.cluster.on("node0", "ls $TMPDIR/adio-cache-*/*/extents").status.success();
        self.tally.left_a_spill += u32::from(spills && has_spill());
        let generation: u64 = fs::read_to_string(log).ok()?.parse().unwrap();
        Some(Closed { generation, name: names[(generation - first) as usize].clone(), has_two_copies })
    }

    fn round(&mut self) {
        let closed = self.write_and_die();
        let mut nodes = NODES.to_vec();
        self.random.shuffle(&mut nodes);
        let lost = self.random.bool().then(|| nodes.pop().unwrap());
        lost.iter().for_each(|node| drop(self.cluster.on(node, "rm -rf $TMPDIR/adio-cache-*").success()));
        let adio_cache =
            |node, arguments: &str| self.cluster.on(node, &format!("{} cache {arguments}", adio().display()));
        let is_flushed = self.random.u32(..3) == 0;
        for node in nodes.iter().filter(|_| is_flushed) {
            let flush = adio_cache(node, "flush --wait");
            assert!(flush.status.success() || (self.has_leftovers && flush.status.code() == Some(1)), "{flush}");
            self.tally.flushed_by_hand += u32::from(flush.stdout.contains(" flushed "));
        }
        let is_on_all = self.random.u32(..4) > 0;
        let restart = self.job(if is_on_all { &nodes } else { &nodes[..1] });
        if let Some(Closed { generation, name, has_two_copies }) = closed {
            // The program fails if it reads wrong bytes.
            let restart = restart.run(steps_program(), &["load", &name, "load", &self.path("last")]).success();
            let (whole, may_lack) = (format!("generation {generation}\n"), lost.is_some() && !has_two_copies);
            let verdicts = restart.stdout.strip_prefix("missing\n").unwrap_or(&restart.stdout);
            let is_refused = verdicts.starts_with("refused: ");
            assert!(
                verdicts.starts_with(&whole) || (is_refused && (may_lack || !(is_on_all || is_flushed))),
                "{restart}"
            );
            assert!(!restart.stdout.contains("\nrefused: "), "a renamed checkpoint is not whole: {restart}");
            self.tally.refused += u32::from(is_refused);
            self.tally.recovered_at_open += u32::from(restart.stderr.contains(": recovered "));
            self.tally.outlived_a_node += u32::from(lost.is_some() && has_two_copies);
        }
        self.has_leftovers = self.random.bool();
        NODES.iter().filter(|_| !self.has_leftovers).for_each(|node| drop(adio_cache(node, "discard").success()));
    }
}

#[test]
#[ignore = "starts nodes: make test-cluster"]
fn every_restart_reads_a_whole_checkpoint_or_gets_an_error() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (seed, rounds) = (setting("ADIO_TEST_SEED", 1 + u64::from(cfg!(openmpi))), setting("ADIO_TEST_ROUNDS", 12));
    let cluster = Arc::new(Cluster::start_with(Store::Slow, NODES.len(), &["--slow-mib", "4"]));
    let (home, random, tally) = (Job::on(&cluster, &NODES, 1), Rng::with_seed(seed), Tally::default());
    let mut campaign = Campaign { cluster, home, random, generation: 0, has_leftovers: false, tally };
    for round in 0..rounds {
        println!("seed {seed}, round {round}");
        campaign.round();
    }
    let Tally { recovered_at_open, flushed_by_hand, left_a_spill, .. } = campaign.tally;
    println!("{:?}", campaign.tally);
    assert!(recovered_at_open + flushed_by_hand > 0);
    // A short campaign may well meet none.
    assert!(left_a_spill > 0 || rounds < 100);
}
