//! Tests that run other programs: C, Fortran, Python, `adio` and `coll_perf`.

mod between_nodes;
mod binding;
mod cache;
mod cache_sharing;
mod campaign;
mod cases;
mod checkpoints;
mod clients;
mod cluster;
mod coll_perf;
mod conformance;
mod datatypes;
mod drivers;
mod habits;
mod harness;
mod install;
mod man_pages;
mod model;
#[cfg(mpich)]
mod nfs;
mod perfetto;
mod plugins;
mod rebuild;
mod site;
mod statistics;
mod yardstick;
