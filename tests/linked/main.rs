//! Tests whose own bodies run under `mpiexec`.

mod datatypes;
mod examples;
mod exchange;
mod harness;
mod progress;
mod rust_api;
