//! `adio cache`: tells whether files are whole, looks after the caches that jobs have left on this node, and stages files in.

mod report;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use adio_core::hints::{Sources, site};
use adio_core::{Error, ErrorKind, Result, log};
use adio_drivers::cache::recovery::{self, Caches, Entry, FileMarks, Status};
use report::progress;

use crate::hints::print;

/// How often `--wait` looks whether a job has ended.
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct CacheArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say whether files are whole, or which nodes hold data that they lack. Exits with 0 only if all are whole
    Status {
        /// The files
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Show your caches on this node
    List(Selection),
    /// Copy the data that dead jobs left to its files, as in: mpiexec -ppn 1 adio cache flush
    ///
    /// Exits with 0 only if nothing that was asked for is still cached on this node.
    Flush {
        #[command(flatten)]
        selection: Selection,
        /// Write even to a file that was changed or taken over after its job ended
        #[arg(long)]
        force: bool,
        /// Wait for the jobs that are still using a cache
        #[arg(long)]
        wait: bool,
        /// Recover one file to this name: where it was moved to, or a new file that starts as a copy of it
        #[arg(long, value_name = "PATH")]
        to: Option<PathBuf>,
    },
    /// Copy files to this node's cache for a job that will read them, as in: mpiexec -ppn 1 adio cache prefetch FILE
    #[command(mut_arg("only", |files| files.required(true).help("The files")))]
    Prefetch(Selection),
    /// Remove the caches that no job is using, and lose what they hold
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Remove even a cache whose journal has an unknown version, and let each FILE count as whole without its lost data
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
    fn in_each(&self, act: impl Fn(&Caches) -> Result<Vec<Entry>>) -> Result<Vec<Entry>> {
        let entries = self.roots()?.into_iter().map(|root| act(&Caches::open(&root, &self.only)?));
        entries.collect::<Result<Vec<_>>>().map(|entries| entries.concat())
    }

    /// The arguments that this node has no cache for.
    fn unmatched(&self) -> Result<Vec<&Path>> {
        let (roots, mut unmatched) = (self.roots()?, Vec::new());
        for name in &self.only {
            let lists = roots.iter().map(|root| Caches::open(root, std::slice::from_ref(name))?.list());
            if lists.collect::<Result<Vec<_>>>()?.iter().all(Vec::is_empty) {
                unmatched.push(name.as_path());
            }
        }
        Ok(unmatched)
    }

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
    let is_done = match &action {
        Action::Status { files } => status(files)?,
        Action::List(selection) => show(selection, &selection.in_each(Caches::list)?).map(|()| true)?,
        Action::Prefetch(selection) => {
            let entries = selection.only.iter().map(|file| stage(file, selection)).collect::<Result<Vec<_>>>()?;
            conclude(selection, &entries)?
        }
        Action::Flush { selection, force, wait, to } => flush(selection, *force, *wait, to.as_deref())?,
        Action::Discard { selection, force } => {
            let unknown = selection.unmatched()?.into_iter().filter(|name| !recovery::names_file(name)).map(no_match);
            let is_done =
                all_succeed(unknown) & conclude(selection, &selection.in_each(|caches| caches.discard(*force))?)?;
            let files = selection.only.iter().filter(|file| *force && recovery::names_file(file));
            is_done & all_succeed(files.map(|file| FileMarks::at(file)?.give_up().map_err(|error| error.at(file))))
        }
    };
    Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn status(files: &[PathBuf]) -> Result<bool> {
    let verdicts: Vec<_> = files.iter().map(|file| FileMarks::at(file).and_then(|marks| marks.check_whole())).collect();
    let line = |(file, verdict): (&PathBuf, &Result<()>)| {
        let verdict = verdict.as_ref().map_or_else(Error::cause, |()| "whole");
        format!("{}: {verdict}\n", log::printable(&file.to_string_lossy()))
    };
    print(&files.iter().zip(&verdicts).map(line).collect::<String>())?;
    Ok(verdicts.iter().all(Result::is_ok))
}

fn flush(selection: &Selection, force: bool, wait: bool, to: Option<&Path>) -> Result<bool> {
    let unmatched = selection.unmatched()?;
    let flush = |caches: &Caches| match to {
        Some(path) => caches.flush_to(path, force, progress("flushed")),
        None => caches.flush(force, progress("flushed")),
    };
    let is_in_use = |entry: &Entry| entry.status == Status::Live && !entry.problems.is_empty();
    let mut entries = selection.in_each(flush)?;
    while wait && entries.iter().any(is_in_use) {
        std::thread::sleep(POLL);
        entries.retain(|entry| matches!(entry.status, Status::Flushed | Status::Discarded));
        entries.extend(selection.in_each(flush)?);
    }
    // This node has nothing of such a file. That is as it should be only if the others leave it whole.
    let is_whole = |name: &Path| match FileMarks::at(to.unwrap_or(name)) {
        Ok(marks) if recovery::names_file(name) => {
            marks.await_flushes().and_then(|()| marks.check_whole()).map_err(|error| error.at(name))
        }
        _ => no_match(name),
    };
    Ok(conclude(selection, &entries)? & all_succeed(unmatched.into_iter().map(is_whole)))
}

fn no_match(name: &Path) -> Result<()> {
    let cause = format_args!("there is no such file, and no cache of it on {}", recovery::host());
    Err(Error::new(ErrorKind::NoSuchFile, cause).at(name))
}

/// Prints each failure.
fn all_succeed(outcomes: impl Iterator<Item = Result<()>>) -> bool {
    outcomes.filter_map(Result::err).map(log::print).count() == 0
}

/// Shows `entries`, and returns whether all went well.
fn conclude(selection: &Selection, entries: &[Entry]) -> Result<bool> {
    show(selection, entries).map(|()| entries.iter().all(|entry| entry.problems.is_empty()))
}

fn show(selection: &Selection, entries: &[Entry]) -> Result<()> {
    let node = recovery::host();
    let text = match (selection.json, entries.is_empty()) {
        (true, _) => report::json(&node, entries),
        (false, true) => {
            let roots: Vec<_> = selection.roots()?.iter().map(|root| log::printable(&root.to_string_lossy())).collect();
            format!("no caches in {} on {node}\n", roots.join(" or "))
        }
        (false, false) => report::table(&node, entries),
    };
    // One write, so that the tables of several nodes do not mix.
    print(&text)?;
    for entry in entries.iter().filter(|_| !selection.json) {
        let file = entry.file.as_ref().map(|file| format!("{}: ", file.display())).unwrap_or_default();
        let folder = entry.folder.display();
        entry.problems.iter().for_each(|problem| log::print(format_args!("{file}{problem} ({node}:{folder})")));
    }
    Ok(())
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
