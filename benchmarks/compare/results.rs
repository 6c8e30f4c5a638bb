//! The measured rows against their targets, as a table and a chart.

use std::collections::BTreeMap;

use adio_benchmarks::chart::{Chart, Scale, three_digits};
use adio_benchmarks::table;

use crate::cluster_rows::FLOOR_ROW;
use crate::contender::Figures;
use crate::rows::{EXTRA_MIB_LIMIT, Row};

/// Shorter times count as this long: their ratio would be noise.
const RESOLUTION_SECONDS: f64 = 0.005;
const EXTRA_MIB: &str = "extra_mib";

/// Why a contender has no figures.
#[derive(Clone, Copy)]
pub enum Dropout {
    Overran,
    Failed,
}

/// A row's best figures.
pub struct Measured {
    pub row: Row,
    pub adio: Result<Figures, Dropout>,
    /// By name.
    pub peers: BTreeMap<String, Result<Figures, Dropout>>,
    /// The best times of any contender for a contiguous transfer of as many bytes to the same store, if measured.
    pub floor: Figures,
}

impl Measured {
    /// Takes the floor from the `earlier` rows.
    pub fn find_floor(&mut self, earlier: &[Self]) {
        let is_floor = |row: &Row| row.name == FLOOR_ROW && (row.cluster, row.mib) == (self.row.cluster, self.row.mib);
        let Some(contiguous) = earlier.iter().find(|other| is_floor(&other.row)) else { return };
        for figure in ["write", "read"] {
            let best = contiguous.best_of_peers(figure).into_iter().chain(contiguous.ours(figure)).reduce(f64::min);
            self.floor.extend(best.map(|seconds| (figure.to_owned(), seconds)));
        }
    }

    fn ours(&self, figure: &str) -> Option<f64> {
        self.adio.as_ref().ok()?.get(figure).copied()
    }

    fn best_of_peers(&self, figure: &str) -> Option<f64> {
        self.peers.values().flatten().map(|figures| figures[figure]).reduce(f64::min)
    }

    /// The fastest peer's time over adio's. On a cluster, the time limit stands for peers of which none finished.
    fn speedup(&self, figure: &str) -> Option<f64> {
        let limit = (self.row.cluster.is_some() && !self.peers.is_empty()).then(|| self.row.seconds_limit().into());
        let theirs = self.best_of_peers(figure).or(limit)?;
        Some(theirs.max(RESOLUTION_SECONDS) / self.ours(figure)?.max(RESOLUTION_SECONDS))
    }

    fn over_floor(&self, figure: &str) -> Option<f64> {
        Some(self.ours(figure)?.max(RESOLUTION_SECONDS) / self.floor.get(figure)?)
    }

    fn shortfall(&self, figure: &str, target: f64) -> Option<String> {
        let ratio = if self.row.against_floor { self.over_floor(figure) } else { self.speedup(figure) };
        match ratio {
            _ if target == 0.0 => None,
            Some(ratio) if self.row.against_floor => (ratio > target).then(|| format!("{ratio:.2}>{target} floors")),
            Some(ratio) => (ratio < target).then(|| format!("{ratio:.2}<{target}")),
            None => Some("has nothing to compare with".into()),
        }
    }

    /// What falls short of its target.
    pub fn misses(&self) -> Vec<String> {
        let label = self.row.label();
        if self.adio.is_err() {
            return vec![format!("{label} did not finish")];
        }
        let miss = |&(figure, target)| Some(format!("{label} {figure} {}", self.shortfall(figure, target)?));
        // A client's own buffers are not adio's.
        let large = self.ours(EXTRA_MIB).filter(|&mib| mib > EXTRA_MIB_LIMIT && self.row.client.is_none());
        let large = large.map(|mib| format!("{label} {mib:.0}>{EXTRA_MIB_LIMIT} MiB"));
        self.row.targets.iter().filter_map(miss).chain(large).collect()
    }

    /// The row's speedups in one line.
    pub fn summary(&self) -> String {
        let part = |&(figure, _): &(&str, f64)| format!("  {figure} {}", self.shown_speedup(figure));
        format!("{:30}{}", self.row.label(), self.row.targets.iter().map(part).collect::<String>())
    }

    fn shown_speedup(&self, figure: &str) -> String {
        match self.speedup(figure) {
            Some(speedup) if self.best_of_peers(figure).is_none() => format!("> {}", three_digits(speedup)),
            speedup => speedup.map_or("-".into(), three_digits),
        }
    }

    fn lines(&self, peers: &[String]) -> impl Iterator<Item = Vec<String>> {
        self.row.targets.iter().enumerate().map(move |(index, &(figure, target))| {
            let seconds = |result: &Result<Figures, Dropout>| match result {
                Ok(figures) => format!("{:.3}", figures[figure]),
                Err(Dropout::Overran) => "timed out".into(),
                Err(Dropout::Failed) => "failed".into(),
            };
            let memory = self.ours(EXTRA_MIB).filter(|_| index == 0).map(|ours| {
                let theirs = self.best_of_peers(EXTRA_MIB).map_or("-".into(), |mib| format!("{mib:.0}"));
                format!("{ours:.0} / {theirs}")
            });
            let mut line = vec![self.row.label(), meaning(figure).to_owned()];
            line.extend(peers.iter().map(|name| self.peers.get(name).map(seconds).unwrap_or_default()));
            line.extend([seconds(&self.adio), self.shown_speedup(figure)]);
            line.extend(self.row.cluster.map(|_| self.over_floor(figure).map(three_digits).unwrap_or_default()));
            line.push(match self.row.against_floor {
                true if target > 0.0 => format!("≤ {target} floors"),
                false if target > 0.0 => target.to_string(),
                _ => String::new(),
            });
            line.push(memory.unwrap_or_default());
            line
        })
    }
}

pub fn table(measured: &[Measured], peers: &[String], on_cluster: bool) -> String {
    let columns = ["Row", "Seconds of"].into_iter().chain(peers.iter().map(String::as_str));
    let columns = columns.chain(["adio", "Speedup"]).chain(on_cluster.then_some("Floors"));
    let header: Vec<_> = columns.chain(["Target", "Extra MiB, adio / peer"]).map(Into::into).collect();
    table::markdown(&header, &measured.iter().flat_map(|row| row.lines(peers)).collect::<Vec<_>>(), 2)
}

pub fn chart(measured: &[Measured], subtitle: String) -> Chart {
    let group = |measured: &Measured| {
        let mut bars = vec![None; 3];
        for &(figure, _) in measured.row.targets {
            bars[["write", "read"].iter().position(|&name| name == figure).unwrap_or(2)] = measured.speedup(figure);
        }
        bars.iter().any(Option::is_some).then(|| (measured.row.label(), bars))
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
