//! The build script of every package that links MPI. The package must depend on `adio-engine` directly.
//!
//! It sets the cfgs `mpich`, `openmpi` and `large_count`, and an rpath to the MPI of the build.

use std::env;

/// Applies what the engine found.
pub fn main() {
    // Without some such line, cargo would run this again after every edit to the package.
    println!("cargo::rerun-if-changed=Cargo.toml");
    let from_engine = |key| {
        env::var(format!("DEP_ADIO_ENGINE_{key}")).expect("a package built with link.rs must depend on adio-engine")
    };
    emit(&from_engine("CFGS"), &from_engine("RPATH"));
}

/// Applies comma-separated `cfgs` and a colon-separated `rpath` to the package being built.
pub fn emit(cfgs: &str, rpath: &str) {
    println!("cargo::rustc-check-cfg=cfg(mpich, openmpi, large_count)");
    for cfg in cfgs.split(',') {
        println!("cargo::rustc-cfg={cfg}");
    }
    if !rpath.is_empty() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{rpath}");
    }
}
