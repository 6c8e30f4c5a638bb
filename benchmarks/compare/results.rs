//! The measured rows against their targets, as a table and a chart.

use std::collections::BTreeMap;

use adio_benchmarks::chart::{Chart, Scale, three_digits};
use adio_benchmarks::table;

use crate::contender::Figures;
use crate::rows::{EXTRA_MIB_LIMIT, Row};

/// Shorter times count as this long: their ratio would be noise.
const RESOLUTION_SECONDS: f64 = 0.005;
const EXTRA_MIB: &str = "extra_mib";

/// A row's best figures.
pub struct Measured {
    pub row: Row,
    pub adio: Figures,
    /// By name; `None` for a peer that did not finish.
    pub peers: BTreeMap<String, Option<Figures>>,
}

impl Measured {
    fn best_of_peers(&self, figure: &str) -> Option<f64> {
        self.peers.values().flatten().map(|figures| figures[figure]).reduce(f64::min)
    }

    /// The fastest peer's time over adio's, if any peer finished.
    fn speedup(&self, figure: &str) -> Option<f64> {
        Some(self.best_of_peers(figure)?.max(RESOLUTION_SECONDS) / self.adio[figure].max(RESOLUTION_SECONDS))
    }

    /// What falls short of its target.
    pub fn misses(&self) -> Vec<String> {
        let slow = self.row.targets.iter().filter_map(|&(figure, target)| match self.speedup(figure) {
            Some(speedup) => (speedup < target).then(|| format!("{} {figure} {speedup:.2}<{target}", self.row.name)),
            None => Some(format!("{} {figure} has no peer to compare with", self.row.name)),
        });
        let large = self.adio.get(EXTRA_MIB).filter(|&&mib| mib > EXTRA_MIB_LIMIT);
        slow.chain(large.map(|mib| format!("{} {mib:.0}>{EXTRA_MIB_LIMIT} MiB", self.row.name))).collect()
    }

    /// The row's speedups in one line.
    pub fn summary(&self) -> String {
        let part = |&(figure, _): &(&str, f64)| format!("  {figure} {}", shown(self.speedup(figure)));
        format!("{:16}{}", self.row.name, self.row.targets.iter().map(part).collect::<String>())
    }

    fn lines(&self, peers: &[String]) -> impl Iterator<Item = Vec<String>> {
        self.row.targets.iter().enumerate().map(move |(index, &(figure, target))| {
            let peer = |name| match self.peers.get(name) {
                Some(Some(figures)) => format!("{:.3}", figures[figure]),
                Some(None) => "failed".into(),
                None => String::new(),
            };
            let memory = self.adio.get(EXTRA_MIB).filter(|_| index == 0).map(|ours| {
                let theirs = self.best_of_peers(EXTRA_MIB).map_or("-".into(), |mib| format!("{mib:.0}"));
                format!("{ours:.0} / {theirs}")
            });
            let mut line = vec![self.row.name.to_owned(), meaning(figure).to_owned()];
            line.extend(peers.iter().map(peer));
            line.extend([format!("{:.3}", self.adio[figure]), shown(self.speedup(figure)), target.to_string()]);
            line.push(memory.unwrap_or_default());
            line
        })
    }
}

pub fn table(measured: &[Measured], peers: &[String]) -> String {
    let columns = ["Row", "Seconds of"].into_iter().chain(peers.iter().map(String::as_str));
    let header: Vec<_> =
        columns.chain(["adio", "Speedup", "Target", "Extra MiB, adio / peer"]).map(Into::into).collect();
    table::markdown(&header, &measured.iter().flat_map(|row| row.lines(peers)).collect::<Vec<_>>(), 2)
}

pub fn chart(measured: &[Measured], subtitle: String) -> Chart {
    let group = |measured: &Measured| {
        let mut bars = vec![None; 3];
        for &(figure, _) in measured.row.targets {
            bars[["write", "read"].iter().position(|&name| name == figure).unwrap_or(2)] = measured.speedup(figure);
        }
        bars.iter().any(Option::is_some).then(|| (measured.row.name.to_owned(), bars))
    };
    Chart {
        title: "adio against the fastest other MPI-IO".into(),
        subtitle,
        unit: "speedup (logarithmic; above 1, adio is faster)",
        scale: Scale::Ratio,
        series: vec!["write", "read", "time blocked, or in all"],
        groups: measured.iter().filter_map(group).collect(),
    }
}

fn meaning(figure: &str) -> &str {
    match figure {
        "million" => "1M round trips",
        "cpu" => "CPU asleep",
        other => other,
    }
}

fn shown(speedup: Option<f64>) -> String {
    speedup.map_or("-".into(), three_digits)
}
