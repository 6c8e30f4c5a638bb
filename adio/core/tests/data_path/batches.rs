use std::ops::Range;
use std::sync::{Arc, mpsc};

use adio_core::hints::Hints;
use adio_core::independent::Batcher;
use adio_core::memory::Region;
use adio_core::queue::Operation;
use adio_core::sync::WorkQueue;
use adio_core::{Direction, ErrorKind, Result};

use crate::model::noise;
use crate::store::{Call, Kind, Store};

/// Queues a transfer for each of `ranges` before any can begin. The n-th uses the n-th hundred bytes of `memory`.
fn queue(store: &Arc<Store>, direction: Direction, ranges: &[Range<u64>], memory: &mut [u8]) -> Vec<Result<u64>> {
    let (workers, (go, gone)) = (WorkQueue::new(1), mpsc::channel::<()>());
    workers.spawn(move || Ok(gone.iter().count() as u64));
    let batcher = Batcher::new(store.clone(), Hints::default(), workers);
    // SAFETY: `memory` is borrowed until every ticket has finished.
    let start = |(range, memory): (&Range<u64>, &mut [u8])| unsafe {
        let memory = Region::from_raw(memory.as_mut_ptr(), (range.end - range.start) as usize);
        batcher.start(Operation { direction, offset: range.start, memory })
    };
    let tickets: Vec<_> = ranges.iter().zip(memory.chunks_mut(100)).map(start).collect();
    drop(go);
    tickets.iter().map(|ticket| ticket.wait()).collect()
}

#[test]
fn writes_that_touch_share_a_call() {
    let (store, mut memory) = (Arc::new(Store::new(Kind::Remote, Vec::new())), noise(1, 500));
    let counts = queue(&store, Direction::Write, &[0..10, 10..40, 40..41, 50..60, 5..7], &mut memory);
    assert_eq!(counts.into_iter().collect::<Result<Vec<_>>>().unwrap(), [10, 30, 1, 10, 2]);
    assert_eq!(*store.calls.lock(), [0..41, 50..60, 5..7].map(Call::Write));
    let parts = [0..5, 400..402, 7..10, 100..130, 200..201].map(|part| &memory[part]);
    assert_eq!(*store.bytes.lock(), [&parts.concat(), &[0; 9][..], &memory[300..310]].concat());
}

#[test]
fn reads_share_a_call_across_gaps_and_each_counts_its_own_bytes() {
    let (contents, mut memory) = (noise(1, 100), [0; 400]);
    let store = Arc::new(Store::new(Kind::Remote, contents.clone()));
    let counts = queue(&store, Direction::Read, &[0..10, 30..50, 95..105, 110..120], &mut memory);
    assert_eq!(counts.into_iter().collect::<Result<Vec<_>>>().unwrap(), [10, 20, 5, 0]);
    assert_eq!(*store.calls.lock(), [Call::Read(0..120)]);
    let padded =
        [0..10, 30..50, 95..100, 0..0].map(|part| [&contents[part.clone()], &vec![0; 100 - part.len()]].concat());
    assert_eq!(memory[..], padded.concat());
}

#[test]
fn a_failed_batch_is_tried_again_in_its_parts() {
    let store = Arc::new(Store::new(Kind::Full, Vec::new()));
    let outcomes = queue(&store, Direction::Write, &[0..10, 10..20], &mut [0; 200]);
    assert!(outcomes.into_iter().all(|outcome| outcome.unwrap_err().kind() == ErrorKind::NoSpace));
    assert_eq!(*store.calls.lock(), [0..20, 0..10, 10..20].map(Call::Write));
}
