//! The `adio` command. Each subcommand is a module with an `Args` and a `run`.

mod hints;

use std::process::ExitCode;

use adio_core::log;
use clap::Parser;

/// Run MPI programs on the adio MPI-IO layer, and look after it
#[derive(Parser)]
#[command(name = "adio", version)]
enum Command {
    /// List the hints
    Hints(hints::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Hints(args) => hints::run(args),
    };
    outcome.unwrap_or_else(|error| {
        log::print(error);
        ExitCode::FAILURE
    })
}
