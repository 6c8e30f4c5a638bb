//! The result as a table, as JSON and as a chart.

use adio_benchmarks::chart::{Chart, Scale, three_digits};
use adio_benchmarks::table;
use adio_core::MIB;
use adio_core::hints::Setting;
use adio_engine::HOST;
use serde_json::{Map, Value, json};

use crate::features::Features;
use crate::options::{Case, Layer, Options};
use crate::workload::Times;

const FIGURES: [&str; 3] = ["write, felt", "write, end to end", "read"];

/// A case, with its best times.
pub struct Row {
    pub case: Case,
    pub features: Features,
    pub times: Times,
}

/// The best times of every case.
pub struct Report<'a> {
    pub options: &'a Options,
    pub grid: [usize; 3],
    pub file_bytes: u64,
    pub results: Vec<Row>,
}

impl Report<'_> {
    pub fn table(&self) -> String {
        let header: Vec<_> = ["MiB/s"].into_iter().chain(FIGURES).map(String::from).collect();
        let row =
            |row: &Row| std::iter::once(row.label()).chain(self.bandwidths(&row.times).map(three_digits)).collect();
        let table = table::markdown(&header, &self.results.iter().map(row).collect::<Vec<_>>(), 1);
        format!(
            "{}\n\n{table}\nBest of {}. Every byte was checked.",
            self.workload(),
            counted(self.options.rounds, "round")
        )
    }

    pub fn json(&self) -> Value {
        let result = |row @ Row { case, features, times }: &Row| {
            let figures = |[felt, end_to_end, read]: [f64; 3]| json!({ "write_felt": felt, "write_end_to_end": end_to_end, "read": read });
            json!({
                "label": row.label(),
                "layer": format!("{:?}", case.layer).to_lowercase(),
                "hints": object(&case.hints),
                "off": object(&features.off()),
                "seconds": figures(seconds(times)),
                "mib_per_second": figures(self.bandwidths(times)),
            })
        };
        json!({
            "host": HOST,
            "size": self.options.size,
            "grid": self.grid,
            "files": self.options.files,
            "file_bytes": self.file_bytes,
            "compute_seconds": self.options.compute.as_secs_f64(),
            "nonblocking": self.options.nonblocking,
            "sync": self.options.sync,
            "rounds": self.options.rounds,
            "results": self.results.iter().map(result).collect::<Vec<_>>(),
        })
    }

    pub fn chart(&self) -> Chart {
        let group = |row: &Row| (row.label(), self.bandwidths(&row.times).map(Some).to_vec());
        Chart {
            title: "coll_perf: collective I/O of a 3-D array".into(),
            subtitle: self.workload(),
            unit: "MiB/s (more is better)",
            scale: Scale::Linear,
            series: FIGURES.to_vec(),
            groups: self.results.iter().map(group).collect(),
        }
    }

    fn bandwidths(&self, times: &Times) -> [f64; 3] {
        seconds(times).map(|seconds| self.file_mib() * self.options.files as f64 / seconds)
    }

    fn file_mib(&self) -> f64 {
        self.file_bytes as f64 / MIB as f64
    }

    fn workload(&self) -> String {
        let Options { size: [z, y, x], files, compute, nonblocking, sync, .. } = *self.options;
        let (files, mib) = (counted(files, "file"), three_digits(self.file_mib()));
        let ranks = counted(self.grid.iter().product(), "rank");
        let clauses = [
            Some(format!("{files} of {z}x{y}x{x} integers ({mib} MiB), {ranks} of {HOST}")),
            (!compute.is_zero()).then(|| format!("{} s between files", compute.as_secs_f64())),
            nonblocking.then(|| "nonblocking".into()),
            sync.then(|| "synced".into()),
        ];
        clauses.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Row {
    /// What it is called. That is what ran, which may be less than was asked for.
    pub fn label(&self) -> String {
        let layer = match self.case.layer {
            Layer::Host => "the host's MPI-IO",
            Layer::Adio => "adio",
            Layer::Cache if self.features.has_cache() => "adio with the cache",
            Layer::Cache => "adio without the cache",
        };
        let word = |(key, value): &Setting| format!("{key}={value}");
        let label = self.case.swept.iter().fold(layer.to_owned(), |label, swept| format!("{label}, {}", word(swept)));
        let off: Vec<_> = self.features.off().iter().map(word).collect();
        if off.is_empty() { label } else { format!("{label} (off: {})", off.join(", ")) }
    }
}

fn object(settings: &[Setting]) -> Map<String, Value> {
    settings.iter().map(|(key, value)| (key.clone(), json!(value))).collect()
}

fn seconds(times: &Times) -> [f64; 3] {
    [times.write_felt, times.write_end_to_end, times.read]
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
