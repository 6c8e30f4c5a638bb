//! The methods that a layer leaves to the handle beneath it.

/// Writes the named methods of [`Handle`](adio_core::driver::Handle) as calls to the field before the colon.
macro_rules! forward {
    ($inner:ident: $($method:ident),+) => { $(forward!(@$method $inner);)+ };
    (@facts $inner:ident) => { forward!(@ $inner facts() -> &adio_core::driver::Facts); };
    (@read_at $inner:ident) => { forward!(@ $inner read_at(offset: u64, into: &mut [u8]) -> adio_core::Result<usize>); };
    (@write_at $inner:ident) => { forward!(@ $inner write_at(offset: u64, from: &[u8]) -> adio_core::Result<()>); };
    (@sync $inner:ident) => { forward!(@ $inner sync() -> adio_core::Result<()>); };
    (@capabilities $inner:ident) => { forward!(@ $inner capabilities() -> adio_core::driver::Capabilities); };
    (@publish $inner:ident) => { forward!(@ $inner publish() -> adio_core::Result<()>); };
    (@refresh $inner:ident) => { forward!(@ $inner refresh(range: std::ops::Range<u64>) -> adio_core::Result<()>); };
    (@is_locked $inner:ident) => { forward!(@ $inner is_locked(range: std::ops::Range<u64>) -> bool); };
    (@queue $inner:ident) => { forward!(@ $inner queue() -> Option<std::sync::Arc<dyn adio_core::queue::Queue>>); };
    (@size $inner:ident) => { forward!(@ $inner size() -> adio_core::Result<u64>); };
    (@resize $inner:ident) => { forward!(@ $inner resize(size: u64) -> adio_core::Result<()>); };
    (@allocate $inner:ident) => { forward!(@ $inner allocate(size: u64) -> adio_core::Result<()>); };
    (@close $inner:ident) => { forward!(@ $inner close() -> adio_core::Result<()>); };
    (@with_lock $inner:ident) => {
        forward!(@ $inner with_lock(
            range: std::ops::Range<u64>,
            intent: adio_core::Direction,
            guarded: &mut dyn FnMut() -> adio_core::Result<()>
        ) -> adio_core::Result<()>);
    };
    (@ $inner:ident $method:ident($($argument:ident: $kind:ty),*) -> $outcome:ty) => {
        fn $method(&self, $($argument: $kind),*) -> $outcome {
            self.$inner.$method($($argument),*)
        }
    };
}

pub(crate) use forward;
