//! Tests that run other programs: C, Fortran, Python, `adio` and `coll_perf`.

mod between_nodes;
mod binding;
mod cache;
mod cache_path;
mod cache_sharing;
mod campaign;
mod cases;
mod check_nodes;
mod checkpoints;
mod clients;
mod cluster;
mod coll_perf;
mod conformance;
mod datatypes;
mod deeper;
mod drivers;
mod habits;
mod harness;
mod heat;
mod install;
mod man_pages;
mod model;
#[cfg(mpich)]
mod nfs;
mod perfetto;
mod plugin_features;
mod plugins;
mod rebuild;
mod site;
mod statistics;
mod yardstick;
