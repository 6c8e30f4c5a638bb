//! `adio info`: shows the build, the drivers, and what a path would get.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use adio_core::driver::{Capabilities, Facts, LockScope};
use adio_core::hints::{Hints, Sources, Toggle};
use adio_core::{ErrorKind, Result, log};
use adio_drivers::{BUILT_IN, Choice, plugin};

use crate::hints::print;
use crate::{library, probe};

#[derive(clap::Args)]
pub struct InfoArgs {
    /// A file or folder, with a driver's prefix if you like. Unless it is an existing file, an empty one is made
    /// there and deleted again
    path: Option<PathBuf>,
}

pub fn run(args: InfoArgs) -> Result<ExitCode> {
    row("Version", env!("CARGO_PKG_VERSION"))?;
    row("Host MPI", library::host_mpi().unwrap_or_else(|error| format!("unknown: {error}")))?;
    row("Drivers", BUILT_IN.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))?;
    rows("Plugin folders", plugin::folders().iter().map(|folder| folder.display()))?;
    rows("Plugins", plugin::available().iter().map(|(name, library)| describe_plugin(name, library)))?;
    if let Some(name) = args.path {
        print("\n")?;
        describe_path(&name).map_err(|error| error.at(&name))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe_plugin(name: &str, library: &Path) -> String {
    if BUILT_IN.iter().any(|(built_in, _)| built_in.eq_ignore_ascii_case(name)) {
        return format!("{name}: {} is hidden by the built-in driver", library.display());
    }
    match plugin::find(name) {
        Ok(_) => format!("{name}: {}", library.display()),
        Err(error) => format!("{name}: {error}"),
    }
}

fn describe_path(name: &Path) -> Result<()> {
    let sources = Sources::from_environment();
    sources.warnings().iter().for_each(log::warn);
    let mut hints = sources.hints(name, &[]);
    let choice = Choice::new(name, &hints)?;
    row("Driver", format_args!("{}, chosen by {}", choice.name, choice.reason))?;
    let (subject, (facts, store)) = facts_of(&choice, &hints)?;
    row("Facts of", subject)?;
    let stripes = facts.stripes.map(|stripes| format!("{} of {} bytes", stripes.count, stripes.size));
    row("Stripes", stripes.as_deref().unwrap_or("none"))?;
    let reach = match facts.locks {
        LockScope::None => "none",
        LockScope::Node => "cover one node",
        LockScope::Global => "cover all nodes",
    };
    let writes_lock = facts.writes_lock || (hints.romio_ds_write == Toggle::Enable && facts.locks != LockScope::None);
    row("Locks", format_args!("{reach}{}", if writes_lock { "; every write takes one" } else { "" }))?;
    row("Mapping", if store.mappable { "used where it is faster" } else { "not used" })?;
    row("Clients", if store.coherent { "coherent" } else { "cache, so nodes publish and refresh" })?;
    hints.adio_driver = Some(facts.driver);
    rows("Hints", sources.explain(name, &[], &hints.settings()))
}

fn facts_of(choice: &Choice<'_>, hints: &Hints) -> Result<(String, (Facts, Capabilities))> {
    let new_file_in = |folder: &Path| {
        let facts = probe::new_file_in(&probe::prefixed(choice, folder), hints)?;
        Ok((format!("a new file in {}", Path::new(".").join(folder).display()), facts))
    };
    if Path::new(".").join(choice.path).is_dir() {
        return new_file_in(choice.path);
    }
    match probe::existing_file(&probe::prefixed(choice, choice.path), hints) {
        Err(error) if error.kind() == ErrorKind::NoSuchFile => new_file_in(choice.path.parent().ok_or(error)?),
        facts => Ok((choice.path.display().to_string(), facts?)),
    }
}

fn row(heading: &str, value: impl Display) -> Result<()> {
    print(&format!("{heading:16}{}\n", log::printable(&value.to_string())))
}

fn rows(heading: &str, values: impl IntoIterator<Item: Display>) -> Result<()> {
    let mut values = values.into_iter();
    row(heading, values.next().map_or("none".into(), |first| first.to_string()))?;
    values.try_for_each(|value| row("", value))
}
