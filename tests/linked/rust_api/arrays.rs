//! Block-cyclic shares and subarrays, in both orders.

use std::array::from_fn;

use adio::ErrorKind::Argument;
use adio::{BlockCyclic, File, Order, subarray_in};

use super::{assert_fails, job, stored, with_world};

/// The place in the file of each element of `share`, in the share's own order.
fn places<const N: usize>(share: &BlockCyclic<N>, array: [usize; N], order: Order) -> Vec<i32> {
    let slowest_first = (0..N).map(|axis| if order == Order::C { axis } else { N - 1 - axis });
    let places = slowest_first.fold(vec![0], |outer, axis| {
        outer.iter().flat_map(|outer| share.indices(axis).map(move |index| outer * array[axis] + index)).collect()
    });
    places.into_iter().map(|place| place as i32).collect()
}

/// One process writes each rank's share of two arrays in a row.
fn assert_shares_fill_their_array<const N: usize>(file: &mut File, random: &mut fastrand::Rng) {
    let [array, block, grid] = [9, 11, 3].map(|most| from_fn::<_, N, _>(|_| random.usize(1..=most)));
    let (order, total) = (random.choice([Order::C, Order::Fortran]).unwrap(), array.iter().product::<usize>() as i32);
    let mut written = 0;
    file.set_size(0).unwrap();
    for rank in 0..grid.iter().product() {
        let share = BlockCyclic::new(array, block, grid, rank).unwrap();
        let view = file.view_through::<i32>(0, &share.datatype::<i32>(order).unwrap()).unwrap();
        for first in [0, total] {
            let elements = Vec::from_iter(places(&share, array, order).into_iter().map(|place| first + place));
            written += view.write(adio::Position::Next, &elements).unwrap() as i32;
        }
    }
    let case = format!("{array:?} in blocks of {block:?} on {grid:?}, {order:?}");
    assert_eq!((written, stored(file.path())), (2 * total, Vec::from_iter(0..2 * total)), "{case}");
}

#[test]
fn the_hosts_datatype_and_the_indices_agree_on_any_share() {
    job(1).run_body(with_world(|world, _| {
        let (mut file, mut random) = (File::create(world, "array").unwrap(), fastrand::Rng::with_seed(7));
        for _ in 0..60 {
            assert_shares_fill_their_array::<1>(&mut file, &mut random);
            assert_shares_fill_their_array::<2>(&mut file, &mut random);
            assert_shares_fill_their_array::<3>(&mut file, &mut random);
        }
        file.close().unwrap();
    }));
}

#[test]
fn a_subarray_in_fortran_order_lies_by_columns() {
    job(2).run_body(with_world(|world, rank| {
        let row = subarray_in::<i32, 2>(Order::Fortran, [2, 3], [1, 3], [rank, 0]).unwrap();
        let mut file = File::create(world, "rows").unwrap();
        let elements = [1, 2, 3].map(|column| 10 * rank as i32 + column);
        file.view_through::<i32>(0, &row).unwrap().write_all(0, &elements).unwrap();
        file.close().unwrap();
        assert_eq!(stored("rows"), [1, 11, 2, 12, 3, 13]);
    }));
}

#[test]
fn a_distribution_that_would_end_the_program_in_mpi_is_an_error() {
    assert_fails(BlockCyclic::new([4, 4], [2, 0], [1, 1], 0), Argument, "has no elements");
    assert_fails(BlockCyclic::new([4, 4], [2, 2], [2, 2], 4), Argument, "no rank 4");
    assert_fails(BlockCyclic::new([4], [2], [0], 0), Argument, "no rank 0");
    assert_fails(BlockCyclic::new([4, 4], [2, 2], [1 << 20; 2], 0), Argument, "no rank 0");
    assert_fails(BlockCyclic::new([1 << 30], [1 << 30], [4], 0), Argument, "too large");
    assert_eq!(BlockCyclic::new([0, 4], [1, usize::MAX], [2, 1], 0).unwrap().shape(), [0, 4]);
}
