//! `make bench` and `make bench-cluster`: times `libadio_mpi.so` beside ROMIO and OMPIO, on the C program in
//! `yardstick/`.

mod cluster_rows;
mod contender;
mod mpi;
mod options;
mod results;
mod rows;
mod site;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::contender::{Contender, Figures, Layer, Overrun};
use crate::mpi::Mpi;
use crate::options::Options;
use crate::results::{Dropout, Measured};
use crate::rows::Row;
use crate::site::Site;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let rows = options.rows()?;
    // An interrupted run still unmounts the slow store and removes its files.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    if let Some(folder) = &options.output {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let work = tempfile::TempDir::with_prefix("adio-bench-")?;
    let library = match &options.library {
        Some(path) => path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?,
        None => adio_tests::library().to_owned(),
    };
    let adio = Contender { mpi: Mpi::find(&adio_tests::host().mpicc, work.path())?, layer: Layer::Adio(library) };
    let peers = peers(&adio.mpi, &options, work.path())?;

    let (mut site, mut measured) = (Site::new(work.path()), Vec::new());
    for row in &rows {
        if !adio.takes_part_in(row) {
            eprintln!("{:30}  left out: it cannot run on {}", row.label(), adio.mpi.name());
            continue;
        }
        let able = peers.iter().filter(|peer| peer.takes_part_in(row) && (peer.mpi == adio.mpi || !row.against_host));
        let mut result = measure(row, &able.chain([&adio]).collect::<Vec<_>>(), &options, &mut site, &interrupted)?;
        result.find_floor(&measured);
        eprintln!("{}", result.summary());
        measured.push(result);
    }
    ensure!(!measured.is_empty(), "no row ran");
    publish(&measured, &adio.mpi, &peers, &options)
}

fn peers(host: &Mpi, options: &Options, work: &Path) -> Result<Vec<Contender>> {
    let mut mpis = vec![host.clone()];
    for mpicc in &options.peers {
        let mpi = Mpi::find(mpicc, work)?;
        mpis.extend(Some(mpi).filter(|mpi| mpis.iter().all(|known| known.name() != mpi.name())));
    }
    let is_wanted = |peer: &Contender| !options.without.iter().any(|name| peer.name().to_lowercase().starts_with(name));
    Ok(mpis.iter().flat_map(Contender::all_of).filter(is_wanted).collect())
}

fn measure(
    row: &Row,
    contenders: &[&Contender],
    options: &Options,
    site: &mut Site,
    stop: &AtomicBool,
) -> Result<Measured> {
    let overrides = if options.quick { &["mib=4", "compute=0.01", "trips=10"][..] } else { &[] };
    // A program that does not compile is no fault of a layer.
    for contender in contenders {
        contender.mpi.yardstick(row.client)?;
    }
    let mut best: BTreeMap<_, _> = contenders.iter().map(|one| (one.name(), Ok(Figures::new()))).collect();
    for contender in (0..options.rounds(row)).flat_map(|_| contenders) {
        let Some(Ok(so_far)) = best.get_mut(&contender.name()) else { continue };
        if !options.quick {
            warm_free_memory(row);
        }
        let outcome = contender.run(row, site, overrides);
        ensure!(!stop.load(Ordering::Relaxed), "interrupted");
        match outcome {
            Ok(figures) => figures.into_iter().for_each(|(figure, value)| {
                so_far.entry(figure).and_modify(|least| *least = least.min(value)).or_insert(value);
            }),
            Err(error) => {
                let report = format!("{error:#}");
                let brief = error.to_string();
                let reason = if contender.is_adio() { &report } else { brief.lines().next().unwrap_or_default() };
                eprintln!("{:30}  {}: {reason}", row.label(), contender.name());
                let dropout = if error.is::<Overrun>() { Dropout::Overran } else { Dropout::Failed };
                best.insert(contender.name(), Err(dropout));
                site.clear();
            }
        }
    }
    let adio = best.remove("adio").expect("adio runs in every row");
    Ok(Measured { row: *row, adio, peers: best, floor: Figures::new() })
}

/// A virtual machine may hand idle memory back to its host. The first write to it then costs more than the I/O, and
/// whoever follows a slow contender would pay that in every round.
fn warm_free_memory(row: &Row) {
    // The data, the file, and what is read back.
    let mib = (3 * row.mib as usize).max(1024);
    std::hint::black_box(vec![1u8; mib << 20]);
}

fn publish(measured: &[Measured], host: &Mpi, peers: &[Contender], options: &Options) -> Result<ExitCode> {
    let has_run = |name: &String| measured.iter().any(|row| row.peers.contains_key(name));
    let peers: Vec<_> = peers.iter().map(Contender::name).filter(has_run).collect();
    let remark = match options.cluster {
        _ if options.quick => "tiny files, so the figures mean little".into(),
        true => format!("{} nodes of two ranks on one machine", options.nodes),
        false => "nodes-* and slow-* are simulated".into(),
    };
    let against = if peers.is_empty() { "alone".into() } else { format!("against {}", peers.join(", ")) };
    let setting = format!("adio on {}, {against}; {remark}", host.name());
    let table = format!("{setting}.\n\n{}", results::table(measured, &peers, options.cluster));
    println!("\n{table}");
    if let Some(folder) = &options.output {
        fs::write(folder.join("results.md"), table)?;
        fs::write(folder.join("speedup.svg"), results::chart(measured, setting).to_svg()?)?;
        println!("The table and the chart are in {}.", folder.display());
    }
    let held = measured.iter().filter(|row| !options.quick || row.adio.is_err());
    let misses: Vec<_> = held.flat_map(Measured::misses).collect();
    match misses.is_empty() {
        true if options.quick => println!("every byte checked"),
        true => println!("every target met"),
        false => println!("short: {}", misses.join(", ")),
    }
    Ok(if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
