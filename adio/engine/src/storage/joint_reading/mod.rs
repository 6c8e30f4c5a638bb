//! Where the ranks of several nodes read small runs in turns, each node would fetch the whole file. So the file is dealt
//! out to the nodes in blocks, and a rank asks ahead for its bytes of each.
//!
//! The reads are independent calls, so none depends on a reply: after a short wait, its rank asks the store. What
//! another node has read shows the file as of the open or later. That serves until this node syncs, or learns of a
//! change.

mod correspondence;
mod letter;
mod reader;
mod server;
mod turns;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::access::Access;
use adio_core::driver::{Handle, ReadCache};
use adio_core::stats::Event;
use adio_core::sync::Step;
use correspondence::Correspondence;
use parking_lot::Mutex;
use reader::Reader;
use turns::Readers;

use crate::comm::FileComm;
use crate::progress;

/// One rank's part, in an open that only reads.
pub(super) struct JointReading {
    store: Arc<dyn Handle>,
    /// That of the node's copy at the open.
    version: u64,
    reader: Mutex<Reader>,
    /// Its holder never waits.
    post: Arc<Mutex<Correspondence>>,
    is_polled: AtomicBool,
    /// Nothing may call MPI for the file any more.
    has_ended: Arc<AtomicBool>,
}

impl JointReading {
    pub(super) fn new(comm: &FileComm, store: Arc<dyn Handle>, version: u64) -> Self {
        let source = store.clone();
        let fetch = move |offset, into: &mut [u8]| source.read_cache()?.read_of(version, offset, into);
        let servers = comm.nodes.iter().map(|ranks| ranks[0]).collect();
        let post = Arc::new(Mutex::new(Correspondence::new(comm.mpi, servers, Arc::new(fetch))));
        let [ranks, nodes, node_ranks] =
            [comm.mpi.size, comm.place.nodes, comm.place.node_ranks].map(|count| count as u64);
        let reader = Mutex::new(Reader::new(Readers { ranks, nodes, node_ranks }));
        Self { store, version, reader, post, is_polled: false.into(), has_ended: Arc::default() }
    }

    /// Makes a blocking read, if the nodes have fetched its bytes.
    pub(super) fn read(&self, access: &Access) -> bool {
        if self.is_polled.load(SeqCst) {
            self.post.lock().look_if_due();
        }
        let reader = self.reader.try_lock().filter(|_| access.file.run_count() == 1);
        let Some(mut reader) = reader else { return false };
        if !reader.follow(access, &self.post) {
            return false;
        }
        if self.store.read_cache().and_then(ReadCache::version) != Some(self.version) {
            reader.give_up(&self.post);
            return false;
        }
        self.start_polling();
        let is_read = reader.read(access, &self.post);
        self.store.stats().count(Event::CacheHit, is_read.into());
        is_read
    }

    /// The first step of a close. Until now, only a rank that reads in turns itself has answered requests.
    pub(super) fn start_polling(&self) {
        if !self.is_polled.load(SeqCst) && !self.is_polled.swap(true, SeqCst) {
            let (post, has_ended) = (self.post.clone(), self.has_ended.clone());
            progress::repeat(move || match post.try_lock() {
                _ if has_ended.load(SeqCst) => Step::Done(()),
                Some(mut post) => {
                    if post.look_if_due() {
                        Step::Advanced
                    } else {
                        Step::Stalled
                    }
                }
                None => Step::Stalled,
            });
        }
    }

    /// The second, once every rank has taken the first: waits for the replies to this rank's requests.
    pub(super) fn stop(&self) {
        self.post.lock().stop_fetching();
        self.look_until(Correspondence::is_answered);
    }

    /// The last, once every rank has taken the second.
    pub(super) fn end(&self) {
        self.look_until(Correspondence::is_idle);
        let no_look = self.post.lock();
        self.has_ended.store(true, SeqCst);
        drop(no_look);
        progress::poll();
    }

    fn look_until(&self, holds: impl Fn(&Correspondence) -> bool) {
        progress::poll_for(|| {
            let mut post = self.post.lock();
            post.look();
            holds(&post).then_some(())
        });
    }
}
