//! What the ranks find out about their store at an open: each node looks at its own mount, and the weakest answer wins.

mod identity;
mod lock_reach;

use std::collections::BTreeMap;

use adio_core::driver::{Capabilities, Facts, Handle, LockScope, Stripes};
use adio_core::hints::{ClientCache, Hints};
use adio_core::{Error, ErrorKind, Result};
pub(crate) use identity::{Sharing, anchored, hash};
use parking_lot::Mutex;

use crate::comm::FileComm;
use crate::host;

/// By device and driver. An open by fewer nodes goes by that too.
static MOUNTS: Mutex<BTreeMap<(u64, String), KnownMount>> = Mutex::new(BTreeMap::new());

/// What several nodes have found out about a mount.
#[derive(Clone, Copy)]
struct KnownMount {
    agreed: Capabilities,
    /// The locks that are said to cover a node were seen to stop the others.
    locks_span_nodes: bool,
}

impl KnownMount {
    /// The capabilities of a file that states its `own`. It gains none from an earlier file: a plugin's may differ.
    fn apply(self, own: Capabilities) -> Capabilities {
        let (own, agreed) = (own.to_weaknesses(), self.agreed.to_weaknesses());
        let mut weakest = Capabilities::from_weaknesses(std::array::from_fn(|word| own[word].max(agreed[word])));
        if self.locks_span_nodes && weakest.locks == LockScope::Node {
            weakest.locks = LockScope::Global;
        }
        weakest
    }
}

/// The same on every rank.
pub(crate) struct Survey {
    pub(crate) capabilities: Capabilities,
    /// Rank 0's, since the plan must be the same everywhere.
    pub(crate) stripes: Option<Stripes>,
    /// Whether every rank sees the same inode number.
    pub(crate) has_one_inode: bool,
    is_job_on_one_node: bool,
    is_measured: bool,
}

impl Survey {
    /// Collective. Fails if any rank's open has.
    pub(crate) fn of(comm: &FileComm, name: &std::path::Path, file: Result<&dyn Handle>) -> Result<Self> {
        let facts = file.as_ref().map(|file| file.facts().clone()).unwrap_or_default();
        let remembered = mount_of(&facts).and_then(|mount| MOUNTS.lock().get(&mount).copied());
        let own = file.as_ref().ok().map(|file| file.capabilities());
        let own = own.map(|own| remembered.map_or(own, |mount| mount.apply(own)));
        let weaknesses = own.map(Capabilities::to_weaknesses).unwrap_or_default();
        let stripes = facts.stripes.filter(|_| comm.place.is_first());
        let (driver, inode) = (identity::hash(&facts.driver), identity::inode(&facts, name));
        let (machine, has_many_devices) = (identity::machine(), identity::has_many_devices(comm, &facts));
        let mine = [
            driver,
            !driver,
            inode,
            !inode,
            machine,
            !machine,
            has_many_devices.into(),
            stripes.map_or(0, |stripes| stripes.size),
            stripes.map_or(0, |stripes| stripes.count.into()),
            (comm.place.nodes > 1 || !host::job::is_on_one_node()).into(),
            remembered.is_none().into(),
        ];
        let mine: [u64; 11 + Capabilities::WORDS] =
            [&mine[..], &weaknesses].concat().try_into().expect("the lengths add up");
        let [driver, no_driver, inode, no_inode, machine, no_machine, rest @ ..] =
            comm.together(|group| group.agree(file.map(drop), mine))?;
        let [has_many_devices, size, count, spans_nodes, is_new, weaknesses @ ..] = rest;
        if driver != !no_driver {
            return Err(Error::new(
                ErrorKind::NotSame,
                format_args!("not every rank chose the driver {}", facts.driver),
            ));
        }
        let capabilities = Capabilities::from_weaknesses(weaknesses);
        let is_on_many_disks = capabilities.node_local && machine != !no_machine;
        Ok(Self {
            capabilities,
            stripes: (size != 0 && count != 0).then_some(Stripes { size, count: count as u32 }),
            has_one_inode: inode == !no_inode && has_many_devices == 0 && !is_on_many_disks,
            is_job_on_one_node: spans_nodes == 0,
            is_measured: is_new == 0,
        })
    }

    /// Collective, for ranks that have one `file`. Finds out what its type does not tell, once for a mount.
    pub(crate) fn measure(&mut self, comm: &FileComm, file: &dyn Handle) {
        if comm.place.nodes == 1 || self.is_measured || self.capabilities.node_local {
            return;
        }
        let locks_span_nodes = self.capabilities.locks == LockScope::Node && lock_reach::spans_nodes(comm, file);
        let known = KnownMount { agreed: self.capabilities, locks_span_nodes };
        self.capabilities = known.apply(self.capabilities);
        MOUNTS.lock().extend(mount_of(file.facts()).map(|mount| (mount, known)));
    }

    /// The capabilities to go by, for a file that so many `nodes` share. A driver that was asked for stays.
    pub(crate) fn in_effect(&self, hints: &Hints, is_driver_asked_for: bool, nodes: usize) -> Capabilities {
        let mut capabilities = self.capabilities;
        capabilities.needs_locks &= !is_driver_asked_for;
        let is_on_own_disk = capabilities.node_local && !self.capabilities.needs_locks;
        let is_private = is_on_own_disk && nodes == 1 && hints.adio_client_cache.is_none();
        if self.is_job_on_one_node || is_private {
            capabilities.needs_locks = false;
            return capabilities.for_one_node();
        }
        if let Some(client_cache) = hints.adio_client_cache {
            capabilities.coherent = client_cache == ClientCache::Coherent;
        }
        capabilities.mappable &= capabilities.coherent && !capabilities.needs_locks;
        capabilities
    }
}

fn mount_of(facts: &Facts) -> Option<(u64, String)> {
    facts.inode.map(|(device, _)| (device, facts.driver.clone()))
}
