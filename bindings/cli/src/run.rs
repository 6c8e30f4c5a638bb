//! `adio run`: becomes a program, with the library preloaded.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind::NotFound;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use adio_core::hints::{Setting, VARIABLE_PREFIX};
use adio_core::{Error, ErrorKind, Result, log};
use clap::ValueHint;

use crate::hints::parse_hint;
use crate::library::{absolute, find_library};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Write every file through the node-local cache; short for --hint adio_cache=enable
    #[arg(long)]
    cache: bool,

    /// Set a hint for every file, whatever the program and the hints files say
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_hint)]
    hint: Vec<Setting>,

    /// Read this hints file, after those in ADIO_HINTS
    #[arg(long, value_name = "FILE", value_parser = parse_hints_file)]
    hints_file: Option<PathBuf>,

    /// Run a progress thread, so that nonblocking collectives cross nodes while the program computes
    #[arg(long)]
    progress_thread: bool,

    /// Report on each file at its close: on standard error, or as a JSON line added to FILE
    #[arg(long, value_name = "FILE", require_equals = true)]
    stats: Option<Option<PathBuf>>,

    /// Add a timeline for Perfetto to FILE
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Preload this library, not the one installed with this command
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: RunArgs) -> Result<ExitCode> {
    let program = &args.command[0];
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    preload(&mut command, &find_library(args.library)?)?;

    let cache = args.cache.then(|| ("adio_cache".into(), "enable".into()));
    for (key, value) in cache.into_iter().chain(args.hint) {
        command.env(format!("{VARIABLE_PREFIX}{}", key.to_ascii_uppercase()), value);
    }
    if let Some(file) = args.hints_file {
        command.env("ADIO_HINTS", extended("ADIO_HINTS", absolute(&file)?.as_os_str()));
    }
    if args.progress_thread {
        command.env("ADIO_PROGRESS_THREAD", "1");
    }
    if let Some(file) = args.stats {
        command.env("ADIO_STATS", file.map_or(Ok("1".into()), |file| absolute(&file))?);
    }
    if let Some(file) = args.trace {
        command.env("ADIO_TRACE", absolute(&file)?);
    }

    let failure = command.exec();
    let missing = failure.kind() == NotFound;
    let nearby = missing && !program.as_bytes().contains(&b'/') && Path::new(program).is_file();
    let advice = if nearby { format!("; did you mean ./{}?", program.display()) } else { String::new() };
    log::print(format_args!("cannot run {}: {failure}{advice}", program.display()));
    // As a shell would.
    Ok(ExitCode::from(if missing { 127 } else { 126 }))
}

fn parse_hints_file(file: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(file).map(|_| file.into())
}

/// Ours comes last: a profiler that wraps the MPI calls, or a sanitizer, has to be ahead of it.
fn preload(command: &mut Command, library: &Path) -> Result<()> {
    let holds = |text: &OsStr, separators: &[u8]| text.as_bytes().iter().any(|byte| separators.contains(byte));
    let (folder, name) = (library.parent().unwrap_or(library).as_os_str(), library.file_name().unwrap_or_default());
    // The loader has no escapes. It splits LD_PRELOAD at blanks, but not its search path.
    if !holds(library.as_os_str(), b" :") {
        command.env("LD_PRELOAD", extended("LD_PRELOAD", library.as_os_str()));
    } else if !holds(folder, b":;") && !holds(name, b" :") {
        let others = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        command.env("LD_LIBRARY_PATH", joined(&[folder, &others])).env("LD_PRELOAD", extended("LD_PRELOAD", name));
    } else {
        let cause = "the loader would split this path at its punctuation; move the library";
        return Err(Error::new(ErrorKind::BadFile, cause).at(library));
    }
    Ok(())
}

/// The list in `variable`, with `entry` at its end.
fn extended(variable: &str, entry: &OsStr) -> OsString {
    joined(&[&std::env::var_os(variable).unwrap_or_default(), entry])
}

fn joined(lists: &[&OsStr]) -> OsString {
    lists.iter().copied().filter(|list| !list.is_empty()).collect::<Vec<_>>().join(OsStr::new(":"))
}
