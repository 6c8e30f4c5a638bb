//! How the benchmarks show their results.

pub mod chart;
pub mod table;
