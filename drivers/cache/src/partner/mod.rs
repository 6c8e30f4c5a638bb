//! A second copy of a closed file's pending writes, on the next node.
//!
//! The original sends a prologue, its records with their data, and how far it has flushed meanwhile. The copy is a cache
//! of its own under the original's token. It counts for as long as that mark is on the file and nothing more has been
//! written, so replaying it is harmless however far the original had come.

mod holding;
mod receiving;
mod sending;

use std::sync::Arc;

use adio_core::driver::PartnerCopy;
use adio_core::{Error, Result, wire};
pub use holding::{await_all, is_current};
use receiving::Receiver;
use sending::{Message, Sender};

use crate::node::NodeCache;
use crate::root::Root;

/// One node's part: it sends its own writes, and takes those of another.
pub struct Transfer {
    node: Arc<NodeCache>,
    root: Arc<Root>,
    sender: Sender,
    receiver: Option<Receiver>,
}

impl Transfer {
    pub fn start(node: Arc<NodeCache>, root: Arc<Root>) -> Result<Self> {
        // This file may soon replace the last one, whose copy no recovery could then tell from a needed one.
        holding::prune();
        Ok(Self { sender: Sender::new(node.clone())?, node, root, receiver: None })
    }
}

impl PartnerCopy for Transfer {
    fn next_message(&mut self, message: &mut Vec<u8>) -> Result<()> {
        self.sender.next(message)
    }

    fn store(&mut self, message: &[u8]) -> Result<()> {
        let failure = |cause| Error::system("keep a second copy", cause);
        let garbled = || failure(std::io::ErrorKind::InvalidData.into());
        let (head, data) = sending::split(message).ok_or_else(garbled)?;
        match (wire::decode(head).ok_or_else(garbled)?, self.receiver.take()) {
            (Message::Prologue(prologue), None) => {
                self.receiver =
                    Some(Receiver::start(self.node.clone(), self.root.clone(), &prologue).map_err(failure)?);
            }
            (Message::Records(records), Some(mut receiver)) => {
                receiver.store(&records, data).map_err(failure)?;
                self.receiver = Some(receiver);
            }
            (Message::Epilogue { tail }, Some(receiver)) => holding::hold(receiver.finish(tail).map_err(failure)?),
            _ => return Err(garbled()),
        }
        Ok(())
    }
}
