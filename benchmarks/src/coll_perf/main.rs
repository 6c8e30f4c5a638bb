//! `coll_perf`: the bandwidth of collective I/O on a block-distributed array, through adio and the host's MPI-IO.

mod array;
mod features;
mod files;
mod host;
mod layer;
mod options;
mod progress;
mod report;
mod team;
mod workload;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use adio_core::log::printable;
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use crate::features::Features;
use crate::host::HostFile;
use crate::options::{Layer, Options};
use crate::report::{Report, Row};
use crate::team::Team;
use crate::workload::{Times, Workload};

fn main() -> ExitCode {
    let universe = mpi::initialize().expect("nothing has initialised MPI before main");
    let team = Team::new(universe.world());
    // All ranks come to the same end, so one of them speaks.
    match Options::from_command_line().map(|options| benchmark(&options, &team)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            if team.rank == 0 {
                eprintln!("coll_perf: {error:#}");
            }
            ExitCode::FAILURE
        }
        Err(usage) => {
            if team.rank == 0 {
                drop(usage.print());
            }
            ExitCode::from(usage.exit_code() as u8)
        }
    }
}

fn benchmark(options: &Options, team: &Team) -> Result<()> {
    ensure!(options.files > 1 || options.compute.is_zero(), "--compute pauses between files: give --files 2 or more");
    let grid = options.grid.unwrap_or_else(|| team.even_grid());
    let fits = grid.into_iter().try_fold(1, usize::checked_mul) == Some(team.ranks);
    ensure!(fits, "a --grid of {grid:?} is not one of {} ranks", team.ranks);

    let names = files::names(options, team);
    let workload = Workload::new(options, team, &names, grid)?;
    let results = run_in_turns(options, team, &workload, &names);
    let tidied = team.on_first(|| if options.fname.is_none() { files::remove(&names) } else { Ok(()) });
    let report = Report { options, grid, file_bytes: workload.file_bytes(), results: results? };
    team.on_first(|| publish(&report)).and(tidied)
}

fn run_in_turns(options: &Options, team: &Team, workload: &Workload, names: &[PathBuf]) -> Result<Vec<Row>> {
    let row = |case| Row { features: Features::asked_by(&case, &names[0], team), case, times: Times::NEVER };
    let mut results: Vec<_> = options.cases()?.into_iter().map(row).collect();
    let steps = options.rounds * results.len() * 2 * names.len();
    let bar = if team.rank == 0 { progress::bar(steps) } else { ProgressBar::hidden() };
    for _ in 0..options.rounds {
        for row in &mut results {
            bar.set_message(printable(&row.label()));
            team.on_first(|| files::remove(names))?;
            let times = match row.case.layer {
                Layer::Host => workload.run::<HostFile>(&row.case.hints, &mut row.features, || bar.inc(1)),
                Layer::Adio | Layer::Cache => {
                    workload.run::<adio::File>(&row.case.hints, &mut row.features, || bar.inc(1))
                }
            };
            row.times = row.times.best(times.with_context(|| row.label())?);
        }
    }
    Ok(results)
}

fn publish(report: &Report) -> Result<()> {
    let text = if report.options.json { format!("{:#}", report.json()) } else { report.table() };
    writeln!(std::io::stdout(), "{text}").context("cannot print the result")?;
    if let Some(path) = &report.options.chart {
        std::fs::write(path, report.chart().to_svg()?).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
