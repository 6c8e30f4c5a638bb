//! The `adio` command. Each subcommand is a module with its arguments and a `run`.

mod cache;
mod check;
mod generate;
mod hints;
mod info;
mod library;
mod manual;
mod probe;
mod run;

use std::process::ExitCode;

use adio_core::log;
use clap::{CommandFactory, Parser};

/// Run MPI programs on the adio MPI-IO layer, and look after it
#[derive(Parser)]
#[command(name = "adio", version)]
enum Command {
    /// Run an MPI program on adio, as in: mpiexec -n 4 adio run ./app
    Run(run::RunArgs),
    /// Show the host MPI, the drivers and plugins, and what a path would get
    Info(info::InfoArgs),
    /// Check that a driver keeps its promises in a folder
    Check(check::CheckArgs),
    /// List the hints, or show those that a file would get
    Hints(hints::HintsArgs),
    /// Tell whether files are whole; list, flush or discard the data that jobs left in this node's caches
    Cache(cache::CacheArgs),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Generate(generate::GenerateArgs),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Generate(args) => generate::run(args, Command::command()),
        Command::Info(args) => info::run(args),
        Command::Check(args) => check::run(args),
        Command::Hints(args) => hints::run(args),
    };
    outcome.unwrap_or_else(|error| {
        log::print(error);
        ExitCode::FAILURE
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_of_the_man_pages_are_valid_commands() {
        let lines = manual::PAGES.iter().flat_map(|page| page.examples).flat_map(|(_, lines)| lines.lines());
        let words =
            |line: &'static str| line.split(' ').skip_while(|&word| word != "adio").take_while(|&word| word != "&&");
        let commands: Vec<Vec<_>> =
            lines.map(|line| words(line).collect()).filter(|it: &Vec<_>| !it.is_empty()).collect();
        assert!(commands.len() >= manual::PAGES.len());
        for command in commands {
            Command::try_parse_from(&command).unwrap_or_else(|error| panic!("{command:?}: {error}"));
        }
    }
}
