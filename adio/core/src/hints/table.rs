//! The one table of hints. Parsing, `MPI_File_get_info` and the manual all come from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::value::{
    CacheMode, ClientCache, ClosePolicy, Count, FlushPolicy, HostList, Permissions, PrefetchPolicy, RecoveryPolicy,
    Size, SyncPolicy, Toggle, Value,
};
use crate::MIB;

/// When a hint can be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only when the file is opened.
    Open,
    /// Also with a new view, and in `MPI_File_set_info`.
    Always,
}

/// A row of the table.
pub struct Hint {
    /// The key.
    pub name: &'static str,
    /// When it can be given.
    pub scope: Scope,
    /// What it does, in Markdown.
    pub meaning: &'static str,
    pub(super) set: fn(&mut Hints, &str) -> Result<(), String>,
    pub(super) get: fn(&Hints) -> Option<String>,
}

macro_rules! hints {
    ($($(#[doc = $doc:literal])+ $scope:ident $name:ident: $kind:ty = $default:expr,)*) => {
        /// The value of every hint. A field has its hint's name.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Hints {
            $($(#[doc = $doc])+ pub $name: $kind,)*
            /// What was given at the open and is no hint of adio's, by its key in lower case. It is there for plugins.
            pub others: BTreeMap<String, String>,
        }

        impl Default for Hints {
            fn default() -> Self {
                Self { $($name: $default,)* others: BTreeMap::new() }
            }
        }

        /// Every hint, in the manual's order.
        pub const TABLE: &[Hint] = &[$(Hint {
            name: stringify!($name),
            scope: Scope::$scope,
            meaning: concat!($($doc),+).trim_ascii(),
            set: |hints, text| Value::parse(text).map(|value| hints.$name = value),
            get: |hints| hints.$name.show(),
        },)*];
    };
}

const GIB: u64 = 1024 * MIB;
const ANY: u64 = i32::MAX as u64;

hints! {
    /// The driver, for a file name without a prefix. By default the file system's type decides.
    Open adio_driver: Option<String> = None,
    /// Whether the file system's clients show each other's writes at once: `automatic`, `coherent` or `incoherent`.
    Open adio_client_cache: Option<ClientCache> = None,
    /// Write through a node-local cache: `disable`, `enable` or `relaxed`.
    Open adio_cache: CacheMode = CacheMode::Disable,
    /// The cache's folder; each node expands `$VARIABLES`. By default a private folder under `$TMPDIR`.
    Open adio_cache_path: Option<String> = None,
    /// The most that a node's cache holds, over all its files. By default half of the free space.
    Open adio_cache_size: Option<Size<4096, { 1 << 62 }>> = None,
    /// When flushing starts: `immediate`, `onclose`, or `manual` to leave it to `adio cache flush`.
    Open adio_cache_flush: FlushPolicy = FlushPolicy::Immediate,
    /// Whether close waits for the flush: `wait` or `deferred`.
    Open adio_cache_close: ClosePolicy = ClosePolicy::Wait,
    /// Where `MPI_File_sync` makes cached data durable: in the `global` file, or in the nodes' `local` caches.
    Open adio_cache_sync: SyncPolicy = SyncPolicy::Global,
    /// On how many nodes data lies that is still cached when close returns: 1 or 2.
    Open adio_cache_copies: Count<1, 2> = Count(1),
    /// What an open does about a file that lacks cached data: `automatic`, `refuse` or `ignore`.
    Open adio_cache_recover: RecoveryPolicy = RecoveryPolicy::Automatic,
    /// A folder that all nodes share, for the marks of a plugin's files that have no inode. By default `~/.local/state/adio`.
    Open adio_cache_marks: Option<String> = None,
    /// Keep flushed data on the node, for a restart's reads.
    Open adio_cache_keep: bool = false,
    /// Reading ahead into the cache: `automatic` for small reads in step, `all` for the whole file, or `disable`.
    Open adio_cache_prefetch: PrefetchPolicy = PrefetchPolicy::Automatic,
    /// Threads that flush a file, on each node.
    Open adio_cache_threads: Count<1, 64> = Count(2),
    /// `false` turns off two-phase I/O, for reads and writes.
    Always collective_buffering: bool = true,
    /// Two-phase I/O for collective reads: `automatic`, `enable` or `disable`.
    Always romio_cb_read: Toggle = Toggle::Automatic,
    /// Two-phase I/O for collective writes: `automatic`, `enable` or `disable`.
    Always romio_cb_write: Toggle = Toggle::Automatic,
    /// An aggregator's buffer space, which its rounds share. By default it suits the file system.
    /// Under `adio_cache=enable` on several nodes, it counts only at open.
    Always cb_buffer_size: Option<Size<256, { 2 * GIB }>> = None,
    /// The number of aggregators in the whole job. By default two a node, or four on a single one, fitted to the stripe count.
    Open cb_nodes: Option<Count<1, ANY>> = None,
    /// Which hosts aggregate, and with how many ranks each, as in `*:2` or `io1:4,io2:4`.
    Open cb_config_list: Option<HostList> = None,
    /// Read across the holes of a strided read: `automatic`, `enable` or `disable`.
    Always romio_ds_read: Toggle = Toggle::Automatic,
    /// Whether strided writes rewrite their holes. `automatic` does where write leases make it safe; `enable` makes every write take a lock instead.
    Open romio_ds_write: Toggle = Toggle::Automatic,
    /// The buffer of a strided independent read.
    Always ind_rd_buffer_size: Size<1, { 2 * GIB }> = Size(4 * MIB),
    /// The buffer of a strided independent write.
    Always ind_wr_buffer_size: Size<1, { 2 * GIB }> = Size(4 * MIB),
    /// The program makes only collective calls: they use two-phase I/O whatever `romio_cb_read` and `romio_cb_write` say, and only aggregators open the file.
    Open romio_no_indep_rw: bool = false,
    /// `false` makes `MPI_File_sync` a local call, which waits for no other rank to make it.
    Always romio_synchronized_flush: bool = true,
    /// The number of storage targets of a new file. `-1`, or 65535, asks for all.
    Open striping_factor: Option<Count<1, 65535>> = None,
    /// The number of stripes of a new file on Lustre, where a target may get several. It overrules `striping_factor`.
    Open overstriping_factor: Option<Count<1, 2000>> = None,
    /// The stripe size of a new file. On a store without stripes, file domains fall on its multiples.
    Open striping_unit: Option<Size<1, { 4 * GIB - 1 }>> = None,
    /// The first storage target of a new file, on Lustre.
    Open start_iodevice: Option<Count<0, 65534>> = None,
    /// On Lustre, aggregators ask for the locks of a collective write before they write.
    Open romio_lustre_cb_lock_ahead_write: bool = false,
    /// The same for a collective read.
    Open romio_lustre_cb_lock_ahead_read: bool = false,
    /// For how many of its chunks an aggregator asks, at most, in one call.
    Open adio_lock_ahead_extents: Count<1, 65536> = Count(500),
    /// The permissions of a new file, in octal, before the umask.
    Open file_perm: Permissions = Permissions(0o666),
}
