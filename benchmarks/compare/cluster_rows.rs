//! What is measured between nodes, and the targets.

use adio_tests::Store;

use crate::rows::{AHEAD, Client, Row, row};

/// The row whose best times are a store's floor.
pub const FLOOR_ROW: &str = "contig";
pub const STORES: [Store; 3] = [Store::Slow, Store::Gluster, Store::MooseFs];

/// Figures that are only shown.
const NO_TARGET: &[(&str, f64)] = &[("write", 0.0), ("read", 0.0)];
const NEAR_THE_FLOOR: &[(&str, f64)] = &[("write", 1.2), ("read", 1.1)];
const INDEPENDENT: &[(&str, f64)] = &[("write", 0.7), ("read", 0.85)];

const ON_SLOW: &[Row] = &[
    row(FLOOR_ROW, "collective contiguous", NO_TARGET).mib(32),
    row("block3d", "collective block3d", NEAR_THE_FLOOR).mib(32).against_floor(),
    row("fine", "collective strided run=64", NEAR_THE_FLOOR).mib(32).against_floor(),
    row("columns", "collective columns", NEAR_THE_FLOOR).mib(32).against_floor(),
    row("iwrite-all", "overlap block3d compute=0.6", &[("blocked", 10.0)]).mib(32).with_progress_thread(),
    row("iwrite-all-fine", "overlap strided run=64 compute=0.6", &[("blocked", 10.0)]).mib(32).with_progress_thread(),
    row("open", "open contiguous", &[("total", 1.0)]).mib(2),
];

const ON_GLUSTER_AND_MOOSEFS: &[Row] = &[
    row(FLOOR_ROW, "collective contiguous", NO_TARGET).mib(128),
    row("block3d", "collective block3d", &[("write", 1.3), ("read", 1.0)]).mib(128),
    row("fine", "collective strided run=64", &[("write", 2.0), ("read", 2.0)]).mib(128),
    row("columns", "collective columns", &[("write", 2.5), ("read", 2.5)]).mib(128).against_floor(),
    row("holes", "update holes run=256", &[("write", 1.0)]).mib(32),
    row("independent", "independent strided run=256", INDEPENDENT).mib(16),
    row("ior-hard-plain", "turns strided run=47008", &[("write", 0.85), ("read", 0.85)]).mib(128),
    row("ior-hard-all", "turns-all strided run=47008", NO_TARGET).mib(128),
];

const ON_GLUSTER: &[Row] = &[
    row("pnetcdf", "pnetcdf boxes", AHEAD).mib(128).through(Client::PnetCdf),
    // ROMIO's sieved writes lose bytes here.
    row("pnetcdf-independent", "pnetcdf-independent dealt-rows", INDEPENDENT)
        .mib(16)
        .through(Client::PnetCdf)
        .romio_hint("romio_ds_write=disable"),
    row("hdf5", "hdf5 boxes", AHEAD).mib(128).through(Client::Hdf5),
    row("block3d-x10", "collective block3d", NO_TARGET).mib(1280),
    row("fine-x10", "collective strided run=64", NO_TARGET).mib(1280),
];

/// The rows of a store, with its floor first.
pub fn of(store: Store) -> Vec<Row> {
    let rows = match store {
        Store::Slow => ON_SLOW.to_vec(),
        Store::Gluster => [ON_GLUSTER_AND_MOOSEFS, ON_GLUSTER].concat(),
        Store::MooseFs => ON_GLUSTER_AND_MOOSEFS.to_vec(),
        Store::Nfs3 | Store::Nfs4 => Vec::new(),
    };
    rows.into_iter().map(|row| Row { cluster: Some(store), ranks: 4, ..row }).collect()
}
