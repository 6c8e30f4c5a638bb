//! Requests and files that are dropped, forgotten or kept too long lose nothing.

use std::path::PathBuf;
use std::sync::Arc;

use adio::ErrorKind::{NoSpace, Unsupported};
use adio::File;
use adio::mpi::traits::Communicator;

use super::{assert_fails, job, on_slow_store, stored, with_world};

#[test]
fn a_buffer_lives_until_its_transfer_ends() {
    /// Checks, as it goes, that the file has its elements.
    struct Witness([i32; 2], PathBuf);
    impl AsRef<[i32]> for Witness {
        fn as_ref(&self) -> &[i32] {
            &self.0
        }
    }
    impl Drop for Witness {
        fn drop(&mut self) {
            assert_eq!(stored(&self.1), self.0);
        }
    }
    on_slow_store(|store, backing| {
        let universe = adio::mpi::initialize().unwrap();
        let mut file = File::create(&universe.world(), store.join("file")).unwrap();
        let view = file.view::<i32>(0).unwrap();
        drop(view.iwrite(0, Witness([1, 2], backing.join("file"))).unwrap());

        let shared = Arc::<[i32]>::from([3, 4]);
        std::mem::forget(view.iwrite(2, shared.clone()).unwrap());
        drop(view.iwrite(4, shared.clone()).unwrap());
        file.close().unwrap();
        assert_eq!(Arc::strong_count(&shared), 2, "only the forgotten request keeps its buffer");
        assert_eq!(stored(backing.join("file")), [1, 2, 3, 4, 3, 4]);
    });
}

#[test]
fn an_error_is_told_once_and_the_buffer_comes_back() {
    on_slow_store(|store, backing| {
        let universe = adio::mpi::initialize().unwrap();
        let mut file = File::create(&universe.world(), store.join("full")).unwrap();
        let mut view = file.view::<i32>(0).unwrap();
        let while_full = |write: &dyn Fn()| {
            std::fs::write(backing.join(".fail"), (nix::errno::Errno::ENOSPC as i32).to_string()).unwrap();
            write();
            std::fs::remove_file(backing.join(".fail")).unwrap();
        };
        while_full(&|| {
            let request = view.iwrite(0, vec![1, 2]).unwrap();
            assert_fails(request.wait(), NoSpace, "full");
            assert_eq!(request.into_buffer(), [1, 2]);
        });
        view.sync().unwrap();
        while_full(&|| drop(view.iwrite(0, [3]).unwrap()));
        assert_fails(file.close(), NoSpace, "full");
    });
}

#[test]
fn a_file_that_one_rank_drops_is_closed_with_mpi() {
    job(2).run_body(|| {
        let universe = adio::mpi::initialize().unwrap();
        let rank = universe.world().rank();
        let cached = File::options().hint("adio_cache", "enable").hint("adio_cache_flush", "onclose");
        let mut file = cached.write(true).create(true).open(&universe.world().duplicate(), "left").unwrap();
        let request = file.view::<i32>(0).unwrap().iwrite_all(rank as u64, [rank + 1]).unwrap();
        let kept = (rank == 0).then_some(file);
        drop(universe);

        assert_eq!(stored("left"), [1, 2]);
        assert_fails(request.wait(), Unsupported, "finalised");
        assert_eq!(request.into_buffer(), [rank + 1]);
        if let Some(mut file) = kept {
            assert_fails(file.view::<i32>(0), Unsupported, "left: MPI has been finalised");
            assert_fails(file.close(), Unsupported, "finalised");
        }
    });
}

#[test]
fn a_request_outlives_its_file_and_its_datatype() {
    job(1).run_body(with_world(|world, _| {
        let options = File::options().read(true).write(true).create(true).delete_on_close(true);
        let mut file = options.open(world, "brief").unwrap();
        file.view::<i32>(0).unwrap().write(0, &[1, 2, 3, 4]).unwrap();
        let view = file.view_through::<i32>(0, &adio::subarray::<i32, 1>([2], [1], [1]).unwrap()).unwrap();
        let request = view.iread(0, vec![0; 3]).unwrap();
        file.close().unwrap();
        assert!(!std::fs::exists("brief").unwrap());
        assert_eq!(request.test().unwrap(), Some(2));
        assert_eq!(request.into_buffer(), [2, 4, 0]);
    }));
}
