//! Byte offsets beside a view, and appending.

use std::io::SeekFrom;

use adio::ErrorKind::{Argument, ReadOnly};
use adio::Position::{Next, Shared};
use adio::{File, subarray};

use super::{assert_fails, job, stored, with_world};

#[test]
fn a_header_is_reached_past_the_view_and_moves_no_pointer() {
    job(2).run_body(with_world(|world, rank| {
        let options = File::options().read(true).write(true).create(true).external32(true);
        let mut file = options.open(world, "table").unwrap();
        let mut column = file.view_through::<u16>(3, &subarray::<u16, 1>([2], [1], [rank]).unwrap()).unwrap();
        column.write_all(Next, &[0x0100 + rank as u16]).unwrap();
        if rank == 1 {
            column.file().write_at(0, b"abc").unwrap();
        }
        assert_eq!(column.byte_offset(column.seek(SeekFrom::Current(0)).unwrap()).unwrap(), 7 + 2 * rank as u64);
        column.sync().unwrap();

        let mut bytes = [9; 8];
        assert_eq!(column.file().read_at(1, &mut bytes).unwrap(), 6);
        assert_eq!(bytes, [b'b', b'c', 1, 0, 1, 1, 9, 9]);
        assert_fails(file.write_at(u64::MAX, b"far"), Argument, "table");
        file.close().unwrap();

        let file = File::open(world, "table").unwrap();
        assert_fails(file.write_at(0, b"x"), ReadOnly, "table");
        file.close().unwrap();
    }));
}

/// Under `relaxed`, neither node sees what the other has written.
#[test]
fn each_view_appends_after_what_any_node_has_written() {
    job(2).nodes(2).hint("adio_cache", "relaxed").hint("adio_cache_flush", "onclose").run_body(with_world(
        |world, rank| {
            let column = subarray::<i32, 1>([2], [1], [rank]).unwrap();
            for first in [0, 6] {
                let mut file = File::options().append(true).create(true).open(world, "log").unwrap();
                file.view_through::<i32>(0, &column).unwrap().write_all(Next, &[first + rank as i32]).unwrap();
                // Only the second node writes, and does not wait for that.
                let request =
                    file.view::<i32>(0).unwrap().iwrite(Next, vec![first + 2, first + 3].split_off(2 - 2 * rank));
                file.view::<i32>(0).unwrap().write_all(Shared, &[first + 4 + rank as i32]).unwrap();
                request.unwrap().wait().unwrap();
                file.close().unwrap();
            }
            assert_eq!(stored("log"), Vec::from_iter(0..12));
        },
    ));
}
