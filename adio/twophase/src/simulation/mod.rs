//! Many ranks' exchanges on one thread. A seed decides the order of all that MPI, workers and cores leave open.

mod scenarios;
mod scheduler;
mod shape;
mod store;
mod wire;
mod workload;
