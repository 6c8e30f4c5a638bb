//! Gets a descriptor's writes out of the client.

use std::fs::File;
use std::sync::Arc;

use adio_core::posix::client;
use adio_core::{Error, Result};

/// The least that makes a client wait until the server has its writes.
#[derive(Clone, Copy)]
pub(super) enum Publication {
    /// What it does at a close.
    Flush,
    /// GlusterFS may flush behind that call, but answers a question of size only after its writes.
    FlushAndStat,
    Sync,
}

#[derive(Clone)]
pub(super) struct Writeback {
    pub(super) file: Arc<File>,
    pub(super) is_regular: bool,
    pub(super) publication: Publication,
}

impl Writeback {
    pub(super) fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to make durable.
            Err(cause) if !self.is_regular && cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            synced => synced.map_err(|cause| Error::system("sync the file", cause)),
        }
    }

    pub(super) fn publish(&self) -> Result<()> {
        let published = match self.publication {
            Publication::Flush => client::flush(&self.file),
            Publication::FlushAndStat => {
                client::flush(&self.file).and_then(|()| client::refresh_attributes(&self.file))
            }
            Publication::Sync => return self.sync(),
        };
        published.map_err(|cause| Error::system("send the writes to the server", cause))
    }
}
