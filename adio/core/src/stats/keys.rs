//! What a rank's totals are broken down by: the way that an access took, and the calls that it came down to.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Direction;

/// Text that is borrowed where it is recorded, and owned once it has reached another rank.
pub(super) type Name = Cow<'static, str>;

/// A kind of call to the file system's driver, beneath any cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StoreCall {
    /// Of one run.
    Write,
    /// Of one run.
    Read,
    /// Mapping a window to write it.
    MapToWrite,
    /// Mapping a window to read it.
    MapToRead,
    /// Making writes durable.
    Sync,
    /// Making writes reach the server.
    Publish,
    /// Dropping what the client has read.
    Refresh,
    /// Taking a lock.
    Lock,
    /// Asking for the size.
    Size,
    /// Changing the size, or reserving storage.
    Resize,
}

impl StoreCall {
    /// A read or a write.
    pub fn transfer(direction: Direction) -> Self {
        if direction == Direction::Read { Self::Read } else { Self::Write }
    }

    /// A mapping for one.
    pub fn map(intent: Direction) -> Self {
        if intent == Direction::Read { Self::MapToRead } else { Self::MapToWrite }
    }

    pub(super) fn moves_bytes(self) -> bool {
        matches!(self, Self::Write | Self::Read | Self::MapToWrite | Self::MapToRead)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Read => "read",
            Self::MapToWrite => "map_write",
            Self::MapToRead => "map_read",
            Self::Sync => "sync",
            Self::Publish => "publish",
            Self::Refresh => "refresh",
            Self::Lock => "lock",
            Self::Size => "size",
            Self::Resize => "resize",
        }
    }
}

/// Why a write to a cached file went straight to the store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PastCache {
    /// The file is in atomic mode.
    Atomic,
    /// Bytes are cached only by their owners, and this write did not go through those.
    NotThroughOwners,
    /// It would have flooded the journal.
    ShortRuns,
    /// The file has no room of its own to wait for.
    NoRoom,
    /// The cache has been given up.
    Failed,
    /// Some of the node's ranks would not see cached data.
    RanksAbsent,
    /// The thread holds a lock, which a flush might need.
    Locked,
    /// The journal cannot record such an offset.
    FarOffset,
    /// This rank has no cache, for that cause.
    Unavailable(String),
}

impl PastCache {
    pub(super) fn reason(&self) -> Name {
        Name::Borrowed(match self {
            Self::Atomic => "the file is in atomic mode",
            Self::NotThroughOwners => "on several nodes, adio_cache=enable takes only two-phase writes of all ranks",
            Self::ShortRuns => "a collective write had more short runs than a node's cache could merge or hold",
            Self::NoRoom => "the cache was full, and none of its data was this file's",
            Self::Failed => "the cache had failed",
            Self::RanksAbsent => "some of the node's ranks have no cache",
            Self::Locked => "they were made under a lock",
            Self::FarOffset => "they lie beyond the offsets that the journal can record",
            Self::Unavailable(cause) => return format!("there is no cache: {cause}").into(),
        })
    }
}

/// A row of the table of routes, as a read or a write has taken it. They sort as the reports list them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RouteTaken {
    pub is_read: bool,
    pub row: usize,
    pub calls: Name,
    pub route: Name,
    pub reason: Name,
}

impl RouteTaken {
    pub(super) fn verb(&self) -> &'static str {
        if self.is_read { "read" } else { "write" }
    }
}
