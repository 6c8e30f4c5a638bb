//! `adio cache`: lists, flushes and discards the caches that jobs have left on this node, and stages files in.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, UNIX_EPOCH};

use adio_core::hints::{Sources, site};
use adio_core::{Result, log};
use adio_drivers::cache::recovery::{self, Caches, Entry, Progress, Status};
use indicatif::{BinaryBytes, HumanDuration, ProgressBar, ProgressStyle};
use serde_json::json;

use crate::hints::print;

/// Without a terminal, as under mpiexec, a long flush prints a line this often.
const SECONDS_BETWEEN_LINES: u64 = 10;

#[derive(clap::Args)]
pub struct CacheArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show your caches on this node
    List(Selection),
    /// Copy the data that dead jobs left to its files, as in: mpiexec -ppn 1 adio cache flush
    Flush {
        #[command(flatten)]
        selection: Selection,
        /// Write even to a file that was changed, replaced or deleted after its job ended
        #[arg(long)]
        force: bool,
    },
    /// Copy files to this node's cache for a job that will read them, as in: mpiexec -ppn 1 adio cache prefetch FILE
    #[command(mut_arg("only", |files| files.required(true).help("The files")))]
    Prefetch(Selection),
    /// Remove the caches that no job is using, and lose what they hold
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Remove even a cache whose journal has an unknown version
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// Only the caches of these files, or with these names
    #[arg(value_name = "FILE")]
    only: Vec<PathBuf>,

    /// The job's adio_cache_path [default: each that the hints files name, else $TMPDIR, else /tmp]
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,

    /// Print a JSON array on one line
    #[arg(long)]
    json: bool,
}

impl Selection {
    /// The folders to search.
    fn roots(&self) -> Result<BTreeSet<PathBuf>> {
        match &self.path {
            Some(path) if path.exists() => Ok([path.clone()].into()),
            // Quoted, its variables are each node's own.
            Some(path) => Ok([recovery::root(Some(&path.to_string_lossy()))?].into()),
            None => {
                let paths = Sources::from_environment().cache_paths();
                let mut roots: Vec<_> = paths.iter().map(|path| recovery::root(path.as_deref())).collect();
                // A site may name folders that only some of its nodes have.
                let exists = |root: &Result<PathBuf>| root.as_ref().is_ok_and(|root| root.exists());
                if roots.iter().any(exists) {
                    roots.retain(exists);
                }
                roots.into_iter().collect()
            }
        }
    }
}

pub fn run(CacheArgs { action }: CacheArgs) -> Result<ExitCode> {
    let (Action::List(selection)
    | Action::Prefetch(selection)
    | Action::Flush { selection, .. }
    | Action::Discard { selection, .. }) = &action;
    let roots = selection.roots()?;
    let in_each = |act: &dyn Fn(&Caches) -> Result<Vec<Entry>>| {
        let entries = roots.iter().map(|root| act(&Caches::open(root, &selection.only)?));
        entries.collect::<Result<Vec<_>>>().map(|entries| entries.concat())
    };
    let entries = match action {
        Action::List(_) => in_each(&Caches::list),
        Action::Flush { force, .. } => in_each(&|caches| caches.flush(force, progress("flushed"))),
        Action::Discard { force, .. } => in_each(&|caches| caches.discard(force)),
        Action::Prefetch(_) => selection.only.iter().map(|file| stage(file, selection)).collect(),
    }?;

    let node = recovery::host();
    let text = match (selection.json, entries.is_empty()) {
        (true, _) => json(&node, &entries),
        (false, true) => {
            let roots: Vec<_> = roots.iter().map(|root| log::printable(&root.to_string_lossy())).collect();
            format!("no caches in {} on {node}\n", roots.join(" or "))
        }
        (false, false) => table(&node, &entries),
    };
    // One write, so that the tables of several nodes do not mix.
    print(&text)?;
    for entry in entries.iter().filter(|_| !selection.json) {
        let file = entry.file.as_ref().map(|file| format!("{}: ", file.display())).unwrap_or_default();
        let folder = entry.folder.display();
        entry.problems.iter().for_each(|problem| log::print(format_args!("{file}{problem} ({node}:{folder})")));
    }
    let is_undone = |entry: &Entry| match action {
        Action::List(_) => false,
        Action::Prefetch(_) => !entry.problems.is_empty(),
        _ => matches!(entry.status, Status::Stale | Status::Damaged | Status::Unknown | Status::Failed),
    };
    let has_failed = entries.iter().any(is_undone);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The file goes where a job with the same hints will look for it.
fn stage(file: &Path, selection: &Selection) -> Result<Entry> {
    let hints = site::at_open(file, &[]);
    let root = match selection.path {
        Some(_) => selection.roots()?.into_iter().next().unwrap_or_default(),
        None => recovery::root(hints.adio_cache_path.as_deref())?,
    };
    Caches::open(&root, &[])?.stage(file, hints.adio_cache_size.map(|size| size.0), progress("fetched"))
}

fn progress(done: &'static str) -> Progress {
    if io::stderr().is_terminal() {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        return Arc::new(move |copied, total| {
            bar.set_length(total);
            bar.set_position(copied);
        });
    }
    let (start, lines) = (Instant::now(), AtomicU64::new(0));
    Arc::new(move |copied, total| {
        let due = start.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if lines.fetch_max(due, Relaxed) < due {
            log::print(format_args!("{}: {} of {} {done}", recovery::host(), BinaryBytes(copied), BinaryBytes(total)));
        }
    })
}

fn table(node: &str, entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let age = entry.created.and_then(|created| created.elapsed().ok());
        [
            node.to_owned(),
            entry.folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            entry.status.name(),
            BinaryBytes(entry.bytes).to_string(),
            age.map_or("?".into(), |age| format!("{:#}", HumanDuration(age))),
            entry.file.as_ref().map_or("?".into(), |file| file.to_string_lossy().into_owned()),
        ]
        .map(|cell| log::printable(&cell))
    };
    let heading = ["NODE", "CACHE", "STATUS", "DATA", "AGE", "FILE"].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(heading).chain(entries.iter().map(row)).collect();
    let widths: [usize; 6] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; 6]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn json(node: &str, entries: &[Entry]) -> String {
    let object = |entry: &Entry| {
        json!({
            "node": node,
            "cache": entry.folder.to_string_lossy(),
            "status": entry.status.name(),
            "bytes": entry.bytes,
            "created": entry.created.and_then(|created| Some(created.duration_since(UNIX_EPOCH).ok()?.as_secs())),
            "file": entry.file.as_ref().map(|file| file.to_string_lossy()),
            "problems": entry.problems,
        })
    };
    format!("{}\n", entries.iter().map(object).collect::<serde_json::Value>())
}
