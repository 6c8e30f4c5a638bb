//! Tests whose own bodies run under `mpiexec`.

mod datatypes;
mod harness;
mod progress;
