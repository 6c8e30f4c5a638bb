//! Where a file's marks lie: in its extended attributes or, where it takes none, in a hidden folder beside it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use adio_core::posix::mounts::{FuseClient, fuse_client};
use adio_core::posix::{FileSystem, client};

use super::attributes::{Names, list_repeatedly};
use super::mark::{Holder, Mark, Stage};
use crate::journal::stamp::{self, Stamp};
use crate::storage::watch::FileWatch;

const PREFIX: &str = "user.adio.";
const SPILL: &str = "spill,";
/// The names of all of a file's attributes must fit in 64 KiB.
const MOST_NODES_IN_ATTRIBUTES: u64 = 64;

/// The ways in which a store says that it has no attributes to list.
const NO_ATTRIBUTES: [i32; 5] = [libc::EOPNOTSUPP, libc::ENOSYS, libc::EINVAL, libc::EPERM, libc::EACCES];

/// The stores whose listings need care.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Nfs,
    Gluster,
    Other,
}

impl Store {
    /// That of a file in `folder`, which lies on `device` unless it has only a name.
    pub fn at(folder: &Path, device: Option<u64>) -> Self {
        match FileSystem::at(folder) {
            FileSystem::Nfs => Self::Nfs,
            FileSystem::Unknown => Self::on(device),
            _ => Self::Other,
        }
    }

    /// The same for one that is not on NFS. It asks no server.
    pub fn on(device: Option<u64>) -> Self {
        if device.and_then(fuse_client) == Some(FuseClient::Gluster) { Self::Gluster } else { Self::Other }
    }
}

/// A mark as it was found.
#[derive(Clone)]
struct Placed {
    mark: Mark,
    name: String,
    is_beside: bool,
}

/// A file's marks at some moment.
#[derive(Clone, Default)]
pub struct Listing(Vec<Placed>);

impl Listing {
    /// A renewal adds its name before it removes the old one, so a token may have two. This gives the newer.
    pub fn holders(&self) -> Vec<Holder> {
        let mut holders: Vec<_> = self.marks().filter_map(Mark::holder).cloned().collect();
        holders.sort_by_key(|holder| (holder.token, !holder.beat));
        holders.dedup_by_key(|holder| holder.token);
        holders
    }

    pub fn holder(&self, token: u64) -> Option<&Holder> {
        self.marks().filter_map(Mark::holder).filter(|holder| holder.token == token).max_by_key(|holder| holder.beat)
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.0.iter().map(|placed| &placed.mark)
    }

    /// Those holders that the file's inode number alone ties to it.
    pub fn holders_beside(&self) -> Vec<Holder> {
        Self(self.0.iter().filter(|placed| placed.is_beside).cloned().collect()).holders()
    }

    pub fn is_wanted(&self) -> bool {
        self.marks().any(|mark| *mark == Mark::Wanted)
    }

    /// The marks of the file with that `inode`, which `link` leads to and which lies in `folder`.
    pub fn of(link: &Path, folder: &Path, inode: u64, store: Store) -> io::Result<Self> {
        let placed = |name: &str, is_beside| Some(Placed { mark: Mark::parse(name)?, name: name.into(), is_beside });
        let list = || xattr::list_deref(link).map(Iterator::collect);
        // In this order, since a mark may move out of attributes that are full, but never into them.
        let attributes = match if store == Store::Gluster { list_repeatedly(list) } else { list() } {
            Err(cause) if cause.raw_os_error().is_some_and(|errno| NO_ATTRIBUTES.contains(&errno)) => Names::new(),
            listed => listed?,
        };
        let in_attributes = attributes.iter().filter_map(|name| placed(name.to_str()?.strip_prefix(PREFIX)?, false));
        let mut listing = Self(in_attributes.collect());
        if store == Store::Nfs {
            // Its client would go on believing that the hidden folder is missing.
            let _ = stamp::watch(folder).and_then(|folder| client::refresh_attributes(&folder));
        }
        let hidden = hidden_folder(folder, inode);
        // Looking takes no descriptor, and whoever may not look could not have put a mark there.
        let entries: io::Result<Vec<_>> = match hidden.symlink_metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(Vec::new()),
            found => found.and_then(|_| hidden.read_dir()?.collect()),
        };
        match entries {
            Err(cause) if is_gone(&cause) => {}
            entries => listing.0.extend(entries?.iter().filter_map(|it| placed(it.file_name().to_str()?, true))),
        }
        Ok(listing)
    }
}

/// Named by the inode number, it stays with its file through a rename within the folder.
pub fn hidden_folder(folder: &Path, inode: u64) -> PathBuf {
    folder.join(format!(".adio-{inode:x}"))
}

/// What the spill of the cache with that `token` is called in the hidden folder.
pub fn spill_name(token: u64) -> String {
    format!("{SPILL}{token:x}")
}

/// Makes a file in a hidden `folder`. Whoever removes the last one there removes the folder, at any moment.
pub fn create_in(folder: &Path, name: &str, options: &fs::OpenOptions) -> io::Result<File> {
    for _ in 0..100 {
        let made = fs::create_dir(folder);
        match (options.open(folder.join(name)), made) {
            (Err(cause), Err(why)) if is_gone(&cause) && why.kind() != io::ErrorKind::AlreadyExists => return Err(why),
            (Err(cause), _) if is_gone(&cause) => {}
            (created, _) => return created,
        }
    }
    Err(io::Error::other(format!("{} is no lasting folder", folder.display())))
}

/// Programs make a checkpoint read-only once they have closed it. Its owner may undo that for a `call`.
fn while_writable(file: &Path, call: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let mut outcome = call();
    // Another node may be doing the same.
    for _ in 0..10 {
        if !outcome.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::EACCES)) {
            break;
        }
        let mode = file.metadata()?.mode();
        let is_lifted = mode & libc::S_IWUSR == 0
            && fs::set_permissions(file, Permissions::from_mode(mode | libc::S_IWUSR)).is_ok();
        outcome = call();
        is_lifted.then(|| fs::set_permissions(file, Permissions::from_mode(mode))).transpose()?;
    }
    outcome
}

pub fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENODATA | libc::ESTALE | libc::ENOTDIR))
}

/// The marks of one file. Each name has one writer, so nodes need no lock.
#[derive(Clone)]
pub struct MarkSite {
    pub watch: Arc<FileWatch>,
    store: Arc<OnceLock<Store>>,
}

impl MarkSite {
    pub fn new(watch: Arc<FileWatch>) -> Self {
        Self { watch, store: Arc::default() }
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        FileWatch::new(path).map(|watch| Self::new(Arc::new(watch)))
    }

    pub fn list(&self) -> io::Result<Listing> {
        let (folder, found) = (self.watch.folder(), self.watch.found);
        let store =
            *self.store.get_or_init(|| Store::at(&folder, (!self.watch.is_keyed()).then_some(self.watch.device)));
        let list = |link: &Path| Listing::of(link, &folder, found.inode, store);
        let mut listing = match self.watch.with_link(list) {
            Err(_) if self.watch.is_keyed() && !folder.exists() => Ok(Listing::default()),
            // There are no attributes without a file.
            Err(_) if self.watch.is_keyed() || self.watch.is_deleted() => list(&folder),
            listed => listed,
        }?;
        let is_of_predecessor = |placed: &mut Placed| {
            let born = placed.mark.holder().map_or(0, |holder| holder.born);
            placed.is_beside && !found.is_same_file(&Stamp { born, ..found })
        };
        listing.0.extract_if(.., is_of_predecessor).for_each(|placed| _ = self.remove(&placed));
        Ok(listing)
    }

    /// Sets the first mark of `holder`. Returns by how many nanoseconds the server's clock is ahead of this node's,
    /// as a number that wraps around.
    pub fn set(&self, holder: Holder) -> io::Result<u64> {
        let is_beside = holder.nodes > MOST_NODES_IN_ATTRIBUTES;
        self.add_timed(&Mark::Held(holder).to_string(), is_beside).map(|(_, skew)| skew)
    }

    /// Returns whether the name has gone beside the file, and the skew.
    fn add_timed(&self, name: &str, is_beside: bool) -> io::Result<(bool, u64)> {
        let (earlier, began) = (self.watch.stamp()?, stamp::now());
        let entry = self.add(name, is_beside)?;
        let touched = entry.as_ref().map_or_else(|| self.watch.fresh_stamp(), Stamp::of_file)?;
        let (time, tick) = (touched.changed, touched.granularity().as_nanos() as u64);
        // A time that has not moved may not be that of this change.
        let is_in_step = (began.saturating_sub(tick)..=stamp::now()).contains(&time);
        let tells_nothing = time == earlier.changed && time < began;
        Ok((entry.is_some(), if is_in_step || tells_nothing { 0 } else { time.wrapping_add(tick).wrapping_sub(began) }))
    }

    /// Puts `holder` in the place of its marks in `listing`. False if somebody has removed those meanwhile: the file is
    /// then left without, since it has been taken over.
    pub fn renew(&self, listing: &Listing, holder: Holder) -> io::Result<bool> {
        self.replace(listing, holder, |name, is_beside| self.add(name, is_beside).map(|entry| entry.is_some()))
    }

    /// The same, and returns the skew as [`set`](Self::set) does.
    pub fn resume(&self, listing: &Listing, holder: Holder) -> io::Result<Option<u64>> {
        let mut skew = 0;
        let add = |name: &str, is_beside| {
            self.add_timed(name, is_beside).inspect(|added| skew = added.1).map(|added| added.0)
        };
        Ok(self.replace(listing, holder, add)?.then_some(skew))
    }

    /// `add` says whether the name has gone beside the file.
    fn replace(
        &self,
        listing: &Listing,
        holder: Holder,
        add: impl FnOnce(&str, bool) -> io::Result<bool>,
    ) -> io::Result<bool> {
        let (token, nodes, mark) = (holder.token, holder.nodes, Mark::Held(holder));
        let name = mark.to_string();
        let is_earlier = |it: &&Placed| it.mark.holder().is_some_and(|it| it.token == token) && it.name != name;
        let earlier: Vec<_> = listing.0.iter().filter(is_earlier).collect();
        let is_beside = add(&name, nodes > MOST_NODES_IN_ATTRIBUTES || earlier.iter().any(|placed| placed.is_beside))?;
        let removed = earlier.iter().map(|placed| self.try_remove(placed)).collect::<io::Result<Vec<_>>>()?;
        if removed.is_empty() || removed.contains(&true) {
            return Ok(true);
        }
        self.remove_holders(&Listing(vec![Placed { mark, name, is_beside }]), |_| true).map(|_| false)
    }

    /// Removes the mark of a holder whose data the file now has. The others will take the file's changes so far for
    /// adio's, up to the time `vouched`.
    pub fn retire(&self, token: u64, vouched: u64) -> io::Result<()> {
        let listing = self.list()?;
        if vouched != 0 && listing.holders().iter().any(|other| other.token != token) && !self.watch.is_deleted() {
            let until = self.watch.fresh_stamp()?.modified.min(vouched);
            self.add(&Mark::Flushed(until).to_string(), false)?;
            let is_older = |placed: &&Placed| matches!(placed.mark, Mark::Flushed(earlier) if earlier < until);
            listing.0.iter().filter(is_older).try_for_each(|placed| self.remove(placed))?;
        }
        self.remove_holders(&listing, |holder| holder.token == token).map(drop)
    }

    /// Says that nobody is at work on a holder's data, which spares later opens the wait for a sign of life. It vouches as
    /// [`retire`](Self::retire) does.
    pub fn leave(&self, token: u64, vouched: u64) -> io::Result<()> {
        let listing = self.list()?;
        let Some(last) = listing.holder(token).cloned() else { return Ok(()) };
        let (Stamp { modified, size, .. }, beat) = (self.watch.fresh_stamp()?, last.beat.wrapping_add(1));
        let until = if vouched == 0 { last.until } else { modified.min(vouched) };
        self.renew(&listing, Holder { stage: Stage::Left, is_busy: false, beat, until, size, ..last }).map(drop)
    }

    /// Removes those holders of `listing` that are `chosen`, and with the last of them all else. Returns whether this
    /// call has removed the first of them: of several that come at once, only one does.
    pub fn remove_holders(&self, listing: &Listing, chosen: impl Fn(&Holder) -> bool) -> io::Result<bool> {
        let (mut own, others): (Vec<_>, Vec<_>) =
            listing.0.iter().partition(|placed| placed.mark.holder().is_some_and(&chosen));
        own.sort_by_key(|placed| &placed.name);
        let removed = own.iter().map(|placed| self.try_remove(placed)).collect::<io::Result<Vec<_>>>()?;
        // Of holders that leave at once, at least the last finds no other.
        let rest = if others.is_empty() { Listing::default() } else { self.list()? };
        if rest.holders().is_empty() {
            rest.0.iter().try_for_each(|placed| self.remove(placed))?;
            if listing.0.iter().chain(&rest.0).any(|placed| placed.is_beside) {
                // It stays if somebody has just put a mark in it.
                let _ = fs::remove_dir(self.hidden_folder());
            }
        }
        Ok(removed.first() == Some(&true))
    }

    /// Notes that this file, a copy, lacks what its original does.
    pub fn inherit(&self, holder: Holder) -> io::Result<()> {
        self.set(Holder { stage: Stage::Left, born: self.watch.found.born, ..holder }).map(drop)
    }

    /// Removes the spills of all but the `living`, if those are known. It asks after its listing, so none comes in between.
    pub fn remove_spills(&self, living: impl FnOnce() -> Option<Vec<Holder>>) {
        let folder = self.hidden_folder();
        let Ok(entries) = folder.read_dir() else { return };
        let names: Vec<_> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let Some(living) = living() else { return };
        let is_lost =
            |name: &&String| name.starts_with(SPILL) && living.iter().all(|it| spill_name(it.token) != **name);
        names.iter().filter(is_lost).for_each(|name| _ = fs::remove_file(folder.join(name)));
        let _ = fs::remove_dir(folder);
    }

    /// Asks the holders to flush.
    pub fn want(&self) -> io::Result<()> {
        self.add(&Mark::Wanted.to_string(), false).map(drop)
    }

    /// Returns the entry in the hidden folder, if the mark has gone there.
    fn add(&self, name: &str, is_beside: bool) -> io::Result<Option<File>> {
        if !is_beside {
            match self.watch.with_link(|link| xattr::set_deref(link, format!("{PREFIX}{name}"), b"")) {
                Err(cause) if !is_gone(&cause) => {}
                set => return set.map(|()| None),
            }
        }
        create_in(&self.hidden_folder(), name, File::options().write(true).create(true)).map(Some)
    }

    fn remove(&self, placed: &Placed) -> io::Result<()> {
        self.try_remove(placed).map(drop)
    }

    /// False if it was gone already.
    fn try_remove(&self, Placed { name, is_beside, .. }: &Placed) -> io::Result<bool> {
        let removed = match is_beside {
            true => fs::remove_file(self.hidden_folder().join(name)),
            false => self
                .watch
                .with_link(|link| while_writable(link, || xattr::remove_deref(link, format!("{PREFIX}{name}")))),
        };
        removed.map(|()| true).or_else(|cause| if is_gone(&cause) { Ok(false) } else { Err(cause) })
    }

    fn hidden_folder(&self) -> PathBuf {
        hidden_folder(&self.watch.folder(), self.watch.found.inode)
    }
}
