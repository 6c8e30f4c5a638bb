//! The thread that does for a process's members what none of their own calls asks for.
//!
//! It starts the flushes that other processes want or whose time has come, takes over those of the dead, tries
//! failed ones again, and renews leases and marks.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use adio_core::sync::{Ticket, WorkQueue};
use parking_lot::Mutex;

use super::flusher::Flusher;
use super::ripening;
use crate::marking::mark;
use crate::table::CacheTable;

/// How often it looks at caches that have nothing pending.
const IDLE_NAP: Duration = Duration::from_secs(1);

pub struct Monitor {
    duties: Arc<Duties>,
    ended: Ticket,
}

struct Duties {
    table: Arc<CacheTable>,
    /// By address.
    flushers: Mutex<HashMap<usize, Arc<Flusher>>>,
    must_stop: AtomicBool,
    thread: OnceLock<ThreadId>,
}

impl Monitor {
    pub fn start(table: Arc<CacheTable>) -> io::Result<Self> {
        let duties =
            Arc::new(Duties { table, flushers: Mutex::default(), must_stop: false.into(), thread: OnceLock::new() });
        let (own, starter) = (duties.clone(), thread::current().id());
        let ended = WorkQueue::new(1).spawn(move || {
            // A work queue that cannot start a thread runs its job on the spot, and this one would never return.
            if *own.thread.get_or_init(|| thread::current().id()) != starter {
                own.run();
            }
            Ok(0)
        });
        if ended.is_finished() { Err(io::Error::other("cannot start a thread")) } else { Ok(Self { duties, ended }) }
    }

    pub fn add(&self, flusher: &Arc<Flusher>) {
        self.duties.flushers.lock().insert(Arc::as_ptr(flusher).addr(), flusher.clone());
    }

    pub fn flushers(&self) -> Vec<Arc<Flusher>> {
        self.duties.flushers.lock().values().cloned().collect()
    }

    /// Once this returns, the monitor changes nothing in the flusher's slot.
    pub fn remove(&self, flusher: &Arc<Flusher>) {
        self.duties.flushers.lock().remove(&Arc::as_ptr(flusher).addr());
    }
}

impl Duties {
    fn run(&self) {
        let events = self.table.events();
        loop {
            let seen = events.listen();
            if self.must_stop.load(SeqCst) {
                return;
            }
            let (mut due, mut nap) = (Vec::new(), IDLE_NAP);
            for flusher in self.flushers.lock().values() {
                let (node, slot) = (&flusher.node, flusher.node.slot());
                if slot.is_dirty() {
                    node.prolong_lease();
                }
                if slot.has_mark.get() {
                    nap = nap.min(mark::period(1) / 2);
                    flusher.renew_mark();
                }
                if slot.end_pause() {
                    events.notify();
                }
                nap = [flusher.postpone(), ripening::ripen(slot)].into_iter().flatten().fold(nap, Duration::min);
                due.extend((slot.has_work() || flusher.has_answers()).then(|| flusher.clone()));
            }
            due.into_iter().for_each(|flusher| flusher.schedule());
            events.wait(seen, Some(nap));
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.duties.must_stop.store(true, SeqCst);
        self.duties.table.events().notify();
        // For want of other threads, the monitor may itself have finished the last close.
        if self.duties.thread.get() != Some(&thread::current().id()) {
            let _ = self.ended.wait();
        }
    }
}
