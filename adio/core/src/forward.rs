//! The methods that a layer leaves to the handle beneath it.

/// Writes the named methods of [`Handle`](crate::driver::Handle) as calls to the field before the colon.
#[doc(hidden)]
#[macro_export]
macro_rules! forward {
    ($inner:ident: $($method:ident),+) => { $($crate::forward!(@$method $inner);)+ };
    (@facts $inner:ident) => { $crate::forward!(@ $inner facts() -> &$crate::driver::Facts); };
    (@read_at $inner:ident) => { $crate::forward!(@ $inner read_at(offset: u64, into: &mut [u8]) -> $crate::Result<usize>); };
    (@write_at $inner:ident) => { $crate::forward!(@ $inner write_at(offset: u64, from: &[u8]) -> $crate::Result<()>); };
    (@read_modify_write $inner:ident) => {
        $crate::forward!(@ $inner read_modify_write(write: &$crate::access::Access, scratch: &mut Vec<u8>) -> $crate::Result<bool>);
    };
    (@sync $inner:ident) => { $crate::forward!(@ $inner sync() -> $crate::Result<()>); };
    (@capabilities $inner:ident) => { $crate::forward!(@ $inner capabilities() -> $crate::driver::Capabilities); };
    (@publish $inner:ident) => { $crate::forward!(@ $inner publish() -> $crate::Result<()>); };
    (@refresh $inner:ident) => { $crate::forward!(@ $inner refresh(range: std::ops::Range<u64>) -> $crate::Result<()>); };
    (@is_locked $inner:ident) => { $crate::forward!(@ $inner is_locked(range: std::ops::Range<u64>) -> bool); };
    (@queue $inner:ident) => { $crate::forward!(@ $inner queue() -> Option<std::sync::Arc<dyn $crate::queue::Queue>>); };
    (@read_cache $inner:ident) => { $crate::forward!(@ $inner read_cache() -> Option<&dyn $crate::driver::ReadCache>); };
    (@size $inner:ident) => { $crate::forward!(@ $inner size() -> $crate::Result<u64>); };
    (@resize $inner:ident) => { $crate::forward!(@ $inner resize(size: u64) -> $crate::Result<()>); };
    (@allocate $inner:ident) => { $crate::forward!(@ $inner allocate(size: u64) -> $crate::Result<()>); };
    (@close $inner:ident) => { $crate::forward!(@ $inner close() -> $crate::Result<()>); };
    (@lock_ahead $inner:ident) => {
        $crate::forward!(@ $inner lock_ahead(
            direction: $crate::Direction,
            ranges: &mut dyn Iterator<Item = std::ops::Range<u64>>
        ) -> ());
    };
    (@with_lock $inner:ident) => {
        $crate::forward!(@ $inner with_lock(
            range: std::ops::Range<u64>,
            intent: $crate::Direction,
            guarded: &mut dyn FnMut() -> $crate::Result<()>
        ) -> $crate::Result<()>);
    };
    (@ $inner:ident $method:ident($($argument:ident: $kind:ty),*) -> $outcome:ty) => {
        fn $method(&self, $($argument: $kind),*) -> $outcome {
            self.$inner.$method($($argument),*)
        }
    };
}
