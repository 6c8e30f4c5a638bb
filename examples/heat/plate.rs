//! The numerics: Jacobi steps on a plate whose columns are dealt to the ranks in blocks.

use adio::BlockCyclic;
use adio::mpi::point_to_point::send_receive_into;
use adio::mpi::topology::SimpleCommunicator;
use adio::mpi::traits::Communicator;

/// The columns in a block.
const BLOCK: usize = 8;
/// The temperature left of the plate. Beyond the other edges it is 0.
const HOT: f64 = 100.0;

/// One rank's columns of a square plate. Their temperatures lie one column after the other.
pub struct Plate<'a> {
    world: &'a SimpleCommunicator,
    side: usize,
    pub cells: BlockCyclic<2>,
    /// The same share of a single row.
    pub row: BlockCyclic<1>,
}

impl<'a> Plate<'a> {
    pub fn new(world: &'a SimpleCommunicator, side: usize) -> adio::Result<Self> {
        let (rank, ranks) = (world.rank() as usize, world.size() as usize);
        let cells = BlockCyclic::new([side, side], [side, BLOCK], [1, ranks], rank)?;
        Ok(Self { world, side, cells, row: BlockCyclic::new([side], [BLOCK], [ranks], rank)? })
    }

    pub fn cold(&self) -> Vec<f64> {
        vec![0.0; self.cells.shape().iter().product()]
    }

    pub fn middle_row(&self, cells: &[f64]) -> Vec<f64> {
        cells.chunks(self.side).map(|column| column[self.side / 2]).collect()
    }

    /// The temperatures so many `steps` later. Collective.
    pub fn after(&self, steps: u64, cells: &[f64]) -> Vec<f64> {
        (0..steps).fold(cells.to_vec(), |now, _| self.step(&now))
    }

    fn step(&self, cells: &[f64]) -> Vec<f64> {
        let (side, ranks) = (self.side, self.world.size() as usize);
        let (from_left, from_right) = (self.pass_on(cells, BLOCK - 1, 1), self.pass_on(cells, 0, -1));
        let (hot, cold) = (vec![HOT; side], vec![0.0; side]);
        let halo_of = |column: usize| column / BLOCK / ranks * side;
        let mut next = Vec::with_capacity(cells.len());
        for (own, column) in self.cells.indices(1).enumerate() {
            let left = match column {
                0 => &hot,
                _ if column % BLOCK == 0 => &from_left[halo_of(column - 1)..],
                _ => &cells[(own - 1) * side..],
            };
            let right = match column + 1 {
                beyond if beyond == side => &cold,
                neighbour if neighbour % BLOCK == 0 => &from_right[halo_of(neighbour)..],
                _ => &cells[(own + 1) * side..],
            };
            let at = |row: usize| if row < side { cells[own * side + row] } else { 0.0 };
            next.extend((0..side).map(|row| (left[row] + right[row] + at(row.wrapping_sub(1)) + at(row + 1)) / 4.0));
        }
        next
    }

    /// Sends this `column` of each block to the rank so many places `onward`, and returns what comes from the other side.
    fn pass_on(&self, cells: &[f64], column: usize, onward: i32) -> Vec<f64> {
        let (rank, ranks) = (self.world.rank(), self.world.size());
        let [to, from] = [onward, -onward].map(|by| self.world.process_at_rank((rank + by).rem_euclid(ranks)));
        let sent: Vec<f64> = cells.chunks(self.side).skip(column).step_by(BLOCK).flatten().copied().collect();
        let mut received = vec![0.0; self.side.div_ceil(BLOCK * ranks as usize) * self.side];
        send_receive_into(&sent[..], &to, &mut received[..], &from);
        received
    }
}
