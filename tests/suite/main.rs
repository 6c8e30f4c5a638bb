//! Tests that run other programs: C, Fortran, Python, `adio` and `coll_perf`.

mod binding;
mod datatypes;
mod harness;
mod plugins;
mod rebuild;
