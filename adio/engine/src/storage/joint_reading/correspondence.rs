//! One rank's requests to the nodes' servers, and those to its own. Nothing here waits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use adio_core::layout::Footprint;
use adio_twophase::Tag;

use super::letter::Letter;
use super::server::{Fetch, Server};
use super::turns::{BLOCK, BLOCKS_AHEAD};
use crate::host::{Comm, Mailbox};

/// A look costs as much as several small reads, and a hook would take one in every wait of the program.
const BETWEEN_LOOKS: Duration = Duration::from_micros(200);
/// A server that is elsewhere does not collect more.
const MOST_UNANSWERED: u64 = 4 * BLOCKS_AHEAD.end;

pub(super) struct Correspondence {
    mailbox: Mailbox,
    /// The first rank of each node.
    servers: Vec<usize>,
    server: Server,
    /// How many requests have been made, and how many answered.
    asked: u64,
    answered: u64,
    /// The number of the next reply to be read. Earlier ones have lost their use.
    wanted: u64,
    replies: BTreeMap<u64, Vec<u8>>,
    last_look: Instant,
}

impl Correspondence {
    pub(super) fn new(comm: Comm, servers: Vec<usize>, fetch: Fetch) -> Self {
        let (mailbox, server) = (Mailbox::new(comm, Tag::JointRead), Server::new(fetch));
        let (replies, last_look) = (BTreeMap::new(), Instant::now());
        Self { mailbox, servers, server, asked: 0, answered: 0, wanted: 0, replies, last_look }
    }

    pub(super) fn may_ask(&self) -> bool {
        self.asked - self.answered < MOST_UNANSWERED
    }

    /// Asks for `file`, which lies in one block.
    pub(super) fn ask(&mut self, file: Footprint) {
        let server = self.servers[(file.bounds().start / BLOCK % self.servers.len() as u64) as usize];
        self.mailbox.send(server, Letter::Request(self.asked, file).encode());
        self.asked += 1;
    }

    /// The replies come out in the order of their requests.
    pub(super) fn next_reply(&mut self) -> Option<Vec<u8>> {
        self.replies.remove(&self.wanted).inspect(|_| self.wanted += 1)
    }

    /// Drops the replies to all requests so far.
    pub(super) fn forget(&mut self) {
        self.wanted = self.asked;
        self.replies.clear();
    }

    /// Returns whether anything has come or left.
    pub(super) fn look(&mut self) -> bool {
        let letters = self.mailbox.collect();
        let mut has_moved = !letters.is_empty();
        for (rank, bytes) in letters {
            match Letter::decode(bytes).expect("all ranks run the same adio") {
                Letter::Request(number, file) => {
                    let refusal = self.server.accept(rank, number, file);
                    refusal.into_iter().for_each(|refusal| self.mailbox.send(rank, refusal.encode()));
                }
                Letter::Reply(number, packed) => {
                    self.answered += 1;
                    self.replies.extend((number >= self.wanted).then_some((number, packed)));
                }
            }
        }
        self.server.answer(|rank, reply| {
            self.mailbox.send(rank, reply.encode());
            has_moved = true;
        });
        self.last_look = Instant::now();
        has_moved
    }

    pub(super) fn look_if_due(&mut self) -> bool {
        self.last_look.elapsed() >= BETWEEN_LOOKS && self.look()
    }

    pub(super) fn stop_fetching(&self) {
        self.server.stop();
    }

    pub(super) fn is_answered(&self) -> bool {
        self.answered == self.asked
    }

    pub(super) fn is_idle(&self) -> bool {
        self.mailbox.is_idle()
    }
}
