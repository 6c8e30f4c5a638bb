//! `adio hints`: lists the hints, or shows those that a file would get.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use adio_core::hints::{Hint, Hints, Scope, Setting, Sources, TABLE};
use adio_core::{Error, Result, log};

#[derive(clap::Args)]
pub struct HintsArgs {
    /// Show what the hints files and ADIO_HINT_ variables ask for this path, and fail if a line is of no use
    path: Option<PathBuf>,

    /// Read this hints file, after those in ADIO_HINTS
    #[arg(long, value_name = "FILE")]
    hints_file: Option<PathBuf>,

    /// Print the list as the manual's table
    #[arg(long, hide = true)]
    markdown: bool,
}

pub fn run(args: HintsArgs) -> Result<ExitCode> {
    if args.path.is_none() && args.hints_file.is_none() {
        print(&if args.markdown { table() } else { TABLE.iter().map(entry).collect() })?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut sources = Sources::from_environment();
    args.hints_file.iter().for_each(|file| sources.add_file(file));
    sources.warnings().iter().for_each(log::warn);
    let path = args.path.as_deref().unwrap_or(Path::new(""));
    let lines = sources.explain(path, &[], &sources.hints(path, &[]).settings());
    print(&lines.iter().map(|line| log::printable(line) + "\n").collect::<String>())?;
    Ok(if sources.warnings().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reads the argument of `--hint`.
pub fn parse_hint(text: &str) -> Result<Setting, String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Hints::default().set(key, value, Scope::Open).map_err(|refusal| refusal.reason(key))?;
    Ok((key.trim().into(), value.into()))
}

/// A hint's default, and when it can be given.
pub fn terms(hint: &Hint) -> (String, &'static str) {
    let when = if hint.scope == Scope::Open { "at open" } else { "any time" };
    (hint.default_value().unwrap_or("automatic".into()), when)
}

fn entry(hint: &Hint) -> String {
    let (default, when) = terms(hint);
    format!("{} (default {default}; {when})\n    {}\n", hint.name, hint.meaning.replace('`', ""))
}

fn table() -> String {
    let rows = TABLE.iter().map(|hint| {
        let (default, when) = terms(hint);
        format!("| `{}` | `{default}` | {when} | {} |\n", hint.name, hint.meaning)
    });
    format!("| Hint | Default | Given | Meaning |\n|---|---|---|---|\n{}", rows.collect::<String>())
}

pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::system("print", error)),
        _ => Ok(()),
    }
}
