//! Tests whose own bodies run under `mpiexec`.

mod harness;
