//! `adio check --nodes`: measures a mount between the nodes of a job, and tries MPI-IO's promises on it.
//!
//! The command links no MPI, so it loads this library and calls [`adio_check_nodes`].

mod cases;
mod mount;
mod ranks;
mod report;
mod time_limit;
mod trial;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use adio::mpi::{self, Threading};
use adio_core::hints::{Hints, Setting, site};
use adio_core::{Error, ErrorKind, Result, catch_panic, log, wire};
use adio_engine::HOST;
use cases::CASES;
use mount::Mount;
use ranks::Ranks;
use report::Report;
use time_limit::TimeLimit;
use trial::Trial;

struct Arguments<'a> {
    /// With any driver's prefix.
    folder: &'a Path,
    hints: Vec<Setting>,
    only: &'a str,
    time_limit: Duration,
}

/// Returns the command's exit status.
///
/// # Safety
/// `request` has `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn adio_check_nodes(request: *const u8, len: usize) -> u8 {
    // SAFETY: by the caller's word.
    let request = unsafe { std::slice::from_raw_parts(request, len) };
    let is_trusted = catch_panic(|| {
        let unfit = || Error::new(ErrorKind::Unsupported, "the command and its library are of different versions");
        let (folder, hints, only, seconds) = wire::decode(request).ok_or_else(unfit)?;
        let (folder, time_limit) = (Path::new(OsStr::from_bytes(folder)), Duration::from_secs(seconds));
        Ok(as_rank(&Arguments { folder, hints, only, time_limit }))
    });
    (!is_trusted.inspect_err(|error| log::print(error)).unwrap_or(false)).into()
}

fn as_rank(arguments: &Arguments<'_>) -> bool {
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).expect("the command starts MPI once");
    // After a panic, MPI_Finalize would wait for ranks that wait for this one.
    let universe = std::mem::ManuallyDrop::new(universe);
    let ranks = Ranks::of(universe.world());
    let is_trusted = check(&ranks, arguments).unwrap_or_else(|error| {
        if ranks.is_first() {
            log::print(error);
        }
        false
    });
    drop(std::mem::ManuallyDrop::into_inner(universe));
    is_trusted
}

/// Whether the folder can be trusted with the hints that it has. All ranks get the same answer.
fn check(ranks: &Ranks, Arguments { folder, hints: given, only, time_limit }: &Arguments<'_>) -> Result<bool> {
    let cases: Vec<_> = CASES.iter().filter(|(name, _)| name.contains(only)).collect();
    if cases.is_empty() {
        return Err(Error::new(ErrorKind::Argument, format_args!("no check has `{only}` in its name")));
    }
    if ranks.nodes < 2 {
        let cause = format!("--nodes needs ranks on two nodes or more: start it there with the mpiexec of {HOST}");
        return Err(Error::new(ErrorKind::Argument, cause));
    }
    let (mut report, limit) = (Report::new(ranks), TimeLimit::new(*time_limit, ranks.is_first()));
    // As in an open, only rank 0 reads the hints files.
    let hints = ranks.is_first().then(|| wire::encode(&site::at_open(&folder.join("adio-check"), given)));
    let hints: Hints = wire::decode(&ranks.bytes_of(0, hints.unwrap_or_default())).expect("all run the same adio");

    report.heading(folder);
    let mount = limit.guard("measuring the mount", || Mount::measure(ranks, folder, &hints))?;
    report.mount(&mount);
    let needed = mount.needed_hints(&hints);
    let given = given.iter().cloned().chain(needed.iter().map(|hint| (hint.key.into(), hint.value.into()))).collect();
    let trial = Trial::new(ranks, folder, given);
    for (name, case) in cases {
        report.case(name, limit.guard(name, || trial.run(*case)));
    }
    Ok(report.conclude(&mount, &needed))
}
