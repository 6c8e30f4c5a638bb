//! What a mount does by itself, without the engine's help, beside what adio takes it to do.
//!
//! Each rank makes a file, and opens that of a rank on the next node.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use adio_core::driver::{Create, Driver, Handle, LockScope, OpenOptions};
use adio_core::hints::{ClientCache, Hints, Toggle};
use adio_core::{Direction, Error, ErrorKind, Result, log};
use adio_drivers::{Choice, Stack};

use super::ranks::Ranks;

/// How often each rank reads what another node has just written.
const HANDOVERS: usize = 16;
/// A lock that is not granted within this time counts as held by the other node.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// The same on every rank.
pub struct Mount {
    pub measured: Behaviour,
    /// By the file system's type, its options and the hints.
    pub assumed: Behaviour,
}

pub struct Behaviour {
    pub coherent: bool,
    pub locks: LockScope,
}

/// A hint without which data is at risk.
pub struct NeededHint {
    pub key: &'static str,
    pub value: &'static str,
    pub reason: &'static str,
}

impl Mount {
    /// Collective. Fails if the nodes do not share `folder`.
    pub fn measure(ranks: &Ranks, folder: &Path, hints: &Hints) -> Result<Self> {
        let at_folder = |error: Error| error.at(folder);
        let choice = ranks.agree(Choice::new(folder, hints)).map_err(at_folder)?;
        let name_of = |rank: usize| unaided(&choice, &format!("adio-check-{:x}-{rank}", ranks.token));
        let own = Probe::open(name_of(ranks.rank), Create::Exclusive, hints);
        let own = ranks.agree(own).map_err(at_folder)?;

        Stack.refresh(&name_of(ranks.far), hints);
        let far = Probe::open(name_of(ranks.far), Create::Never, hints).map_err(|error| match error.kind() {
            ErrorKind::NoSuchFile => error.reworded(format_args!(
                "a file that {} has made there is missing, so the nodes do not share this folder",
                ranks.far_host
            )),
            _ => error,
        });
        let far = ranks.agree(far).map_err(at_folder)?;

        let coherent = is_coherent(ranks, &*own.file, &*far.file).map_err(at_folder)?;
        let measured = Behaviour { coherent, locks: lock_reach(ranks, &*own.file, &*far.file) };
        let stated = own.file.capabilities();
        let coherent = hints.adio_client_cache.map_or(stated.coherent, |told| told == ClientCache::Coherent);
        let assumed = Behaviour { coherent: ranks.all(coherent), locks: weakest(ranks, stated.locks) };
        // NFS would keep a deleted file that is still open.
        drop(far);
        ranks.all(true);
        Ok(Self { measured, assumed })
    }

    /// Those that make up for what adio overrates, and are not among the `hints` yet.
    pub fn needed_hints(&self, hints: &Hints) -> Vec<NeededHint> {
        let mut needed = Vec::new();
        if self.assumed.coherent && !self.measured.coherent {
            let reason = "the nodes would read old bytes";
            needed.push(NeededHint { key: "adio_client_cache", value: "incoherent", reason });
        }
        if self.overrates_locks() && hints.romio_ds_write != Toggle::Disable {
            let reason = "a strided write could undo another node's write";
            needed.push(NeededHint { key: "romio_ds_write", value: "disable", reason });
        }
        needed
    }

    /// Locks that adio takes to cover one node, it measures by itself.
    pub fn overrates_locks(&self) -> bool {
        self.assumed.locks == LockScope::Global && self.measured.locks != LockScope::Global
    }
}

/// The name of a `file` in the chosen folder. The locks of `nfs` would hide what its client does.
fn unaided(choice: &Choice<'_>, file: &str) -> PathBuf {
    let mut name = OsString::from(format!("{}:", if choice.name == "nfs" { "ufs" } else { choice.name }));
    name.push(choice.path.join(file));
    name.into()
}

/// A file without layers, which its maker deletes again.
struct Probe<'a> {
    file: Arc<dyn Handle>,
    _name: Option<Name<'a>>,
}

struct Name<'a>(PathBuf, &'a Hints);

impl<'a> Probe<'a> {
    fn open(name: PathBuf, create: Create, hints: &'a Hints) -> Result<Self> {
        let file = Stack.open_unlayered(&name, &OpenOptions::new(create, hints))?;
        Ok(Self { file, _name: (create == Create::Exclusive).then(|| Name(name, hints)) })
    }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        // Nothing in the file is of any use.
        drop(self.file.close());
    }
}

impl Drop for Name<'_> {
    fn drop(&mut self) {
        Stack.delete(&self.0, self.1).unwrap_or_else(|error| log::warn(error.at(&self.0)));
    }
}

/// Whether every write, and the size that it gives the file, shows on the next node as soon as it has returned.
fn is_coherent(ranks: &Ranks, own: &dyn Handle, far: &dyn Handle) -> Result<bool> {
    for handover in 0..HANDOVERS {
        // Each replaces bytes that the reader has seen, and every other one extends the file.
        let written = vec![1 + handover as u8; 5000 * (1 + handover / 2)];
        ranks.agree(own.write_at(0, &written))?;
        let mut found = vec![0; written.len()];
        let size = ranks.agree(far.read_at(0, &mut found).and_then(|_| far.size()))?;
        if !ranks.all(found == written && size == written.len() as u64) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Each rank locks a byte of its own file, and looks whether the next node's lock keeps it out.
fn lock_reach(ranks: &Ranks, own: &dyn Handle, far: &dyn Handle) -> LockScope {
    const BYTE: std::ops::Range<u64> = 0..1;
    std::thread::scope(|scope| {
        // A plugin may have locks and no way to ask for them.
        let is_kept_waiting = || {
            let (granted, answer) = mpsc::channel();
            scope.spawn(move || far.with_lock(BYTE, Direction::Write, &mut || granted.send(()).or(Ok(()))));
            answer.recv_timeout(LOCK_PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout)
        };
        let compare = |has_lock| match ranks.all(has_lock) {
            true if ranks.all(far.is_locked(BYTE) || is_kept_waiting()) => LockScope::Global,
            true => LockScope::Node,
            false => LockScope::None,
        };
        let mut reach = None;
        drop(own.with_lock(BYTE, Direction::Write, &mut || {
            reach.get_or_insert_with(|| compare(true));
            Ok(())
        }));
        reach.unwrap_or_else(|| compare(false))
    })
}

fn weakest(ranks: &Ranks, mine: LockScope) -> LockScope {
    [LockScope::None, LockScope::Node, LockScope::Global][ranks.least(mine as usize)]
}
