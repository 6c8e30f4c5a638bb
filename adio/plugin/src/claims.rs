//! What a Rust driver says of an open file, as the C table has it.

use adio_core::driver::{Capabilities, Handle, LockScope};
use adio_core::queue::Queue;

use crate::abi;

pub(crate) fn claims_of(file: &dyn Handle, queue: Option<&dyn Queue>) -> abi::Facts {
    let (facts, store) = (file.facts(), file.capabilities());
    // A driver may pass on the facts of one of several files beneath it. What only follows from those is no claim.
    let is_stated = store != Capabilities::implied_by(facts);
    let bits = [
        (store.coherent, abi::ADIO_COHERENT),
        (store.cheap_calls, abi::ADIO_CHEAP_CALLS),
        (!store.late_errors, abi::ADIO_NO_LATE_ERRORS),
        (!store.parallel_calls, abi::ADIO_SERIAL_CALLS),
        (store.sync_covers_node, abi::ADIO_SYNC_COVERS_NODE),
        (store.node_local, abi::ADIO_NODE_LOCAL),
    ];
    let stated: u64 = bits.into_iter().filter_map(|(holds, bit)| (is_stated && holds).then_some(bit)).sum();
    abi::Facts {
        size: size_of::<abi::Facts>() as u32,
        locks: match facts.locks {
            LockScope::None => abi::ADIO_LOCKS_NONE,
            LockScope::Node => abi::ADIO_LOCKS_NODE,
            LockScope::Global => abi::ADIO_LOCKS_GLOBAL,
        },
        stripe_size: facts.stripes.map_or(0, |stripes| stripes.size),
        stripe_count: facts.stripes.map_or(0, |stripes| stripes.count),
        queue_depth: queue.map_or(0, |queue| queue.depth().clamp(1, u32::MAX as usize) as u32),
        capabilities: stated | file.cache().map_or(0, |_| abi::ADIO_OWN_CACHE),
        block_size: store.block_size,
    }
}
