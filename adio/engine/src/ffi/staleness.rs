//! Stops the build if mpi-sys was built for another MPI.
//!
//! That happens in other workspaces, which do not inherit our `[patch]` of the probe.

// What the other family's header leaves undefined. The glob import below hides those that mpi-sys does define.
#![allow(dead_code)]
const MPICH_VERSION: &[u8] = b"\0";
const OMPI_MAJOR_VERSION: u32 = 0;
const OMPI_MINOR_VERSION: u32 = 0;
const OMPI_RELEASE_VERSION: u32 = 0;

const _: () = {
    use mpi::ffi::*;
    let ours = numbers(env!("ADIO_HOST_VERSION").as_bytes());
    let theirs = if cfg!(mpich) {
        numbers(MPICH_VERSION)
    } else {
        [OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION]
    };
    assert!(
        ours[0] == theirs[0] && ours[1] == theirs[1] && ours[2] == theirs[2],
        concat!(
            "mpi-sys was built for another MPI than ",
            env!("ADIO_HOST"),
            ": run `cargo clean -p mpi-sys` (with --release for that profile) and build again"
        )
    );
};

/// The first three numbers of a version such as "4.0.2".
const fn numbers(mut version: &[u8]) -> [u32; 3] {
    let (mut numbers, mut field) = ([0; 3], 0);
    while let [byte, rest @ ..] = version {
        match byte {
            b'0'..=b'9' => numbers[field] = numbers[field] * 10 + (*byte - b'0') as u32,
            b'.' if field < 2 => field += 1,
            _ => break,
        }
        version = rest;
    }
    numbers
}
