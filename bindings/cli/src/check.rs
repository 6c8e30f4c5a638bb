//! `adio check`: runs the behaviour suite in a folder, or has the library check it between nodes.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::Driver;
use adio_core::hints::{Scope, Setting, site};
use adio_core::{Error, ErrorKind, Result, log};
use adio_drivers::suite::{CHECKS, Objection};
use adio_drivers::{Choice, Stack};

use crate::hints::{parse_hint, print};
use crate::{library, probe};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The folder to make test files in, with a driver's prefix if you like
    #[arg(value_name = "[PREFIX:]DIR")]
    folder: PathBuf,

    /// Check the folder between the nodes of a job, as in: mpiexec -n 4 adio check --nodes DIR
    #[arg(long)]
    nodes: bool,

    /// Open the files with this hint, as in adio_cache=enable
    #[arg(long = "hint", value_name = "KEY=VALUE", value_parser = parse_hint)]
    hints: Vec<Setting>,

    /// Run only the checks whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,

    /// Count a check as hung after so long
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..))]
    time_limit: u64,
}

pub fn run(args: CheckArgs) -> Result<ExitCode> {
    let only = args.only.unwrap_or_default();
    if args.nodes {
        return library::check_nodes(&args.folder, &args.hints, &only, args.time_limit);
    }
    let mut hints = site::at_open(&args.folder.join("adio-check"), &[]);
    for (key, value) in &args.hints {
        hints.set(key, value, Scope::Open).map_err(|refusal| misuse(refusal.reason(key)))?;
    }
    let checks: Vec<_> = CHECKS.iter().filter(|check| check.name.contains(&only)).collect();
    if checks.is_empty() {
        return Err(misuse(format!("no check has `{only}` in its name")));
    }
    let choice = Choice::new(&args.folder, &hints)?;
    let folder = probe::prefixed(&choice, choice.path);
    print(&format!("Checking {}\n", log::printable(&folder.to_string_lossy())))?;
    // A folder that takes no file is one fault, not one for each check.
    probe::new_file_in(&folder, &hints).map_err(|error| error.at(&args.folder))?;

    let (mut passed, mut skipped, mut failed, mut has_hung) = (0, 0, 0, false);
    for check in checks {
        let verdict = check.run(Arc::new(Stack), &folder, &hints, Duration::from_secs(args.time_limit));
        let (tally, word) = match verdict {
            Ok(()) => (&mut passed, "ok"),
            Err(Objection::Skipped(_)) => (&mut skipped, "skipped"),
            Err(_) => (&mut failed, "FAILED"),
        };
        *tally += 1;
        has_hung |= matches!(verdict, Err(Objection::Hung(_)));
        let why = verdict.err().map(|why| format!(": {why}")).unwrap_or_default();
        print(&format!("{word:8}{}{}\n", check.name, log::printable(&why)))?;
    }
    // A driver that has hung would hang here too.
    if !has_hung {
        Stack.finish()?;
    }
    print(&format!("{passed} passed, {skipped} skipped, {failed} failed\n"))?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn misuse(cause: String) -> Error {
    Error::new(ErrorKind::Argument, cause)
}
