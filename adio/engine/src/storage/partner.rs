//! Under `adio_cache_copies=2`, each node sends what it still has cached at a close to the next one, in a ring.

use adio_core::driver::PartnerCopy;
use adio_core::{Error, ErrorKind, Result, catch_panic, log};
use adio_twophase::Tag;

use super::state::Storage;
use crate::host::Comm;
use crate::progress;

impl Storage {
    /// Collective, after every rank's last write. False if only a flush can make the data outlive a node.
    pub(super) fn copy_to_partners(&self) -> bool {
        let (nodes, place) = (&self.comm.nodes, self.comm.place);
        if place.nodes == 1 || !self.is_one_file {
            return false;
        }
        let first_rank = |step: usize| nodes[(place.node + step) % place.nodes][0];
        let copied = (place.node_rank == 0).then(|| {
            let cache = self.store.cache().ok_or_else(|| Error::new(ErrorKind::Io, "a node has no cache"));
            let copy = cache.and_then(|cache| catch_panic(|| cache.partner_copy()));
            trade(self.comm.mpi, copy, first_rank(1), first_rank(place.nodes - 1))
        });
        let copied = self.unite(copied.unwrap_or(Ok(())));
        if let Some(error) = copied.as_ref().err().filter(|_| place.is_first()) {
            log::warn_once(
                "adio_cache_copies=2",
                format_args!("{}; the close waits for the flush instead", error.cause()),
            );
        }
        copied.is_ok()
    }
}

/// An empty message ends each direction. After a failure this node sends that, and drops what it receives.
fn trade(comm: Comm, mut copy: Result<Box<dyn PartnerCopy>>, next: usize, previous: usize) -> Result<()> {
    let mut attempt = |step: &mut dyn FnMut(&mut dyn PartnerCopy) -> Result<()>| {
        let failure = copy.as_mut().ok().and_then(|copy| catch_panic(|| step(&mut **copy)).err());
        failure.into_iter().for_each(|error| copy = Err(error));
        copy.is_ok()
    };
    let (mut outgoing, mut incoming) = (Vec::new(), Vec::new());
    let (mut is_sending, mut is_receiving) = (true, true);
    while is_sending || is_receiving {
        let mut send = is_sending.then(|| {
            if !attempt(&mut |copy| copy.next_message(&mut outgoing)) {
                outgoing.clear();
            }
            is_sending = !outgoing.is_empty();
            // SAFETY: the bytes are left alone until the send has ended, below. Nothing in between can panic.
            unsafe { comm.start_send(next, Tag::Partner, outgoing.as_mut_slice().into()) }
        });
        if is_receiving {
            let (_, len) = progress::poll_for(|| comm.probe(Some(previous), Tag::Partner as _));
            incoming.resize(len, 0);
            // SAFETY: the bytes are left alone until the receive has ended, in the next line.
            let mut receive = unsafe { comm.start_receive(previous, Tag::Partner, incoming.as_mut_slice().into()) };
            is_receiving = progress::poll_for(|| receive.test()) > 0;
        }
        send.iter_mut().for_each(|send| _ = progress::poll_for(|| send.test()));
        if is_receiving {
            attempt(&mut |copy| copy.store(&incoming));
        }
    }
    copy.map(drop)
}
