//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use adio_core::hints::{Hints, Refusal, Scope, Setting, parse_size};
use anyhow::{Result, bail};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

/// Writes a block-distributed 3-D array of integers collectively, reads it back and checks every byte.
///
/// Start it with mpiexec. "Write, felt" is the bytes over the slowest rank's time in open, write and close. "Write, end
/// to end" is the bytes over the time from the first open until the last flush has ended, computation included.
#[derive(Debug, Parser)]
#[command(name = "coll_perf", version)]
pub struct Options {
    /// The file, which is replaced and stays; also spelt -fname [default: a scratch file in this folder]
    #[arg(long, value_name = "FILE")]
    pub fname: Option<PathBuf>,

    /// The array's sides, in integers of 4 bytes: N, or ZxYxX with X varying fastest
    #[arg(long, default_value = "256", value_parser = sides)]
    pub size: [usize; 3],

    /// The ranks along each side, as ZxYxX [default: as even as can be, most along X]
    #[arg(long, value_parser = sides)]
    pub grid: Option<[usize; 3]>,

    /// Write this many files in a row: FILE.0, FILE.1 and so on
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = count())]
    pub files: usize,

    /// Pause this long between two files, without calling MPI
    #[arg(long, default_value = "0", value_name = "SECONDS", value_parser = seconds)]
    pub compute: Duration,

    /// Use nonblocking calls, and wait for a write only after the pause
    #[arg(long)]
    pub nonblocking: bool,

    /// Sync each file before closing it
    #[arg(long)]
    pub sync: bool,

    /// Pass a hint; may be repeated
    #[arg(long = "hint", value_name = "KEY=VALUE", value_parser = setting)]
    pub hints: Vec<Setting>,

    /// Run once for each value of a hint; repeat it to run every combination
    #[arg(long = "sweep", value_name = "KEY=VALUE,VALUE,...", value_parser = setting)]
    pub sweeps: Vec<Setting>,

    /// What to run the workload through
    #[arg(long, default_value = "adio", value_delimiter = ',')]
    pub layers: Vec<Layer>,

    /// Short for --layers host,adio,cache
    #[arg(long, conflicts_with = "layers")]
    pub compare: bool,

    /// Run everything this many times, in turns, and report the best of each figure
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = count())]
    pub rounds: usize,

    /// Print JSON in place of the table
    #[arg(long)]
    pub json: bool,

    /// Also draw the result
    #[arg(long, value_name = "FILE.svg")]
    pub chart: Option<PathBuf>,
}

/// What serves the calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Layer {
    /// The MPI library's own MPI-IO
    Host,
    /// adio
    Adio,
    /// adio with adio_cache=enable and adio_cache_close=deferred
    Cache,
}

/// One line of the result.
#[derive(Clone, Debug)]
pub struct Case {
    pub layer: Layer,
    /// The swept hints.
    pub swept: Vec<Setting>,
    /// All hints. Of two with one key, the later counts.
    pub hints: Vec<Setting>,
}

impl Options {
    /// Parses the process's arguments, taking ROMIO's `-fname` too.
    pub fn from_command_line() -> clap::error::Result<Self> {
        Self::try_parse_from(std::env::args_os().map(|word| if word == "-fname" { "--fname".into() } else { word }))
    }

    /// Every layer with every combination of swept values.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let combinations = self.sweeps.iter().fold(vec![Vec::new()], |so_far, (key, values)| {
            let extend = |start: Vec<Setting>| {
                values.split(',').map(move |value| [start.clone(), vec![(key.clone(), value.to_owned())]].concat())
            };
            so_far.into_iter().flat_map(extend).collect()
        });
        let layers = if self.compare { Layer::value_variants() } else { &self.layers };
        let case = |layer: Layer, swept: &Vec<Setting>| {
            let hints = layer.hints().chain(self.hints.iter().chain(swept).cloned()).map(portable);
            Ok(Case { layer, swept: swept.clone(), hints: hints.collect::<Result<_>>()? })
        };
        combinations.iter().flat_map(|swept| layers.iter().map(|&layer| case(layer, swept))).collect()
    }
}

impl Layer {
    fn hints(self) -> impl Iterator<Item = Setting> {
        let cache = [("adio_cache", "enable"), ("adio_cache_close", "deferred")];
        cache.into_iter().filter(move |_| self == Self::Cache).map(|(key, value)| (key.into(), value.into()))
    }
}

/// The hint as every layer understands it. ROMIO would take `16M` for 16 bytes, and any layer ignores nonsense.
fn portable((key, value): Setting) -> Result<Setting> {
    if let Err(Refusal::Expected(expected)) = Hints::default().set(&key, &value, Scope::Open) {
        bail!("{key}={value}: expected {expected}");
    }
    let bytes = parse_size(&value).filter(|_| key.ends_with("_size") || key.ends_with("_unit"));
    Ok((key, bytes.map_or(value, |bytes| bytes.to_string())))
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

fn sides(text: &str) -> Result<[usize; 3], &'static str> {
    let sides: Option<Vec<usize>> = text.split('x').map(|side| side.parse().ok().filter(|&side| side > 0)).collect();
    match sides.as_deref() {
        Some(&[side]) => Ok([side; 3]),
        Some(&[z, y, x]) => Ok([z, y, x]),
        _ => Err("expected one positive number, or three as in 64x128x256"),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("expected seconds, as in 0.5")
}

fn setting(text: &str) -> Result<Setting, &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && !value.is_empty() => Ok((key.into(), value.into())),
        _ => Err("expected a key, = and a value"),
    }
}
