//! A heat solver that writes its checkpoints while it computes, and goes on from the last one after a kill.
//!
//! `mpiexec -n 4 heat [SIDE [STEPS [INTERVAL]]]` heats one edge of a square plate. A restart may have any number of ranks.
//!
//! | File | Holds |
//! |---|---|
//! | `heat.state` | a header, and two slots for the plate in Fortran order; the header names the one that is whole |
//! | `heat.history` | the plate's middle row at each checkpoint |

mod plate;

use std::error::Error;
use std::process::ExitCode;

use adio::mpi::topology::SimpleCommunicator;
use adio::mpi::traits::{Communicator, Root};
use adio::{File, Order, Position, bytemuck};
use plate::Plate;

/// The plate's side, the step of the last whole checkpoint, and the number of checkpoints so far.
type Header = [u64; 3];

fn main() -> ExitCode {
    let universe = adio::mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let Err(error) = solve(&world) else { return ExitCode::SUCCESS };
    eprintln!("heat: {error}");
    // One rank's I/O can fail alone, and the others would wait for it.
    if error.is::<adio::Error>() {
        world.abort(1);
    }
    ExitCode::FAILURE
}

fn solve(world: &SimpleCommunicator) -> Result<(), Box<dyn Error>> {
    let [side, steps, interval] = arguments().ok_or("usage: heat [SIDE [STEPS [INTERVAL]]], all above 0")?;
    let (plate, is_first) = (Plate::new(world, side as usize)?, world.rank() == 0);

    let mut state = File::options().read(true).write(true).create(true).statistics(true).open(world, "heat.state")?;
    let mut header = Header::default();
    if is_first {
        state.read_at(0, bytemuck::bytes_of_mut(&mut header))?;
    }
    world.process_at_rank(0).broadcast_into(&mut header);
    let [stored_side, mut step, mut checkpoints] = header;
    if checkpoints > 0 && stored_side != side {
        return Err(format!("heat.state holds a plate with a side of {stored_side}, not {side}").into());
    }

    // The filetype repeats, so the view has this rank's cells of one slot, and then those of the other.
    let mut slots =
        state.view_through::<f64>(size_of::<Header>() as u64, &plate.cells.datatype::<f64>(Order::Fortran)?)?;
    let mut now = plate.cold();
    let cells = now.len() as u64;
    if checkpoints > 0 {
        if slots.read_all((checkpoints - 1) % 2 * cells, &mut now)? < now.len() {
            return Err(adio::Error::new(adio::ErrorKind::Io, "heat.state is too short").into());
        }
        if is_first {
            println!("restarting at step {step}");
        }
    }

    // A job that was killed may have added a row without finishing its checkpoint.
    let mut history = File::options().append(true).create(true).open(world, "heat.history")?;
    history.set_size(checkpoints * side * size_of::<f64>() as u64)?;
    let mut rows = history.view_through::<f64>(0, &plate.row.datatype::<f64>(Order::C)?)?;

    let stride_from = |step: u64| interval.min(steps.saturating_sub(step));
    now = plate.after(stride_from(step), &now);
    while step < steps {
        step += stride_from(step);
        let row = plate.middle_row(&now);
        now = adio::scope(|scope| {
            let mut writes = vec![
                scope.iwrite_all(&mut slots, checkpoints % 2 * cells, &now)?,
                scope.iwrite_all(&mut rows, Position::Next, &row)?,
            ];
            // The solver goes on from the very cells that are being written.
            let later = plate.after(stride_from(step), &now);
            // A failure shows as soon as either write ends.
            while let Some(index) = adio::wait_any(&writes)? {
                writes.swap_remove(index).wait()?;
            }
            Ok::<_, adio::Error>(later)
        })?;

        // The header may name only what is durable, and must be so itself before the other slot is overwritten.
        rows.sync()?;
        slots.sync()?;
        checkpoints += 1;
        if is_first {
            slots.file().write_at(0, bytemuck::bytes_of::<Header>(&[side, step, checkpoints]))?;
        }
        slots.sync()?;
        if is_first {
            println!("checkpoint at step {step}");
        }
    }

    let adio::Statistics { written, blocked, open, .. } = state.statistics()?;
    if is_first {
        println!("wrote {} bytes of state, blocked for {blocked:.1?} of {open:.1?}", written.bytes);
    }
    history.close()?;
    Ok(state.close()?)
}

fn arguments() -> Option<[u64; 3]> {
    let mut numbers = [512, 1000, 100];
    for (index, word) in std::env::args_os().skip(1).enumerate() {
        *numbers.get_mut(index)? = word.to_str()?.parse().ok().filter(|&number| number > 0)?;
    }
    Some(numbers)
}
