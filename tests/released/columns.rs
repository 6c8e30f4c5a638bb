//! Each rank writes its own column of a matrix with four rows.

use adio::mpi::traits::Communicator;

pub(crate) fn main() -> adio::Result<()> {
    let universe = adio::mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    let values = [0, 10, 20, 30].map(|row| (row + rank) as f64);
    let column = adio::subarray::<f64, 2>([4, ranks], [4, 1], [0, rank])?;

    let mut file = adio::File::create(&world, "matrix.bin")?;
    let request = file.view_through::<f64>(0, &column)?.iwrite_all(0, values)?;
    // Compute here, while the write goes on.
    request.wait()?;
    file.close()
}
