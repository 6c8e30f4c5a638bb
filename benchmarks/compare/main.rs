//! `make bench`: times `libadio_mpi.so` beside ROMIO and OMPIO, on the C program in `yardstick/`.

mod contender;
mod results;
mod rows;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use adio_tests::SlowFs;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::contender::{Contender, Figures};
use crate::results::Measured;
use crate::rows::{ROWS, Row};

/// Times adio, on the MPI that MPICC names, beside other MPI-IO layers: the same programs, in turns, in $TMPDIR.
///
/// Each figure is the best of the rounds, because noise only ever adds time. A peer that fails or overruns drops out
/// of its row. Exits with 1 if a row misses its target.
#[derive(Parser)]
struct Options {
    /// The compilers of further MPIs, whose own MPI-IO is timed too
    #[arg(long, num_args = 0.., value_name = "MPICC")]
    peers: Vec<PathBuf>,

    /// Only these rows
    #[arg(long, num_args = 1.., value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,

    /// Runs of each row; the long rows have 2 at most
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// One round on tiny files: checks the bytes, and holds no figure to its target
    #[arg(long)]
    quick: bool,

    /// The folder for results.md and speedup.svg
    #[arg(long)]
    output: Option<PathBuf>,

    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    // An interrupted run still unmounts the slow store and removes its files.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    if let Some(folder) = &options.output {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let work = tempfile::TempDir::with_prefix("adio-bench-")?;
    let host = Contender::build(&adio_tests::host().mpicc, work.path())?;
    let adio = host.with_adio(adio_tests::library().to_owned());
    let mut peers = vec![host];
    for mpicc in &options.peers {
        let peer = Contender::build(mpicc, work.path())?;
        peers.extend(Some(peer).filter(|peer| peers.iter().all(|known| known.name != peer.name)));
    }

    let mut measured = Vec::new();
    for row in ROWS.iter().filter(|row| options.rows.is_empty() || options.rows.iter().any(|name| name == row.name)) {
        if row.two_nodes && !adio.is_mpich {
            eprintln!("{:16}  left out: needs MPICH as the host", row.name);
            continue;
        }
        let able = if row.against_host { &peers[..1] } else { &peers };
        let contenders: Vec<_> = able.iter().filter(|peer| peer.is_mpich || !row.two_nodes).chain([&adio]).collect();
        let result = measure(row, &contenders, &options, work.path(), &interrupted)?;
        eprintln!("{}", result.summary());
        measured.push(result);
    }
    publish(&measured, &peers, &options)
}

fn measure(
    row: &Row,
    contenders: &[&Contender],
    options: &Options,
    disk: &Path,
    stop: &AtomicBool,
) -> Result<Measured> {
    let slow_store = row.slow_store.then(|| SlowFs::mount(100, 500));
    let folder = slow_store.as_ref().map_or(disk.to_owned(), SlowFs::path);
    let (rounds, overrides) = match options.quick {
        true => (1, &["mib=4", "compute=0.01", "trips=10"][..]),
        false => (if row.is_long() { options.rounds.min(2) } else { options.rounds }, &[][..]),
    };
    let mut best: BTreeMap<_, _> = contenders.iter().map(|one| (one.name.clone(), Some(Figures::new()))).collect();
    for contender in (0..rounds).flat_map(|_| contenders) {
        let Some(Some(so_far)) = best.get_mut(&contender.name) else { continue };
        if !options.quick {
            warm_free_memory(row);
        }
        let outcome = contender.run(row, &folder, overrides);
        ensure!(!stop.load(Ordering::Relaxed), "interrupted");
        match outcome {
            Ok(figures) => figures.into_iter().for_each(|(figure, value)| {
                so_far.entry(figure).and_modify(|least| *least = least.min(value)).or_insert(value);
            }),
            Err(error) if contender.is_adio() => return Err(error.context(format!("adio failed on {}", row.name))),
            Err(error) => {
                let reason = error.to_string();
                eprintln!("{:16}  {}: {}", row.name, contender.name, reason.lines().next().unwrap_or_default());
                best.insert(contender.name.clone(), None);
            }
        }
    }
    let adio = best.remove("adio").flatten().expect("adio runs in every row");
    Ok(Measured { row: *row, adio, peers: best })
}

/// A virtual machine may hand idle memory back to its host. The first write to it then costs more than the I/O, and
/// whoever follows a slow contender would pay that in every round.
fn warm_free_memory(row: &Row) {
    // The data, the file, and what is read back.
    let mib = (3 * row.mib as usize).max(1024);
    std::hint::black_box(vec![1u8; mib << 20]);
}

fn publish(measured: &[Measured], peers: &[Contender], options: &Options) -> Result<ExitCode> {
    let peers: Vec<_> = peers.iter().map(|peer| peer.name.clone()).collect();
    let sizes =
        if options.quick { "tiny files, so the figures mean little" } else { "nodes-* and slow-* are simulated" };
    let setting = format!("adio on {}, against {}; {sizes}", adio_engine::HOST, peers.join(", "));
    let table = format!("{setting}.\n\n{}", results::table(measured, &peers));
    println!("\n{table}");
    if let Some(folder) = &options.output {
        fs::write(folder.join("results.md"), table)?;
        fs::write(folder.join("speedup.svg"), results::chart(measured, setting).to_svg()?)?;
        println!("The table and the chart are in {}.", folder.display());
    }
    let misses: Vec<_> = measured.iter().flat_map(Measured::misses).collect();
    match misses.is_empty() {
        _ if options.quick => println!("every byte checked"),
        true => println!("every target met"),
        false => println!("short: {}", misses.join(", ")),
    }
    Ok(if options.quick || misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
