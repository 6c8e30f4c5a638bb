//! What is measured between nodes, and the targets.

use adio_tests::Store;

use crate::rows::{AHEAD, Client, Row, row};

/// The row whose best times are a store's floor.
pub const FLOOR_ROW: &str = "contig";
pub const RANKS_A_NODE: usize = 2;
pub const STORES: [Store; 3] = [Store::Slow, Store::Gluster, Store::MooseFs];

/// Figures that are only shown.
const NO_TARGET: &[(&str, f64)] = &[("write", 0.0), ("read", 0.0)];
const SHOWN: &[(&str, f64)] = &[("blocked", 0.0)];
const STRIDED: &[(&str, f64)] = &[("write", 1.2), ("read", 1.1)];
const INDEPENDENT: &[(&str, f64)] = &[("write", 0.7), ("read", 0.85)];
/// Spilled bytes cross the network three times.
const FULL_CACHE: &[(&str, f64)] = &[("write", 4.0)];

const IOR_HARD: &str = "turns strided run=47008 adio_cache=relaxed";

const ON_SLOW: &[Row] = &[
    row(FLOOR_ROW, "collective contiguous", NO_TARGET).mib(32),
    near_the_floor("block3d", "collective block3d", STRIDED),
    near_the_floor("fine", "collective strided run=64", STRIDED),
    near_the_floor("columns", "collective columns", STRIDED),
    row("iwrite-all", "overlap block3d compute=0.6", &[("blocked", 10.0)]).mib(32).with_progress_thread(),
    row("iwrite-all-fine", "overlap strided run=64 compute=0.6", &[("blocked", 10.0)]).mib(32).with_progress_thread(),
    row("open", "open contiguous", &[("total", 1.0)]).mib(2),
    near_the_floor("fine-relaxed", "collective strided run=64 adio_cache=relaxed", &[("write", 1.5), ("read", 1.25)]),
    near_the_floor("ior-hard", IOR_HARD, &[("write", 1.5), ("read", 1.5)]),
    near_the_floor("turns-4k", "turns strided run=4096 adio_cache=relaxed", &[("write", 1.5), ("read", 2.5)]),
    near_the_floor("stream-4k", "stream strided run=4096 adio_cache=relaxed", &[("write", 1.5), ("read", 1.5)]),
    near_the_floor("turns-100", "turns strided run=104 adio_cache=relaxed", &[("write", 2.0), ("read", 2.0)]),
    near_the_floor("turns-1k", "turns strided run=1000 adio_cache=relaxed", &[("write", 2.0), ("read", 2.0)]),
    near_the_floor("turns-20k", "turns strided run=20000 adio_cache=relaxed", &[("write", 2.0), ("read", 2.0)]),
    near_the_floor("turns-300k", "turns strided run=300000 adio_cache=relaxed", &[("write", 2.0), ("read", 2.0)]),
    near_the_floor("stream-100", "stream strided run=104 adio_cache=relaxed", &[("write", 2.0), ("read", 2.0)]),
    near_the_floor("full-100", "turns strided run=104 adio_cache=relaxed adio_cache_size=4M", FULL_CACHE),
    near_the_floor("full-4k", "turns strided run=4096 adio_cache=relaxed adio_cache_size=4M", FULL_CACHE),
    near_the_floor("full-ior-hard", "turns strided run=47008 adio_cache=relaxed adio_cache_size=4M", FULL_CACHE),
    near_the_floor("turns-all-4k", "turns-all strided run=4096 adio_cache=enable", &[("write", 3.0), ("read", 3.0)]),
    row("checkpoints", "checkpoints-late block3d files=3 compute=0.6 adio_cache=enable", &[("blocked", 8.0)]).mib(32),
    row(
        "checkpoints-alone",
        "checkpoints-alone contiguous files=3 compute=0.6 adio_cache=relaxed",
        &[("blocked", 10.0)],
    )
    .mib(32),
    row("deferred", "checkpoints block3d files=3 compute=0.6 adio_cache=enable adio_cache_close=deferred", SHOWN)
        .mib(32),
    row(
        "deferred-2-copies",
        "checkpoints block3d files=3 compute=0.6 adio_cache=enable adio_cache_close=deferred adio_cache_copies=2",
        SHOWN,
    )
    .mib(32),
];

const fn near_the_floor(name: &'static str, arguments: &'static str, floors: &'static [(&'static str, f64)]) -> Row {
    row(name, arguments, floors).mib(32).against_floor()
}

const ON_GLUSTER_AND_MOOSEFS: &[Row] = &[
    row(FLOOR_ROW, "collective contiguous", NO_TARGET).mib(128),
    row("block3d", "collective block3d", &[("write", 1.3), ("read", 1.0)]).mib(128),
    row("fine", "collective strided run=64", &[("write", 2.0), ("read", 2.0)]).mib(128),
    row("columns", "collective columns", &[("write", 2.5), ("read", 2.5)]).mib(128).against_floor(),
    row("holes", "update holes run=256", &[("write", 1.0)]).mib(32),
    row("independent", "independent strided run=256", INDEPENDENT).mib(16),
    row("ior-hard-plain", "turns strided run=47008", &[("write", 0.85), ("read", 0.85)]).mib(128),
    row("ior-hard-late", "turns strided run=47008 late=0.2 adio_cache=relaxed", NO_TARGET).mib(128),
    row("ior-hard-all", "turns-all strided run=47008", NO_TARGET).mib(128),
];

const ON_MOOSEFS: &[Row] = &[row("ior-hard", IOR_HARD, &[("write", 1.1), ("read", 1.0)]).mib(128)];

const ON_GLUSTER: &[Row] = &[
    row("ior-hard", IOR_HARD, &[("write", 1.5), ("read", 1.0)]).mib(128),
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

/// The rows of a store on so many `nodes`, with its floor first. The sizes above are those for two.
pub fn of(store: Store, nodes: u32) -> Vec<Row> {
    let rows = match store {
        Store::Slow => ON_SLOW.to_vec(),
        Store::Gluster => [ON_GLUSTER_AND_MOOSEFS, ON_GLUSTER].concat(),
        Store::MooseFs => [ON_GLUSTER_AND_MOOSEFS, ON_MOOSEFS].concat(),
        Store::Nfs3 | Store::Nfs4 => Vec::new(),
    };
    rows.into_iter()
        .map(|row| Row { cluster: Some(store), ranks: RANKS_A_NODE * nodes as usize, mib: row.mib / 2 * nodes, ..row })
        .collect()
}
