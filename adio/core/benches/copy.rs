//! The speed of the copy loops, in GB/s of data: `cargo bench -p adio-core --bench copy`.

use std::hint::black_box;
use std::time::Instant;

use adio_core::access::Access;
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::{Direction, MIB, Result};

fn main() -> Result<()> {
    println!("{:32}{:>16}{:>16}", "", "128 KiB", "64 MiB");
    println!("{:32}{:>8}{:>8}{:>8}{:>8}", "file side / memory side", "write", "read", "write", "read");
    let strided = |len: u64| Layout::run(0, len).map(|run| (run, 2 * len as i64));
    let dense = (Layout::run(0, 1)?, 1);
    let record = Layout::sequence([Layout::run(0, 4), Layout::run(8, 24), Layout::run(40, 2)])?;
    let ghosts = Layout::run(0, 8)?.repeated(8, 24)?.repeated(8, 16 * 24)?.repeated(8, 16 * 16 * 24)?;
    row("contiguous", &dense, &dense)?;
    for len in [4, 8, 20, 24, 64, 96, 200, 1024] {
        row(&format!("{len}-byte runs"), &strided(len)?, &dense)?;
    }
    row("ragged, 1 to 32 bytes", &ragged(1, 32)?, &dense)?;
    row("ragged, 8 to 128 bytes", &ragged(8, 16)?, &dense)?;
    row("ragged, 8 to 512 bytes", &ragged(8, 64)?, &dense)?;
    row("contiguous / structs", &dense, &(record.clone(), 48))?;
    row("contiguous / 3 of 8 bytes", &dense, &(Layout::run(0, 8)?.repeated(3, 16)?, 56))?;
    row("contiguous / blocks with ghosts", &dense, &(ghosts, 16 * 16 * 16 * 24))?;
    row("64-byte runs / structs", &strided(64)?, &(record, 48))?;
    row("64-byte runs / 2048-byte runs", &strided(64)?, &strided(2048)?)
}

/// A list too long for the branch predictor, of runs of 1 to `most` times `unit` bytes; and its extent.
fn ragged(unit: u64, most: u64) -> Result<(Layout, i64)> {
    let (mut state, mut end) = (1u64, 0);
    let list = Layout::sequence((0..100_000).map(|_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (start, len) = (end, unit * (1 + (state >> 33) % most));
        end += 2 * len as i64;
        Layout::run(start, len)
    }))?;
    Ok((list, end))
}

fn row(name: &str, file: &(Layout, i64), memory: &(Layout, i64)) -> Result<()> {
    print!("{name:32}");
    for bytes in [MIB / 8, 64 * MIB] {
        let tiled = |(tile, extent): &(Layout, i64)| tile.repeated(bytes.div_ceil(tile.size()), *extent);
        let (file, layout) = (Footprint::new(&tiled(file)?)?.part(0..bytes), tiled(memory)?);
        let mut window = vec![1u8; file.bounds().end as usize];
        let mut program = vec![2u8; Footprint::new(&layout)?.part(0..bytes).bounds().end as usize];
        // SAFETY: `program` holds that part of the layout, and outlives the buffer.
        let memory = unsafe { Buffer::new(program.as_mut_ptr(), layout) }.part(0..bytes);
        for direction in [Direction::Write, Direction::Read] {
            let access = Access { direction, file: file.clone(), memory: memory.clone() };
            let times = (0..(16 * MIB / bytes).max(3)).map(|_| {
                let start = Instant::now();
                // SAFETY: the window is an exclusive slice.
                unsafe { black_box(&access).copy(window.as_mut_slice().into(), 0) };
                start.elapsed().as_secs_f64()
            });
            print!("{:8.1}", bytes as f64 / times.fold(f64::MAX, f64::min) / 1e9);
        }
    }
    println!();
    Ok(())
}
