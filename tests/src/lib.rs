//! The harness: builds adio and test programs, and runs them under `mpiexec`. `README.md` shows its use.
//!
//! Everything here panics on failure, with the command and its output.

mod built;
mod cluster;
mod dying;
mod guest;
mod host;
mod job;
mod outcome;
mod program;
mod slowfs;

pub use built::{adio, coll_perf, heat, library, mirror_plugin, repository};
pub use cluster::{Cluster, Store};
pub use guest::in_guest;
pub use host::{Family, Host, host};
pub use job::Job;
pub use outcome::Outcome;
pub use program::{Program, pkg_config};
pub use slowfs::SlowFs;
