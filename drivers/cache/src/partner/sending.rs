//! Reads a cache's pending writes for its partner, while their flush goes on.

use std::collections::VecDeque;
use std::sync::Arc;

use adio_core::{Error, ErrorKind, MIB, Result, wire};
use serde::{Deserialize, Serialize};

use crate::journal::record::Record;
use crate::node::NodeCache;

/// A message takes records until it has so many bytes of data.
const FULL_MESSAGE: usize = MIB as usize;

/// The head of a message. Data lies before it, and its length after.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Prologue(Prologue),
    /// Encoded records, for the message's data.
    Records(Vec<u8>),
    /// The records below `tail` have been flushed, and may have been left out.
    Epilogue {
        tail: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Prologue {
    pub token: u64,
    /// The numbers of the first record and of the one after the last.
    pub first: u64,
    pub end: u64,
}

/// The head and the data of a message.
pub fn split(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, len) = message.split_last_chunk()?;
    let (data, head) = rest.split_at_checked(rest.len().checked_sub(usize::from_le_bytes(*len))?)?;
    Some((head, data))
}

pub struct Sender {
    node: Arc<NodeCache>,
    prologue: Option<Prologue>,
    /// `None` once all has been sent.
    records: Option<VecDeque<Record>>,
}

impl Sender {
    pub fn new(node: Arc<NodeCache>) -> Result<Self> {
        let (end, first) = (node.vouch_for_all(), node.slot().tail.get());
        let refuse_spill = || match node.slot().spilled().is_empty() {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Io, "a full cache has spilled data to the store")),
        };
        refuse_spill()?;
        let records = (first < end).then(|| node.records(first..end)).transpose()?;
        // One that is spilled from now on fails its checksum, once it is gone.
        refuse_spill()?;
        let prologue = records.is_some().then_some(Prologue { token: node.header.token, first, end });
        Ok(Self { records: records.map(|records| records.into_iter().flatten().collect()), prologue, node })
    }

    /// Replaces `message` by the next one. After the last it stays empty.
    pub fn next(&mut self, message: &mut Vec<u8>) -> Result<()> {
        let (slot, logs) = (self.node.slot(), &self.node.logs);
        message.clear();
        let head = match (self.prologue.take(), &mut self.records) {
            (Some(prologue), _) => Message::Prologue(prologue),
            (_, None) => return Ok(()),
            (_, Some(records)) if records.is_empty() => {
                self.records = None;
                Message::Epilogue { tail: slot.tail.get() }
            }
            (_, Some(records)) => {
                let mut encoded = Vec::new();
                while let Some(record) = (message.len() < FULL_MESSAGE).then(|| records.pop_front()).flatten() {
                    let (start, is_flushed) = (message.len(), || record.sequence < slot.tail.get());
                    message.resize(start + record.pattern.len() as usize, 0);
                    match (!is_flushed()).then(|| logs.read_checked(&record, &mut message[start..])) {
                        Some(Ok(())) => encoded.extend(record.encode()),
                        Some(Err(error)) if !is_flushed() => return Err(error),
                        _ => message.truncate(start),
                    }
                }
                Message::Records(encoded)
            }
        };
        let head = wire::encode(&head);
        message.extend(head.iter().chain(&head.len().to_le_bytes()));
        Ok(())
    }
}
