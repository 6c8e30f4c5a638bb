//! The array, this rank's block of it, and the value of every element.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use mpi::datatype::UserDatatype;

/// One element in so many, or one in each page of the file, also tells which file it belongs to.
const STAMP_EVERY: usize = 1024;

/// The element at `index` of the whole array, in the file with this `number`.
pub fn value(index: usize, number: usize) -> i32 {
    (index + if index.is_multiple_of(STAMP_EVERY) { number } else { 0 }) as i32
}

/// Fails at the first element that is not the one of that index in the file with this `number`.
pub fn check(elements: &[i32], indices: impl Iterator<Item = usize>, number: usize) -> Result<()> {
    indices.zip(elements).try_for_each(|(index, &found)| {
        let expected = value(index, number);
        ensure!(found == expected, "mismatch: element {index} is {found}, and should be {expected}");
        Ok(())
    })
}

/// The `part`th of `parts` stretches of `0..length`, whose lengths differ by one at most.
pub fn stretch(length: usize, part: usize, parts: usize) -> Range<usize> {
    let boundary = |part: usize| part * (length / parts) + part.min(length % parts);
    boundary(part)..boundary(part + 1)
}

/// A rank's share of the array.
pub struct Block {
    array: [usize; 3],
    sides: [Range<usize>; 3],
}

impl Block {
    pub fn new(array: [usize; 3], grid: [usize; 3], rank: usize) -> Result<Self> {
        let fits = array.iter().zip(grid).all(|(&side, ranks)| side >= ranks);
        ensure!(fits, "an array of {array:?} is too small for a grid of {grid:?} ranks");
        let place = [rank / (grid[1] * grid[2]), rank / grid[2] % grid[1], rank % grid[2]];
        let sides = [0, 1, 2].map(|axis| stretch(array[axis], place[axis], grid[axis]));
        let elements = sides.iter().try_fold(1, |product: i32, side| product.checked_mul(side.len().try_into().ok()?));
        elements.context("a rank's block has to be smaller than 8 GiB: use more ranks or a smaller --size")?;
        Ok(Self { array, sides })
    }

    pub fn filetype(&self) -> adio::Result<UserDatatype> {
        let sides = self.sides.each_ref();
        adio::subarray::<i32, 3>(self.array, sides.map(Range::len), sides.map(|side| side.start))
    }

    pub fn len(&self) -> usize {
        self.sides.iter().map(Range::len).product()
    }

    /// Where each of the block's elements lies in the whole array.
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.rows().flatten()
    }

    /// The block's elements in the file with number 0.
    pub fn elements(&self) -> Result<Vec<i32>> {
        let mut elements = Vec::new();
        elements.try_reserve_exact(self.len()).context("no memory for this rank's block")?;
        self.rows().for_each(|row| elements.extend(row.map(|index| value(index, 0))));
        Ok(elements)
    }

    /// Turns the elements of one file into those of another, touching few of them.
    pub fn stamp(&self, elements: &mut [i32], number: usize) {
        for (row, elements) in self.rows().zip(elements.chunks_mut(self.sides[2].len())) {
            for index in (row.start.next_multiple_of(STAMP_EVERY)..row.end).step_by(STAMP_EVERY) {
                elements[index - row.start] = value(index, number);
            }
        }
    }

    fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        let [planes, rows, columns] = &self.sides;
        let starts =
            planes.clone().flat_map(move |z| rows.clone().map(move |y| (z * self.array[1] + y) * self.array[2]));
        starts.map(|start| start + columns.start..start + columns.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uneven_blocks_cover_the_array_once() {
        let blocks = (0..12).map(|rank| Block::new([5, 7, 11], [2, 2, 3], rank).unwrap());
        let mut indices: Vec<_> = blocks.flat_map(|block| block.indices().collect::<Vec<_>>()).collect();
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..5 * 7 * 11));
    }

    #[test]
    fn the_check_tells_one_file_from_another() {
        let block = Block::new([3, 30, 100], [1, 1, 3], 1).unwrap();
        let mut elements = block.elements().unwrap();
        block.stamp(&mut elements, 2);
        check(&elements, block.indices(), 2).unwrap();
        let error = check(&elements, block.indices(), 1).unwrap_err();
        assert_eq!(error.to_string(), "mismatch: element 2048 is 2050, and should be 2049");
    }
}
