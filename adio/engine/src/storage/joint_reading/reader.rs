//! Serves one rank's reads from the replies to what it has asked for ahead.

use std::collections::VecDeque;
use std::time::Instant;

use adio_core::access::Access;
use adio_core::log;
use parking_lot::Mutex;

use super::correspondence::Correspondence;
use super::turns::{Readers, Turns};
use crate::progress;

pub(super) struct Reader {
    turns: Turns,
    /// The lengths of the requests whose replies have yet to be read.
    awaited: VecDeque<u64>,
    reply: Vec<u8>,
    /// How much of it has been read, and whether it has all that was asked for.
    taken: usize,
    is_whole: bool,
    /// A reply has not come in time. Nothing more is asked for until it has: its node may never answer.
    is_overdue: bool,
}

impl Reader {
    pub(super) fn new(readers: Readers) -> Self {
        let (turns, awaited) = (Turns::new(readers), VecDeque::new());
        Self { turns, awaited, reply: Vec::new(), taken: 0, is_whole: true, is_overdue: false }
    }

    /// Notes a read of one run, and returns whether to [`read`](Self::read) it.
    pub(super) fn follow(&mut self, access: &Access, post: &Mutex<Correspondence>) -> bool {
        self.is_overdue = self.is_overdue && !post.lock().is_answered();
        let is_joint = !self.is_overdue && self.turns.follow(access.file.bounds());
        if !is_joint {
            self.forget(post);
        }
        is_joint
    }

    /// False if the rank must ask the store.
    pub(super) fn read(&mut self, access: &Access, post: &Mutex<Correspondence>) -> bool {
        let (len, mut filled) = (access.file.len(), 0);
        while filled < len {
            if self.taken == self.reply.len() && self.await_reply(post).is_none() {
                log::note(format_args!("another node has not supplied byte {}", access.file.offset_of(filled)));
                self.give_up(post);
                return false;
            }
            let part = &self.reply[self.taken..self.reply.len().min(self.taken + (len - filled) as usize)];
            access.memory.part(filled..filled + part.len() as u64).unpack(part);
            (self.taken, filled) = (self.taken + part.len(), filled + part.len() as u64);
        }
        true
    }

    pub(super) fn give_up(&mut self, post: &Mutex<Correspondence>) {
        self.turns.give_up();
        self.forget(post);
    }

    fn forget(&mut self, post: &Mutex<Correspondence>) {
        if !self.awaited.is_empty() {
            self.awaited.clear();
            post.lock().forget();
        }
        (self.taken, self.is_whole) = (self.reply.len(), true);
    }

    fn await_reply(&mut self, post: &Mutex<Correspondence>) -> Option<()> {
        self.is_whole.then_some(())?;
        let mut asking = post.lock();
        while asking.may_ask()
            && let Some(request) = self.turns.next_request()
        {
            self.awaited.push_back(request.len());
            asking.ask(request);
        }
        drop(asking);
        let (len, patience, began) = (*self.awaited.front()?, self.turns.patience(), Instant::now());
        let reply = progress::wait_for(|| {
            let (is_late, mut post) = (began.elapsed() > patience, post.lock());
            post.look();
            post.next_reply().map(Some).or(is_late.then_some(None))
        });
        self.turns.note_wait(began.elapsed());
        self.is_overdue = reply.is_none();
        self.reply = reply?;
        self.awaited.pop_front();
        (self.taken, self.is_whole) = (0, self.reply.len() as u64 == len);
        Some(())
    }
}
