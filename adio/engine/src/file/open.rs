//! Opening and deleting files.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::collective::Network;
use adio_core::driver::{Create, Driver, Facts, Handle, LockScope, OpenOptions, Place, Stripes};
use adio_core::hints::{CacheMode, ClosePolicy, Count, Hints, Setting, site};
use adio_core::queue::Pump;
use adio_core::stats::{Phase, Recorder};
use adio_core::sync::Lane;
use adio_core::{Error, ErrorKind, Result, catch_panic, log};
use parking_lot::Mutex;

use super::settings::Settings;
use super::{File, registry, same_everywhere, twins};
use crate::coherence::Coherence;
use crate::ffi::MPI_Comm;
use crate::host::Ranks;
use crate::progress::FOR_NEIGHBOURS;
use crate::team::{self, Hired};
use crate::{Mode, finalize};

/// How many of a file's nonblocking independent transfers run at once.
const WORKERS_PER_FILE: usize = 4;

impl File {
    /// Collective over `comm`. A refused open leaves no new file behind. The `driver` is kept until MPI ends.
    ///
    /// # Safety
    /// MPI is running, and `comm` is null or a valid communicator.
    pub unsafe fn open(
        comm: MPI_Comm,
        name: &Path,
        mode: Mode,
        hints: &[Setting],
        driver: Arc<dyn Driver>,
    ) -> Result<Arc<Self>> {
        let open = || {
            finalize::attach()?;
            // SAFETY: by the caller's word.
            let team = unsafe { team::hire(comm) }?;
            let stats = Recorder::for_file(team.peers.rank);
            let _blocked = stats.span(Phase::Call);
            let mut opening =
                Opening { team: &team, name, mode, driver: &driver, stats: &stats, store: None, has_created: false };
            let file = opening.run(hints).inspect_err(|_| opening.undo())?;
            if mode.contains(Mode::APPEND) {
                file.seek_both_to_end().inspect_err(|_| drop(file.close()))?;
            }
            file.report_hints(hints);
            Ok(file)
        };
        open().map_err(|error: Error| error.at(name))
    }

    /// Removes a file. Not collective.
    pub fn delete(name: &Path, hints: &[Setting], driver: &dyn Driver) -> Result<()> {
        driver.delete(name, &site::at_open(name, hints)).map_err(|error| error.at(name))
    }
}

struct Opening<'a> {
    team: &'a Hired,
    name: &'a Path,
    mode: Mode,
    driver: &'a Arc<dyn Driver>,
    stats: &'a Recorder,
    store: Option<Arc<dyn Handle>>,
    has_created: bool,
}

/// What the ranks' handles have in common.
struct Consensus {
    facts: Facts,
    is_cached: bool,
    reports: bool,
}

impl Opening<'_> {
    fn run(&mut self, program: &[Setting]) -> Result<Arc<File>> {
        let team = self.team;
        let mode = self.mode.check().map(|()| self.mode.bits() as u64);
        team.together(|group| same_everywhere(group, "the access mode", mode))?;
        team.reset_words();

        let first = if team.place.is_first() { catch_panic(|| self.open_first(program)) } else { Ok(Vec::new()) };
        let mut hints = team.together(|group| group.unite(first))?;
        team.others().iter().for_each(|peers| peers.broadcast(0, &mut hints));
        let hints = Hints::from_bytes(&hints);

        let opened = self.open_others(&hints);
        let (store, consensus) = self.compare_handles(opened)?;
        finalize::await_at_end(self.driver);
        self.assemble(store, consensus, hints)
    }

    /// Rank 0 settles the hints, creates the file and chooses the driver. Returns the hints for the others.
    fn open_first(&mut self, program: &[Setting]) -> Result<Vec<u8>> {
        let mut hints = site::at_open(self.name, program);
        if let (CacheMode::Enable, Some(Err(error))) = (hints.adio_cache, self.team.window()) {
            log::warn(format_args!("{}: ignoring adio_cache=enable: {error}", self.name.display()));
            hints.adio_cache = CacheMode::Disable;
        }
        // Nobody would wait for the flush at the end, or rank 0 would delete the file under other nodes' flushes.
        if !finalize::is_attached() || self.mode.contains(Mode::DELETE_ON_CLOSE) {
            hints.adio_cache_close = ClosePolicy::Wait;
        }
        let open =
            |create: Create| self.open_handle(create, &hints, &[]).map(|store| (store, create == Create::Exclusive));
        let is = |kind: ErrorKind| move |error: &Error| error.kind() == kind;
        // Only an exclusive creation tells that the file is ours to remove again.
        let (mut store, has_created) = match (self.mode.contains(Mode::CREATE), self.mode.contains(Mode::EXCL)) {
            (false, _) => open(Create::Never),
            (true, true) => open(Create::Exclusive),
            (true, false) => match open(Create::Exclusive) {
                refused if refused.as_ref().is_err_and(is(ErrorKind::FileExists)) => open(Create::IfMissing),
                opened => opened,
            },
        }?;
        if hints.adio_cache != CacheMode::Disable && twins::has_writer(store.facts()) {
            log::note(format_args!("{}: no cache for this open, since an earlier one may write", self.name.display()));
            hints.adio_cache = CacheMode::Disable;
            store.close()?;
            store = self.open_handle(Create::Never, &hints, &[])?;
        }
        hints.adio_driver = Some(store.facts().driver.clone());
        hints.start_iodevice = store.facts().first_target.map(|target| Count(target.into()));
        (self.store, self.has_created) = (Some(store), has_created);
        Ok(hints.to_bytes())
    }

    /// Under a cache, each node's first rank opens before the others, who then join its cache.
    fn open_others(&mut self, hints: &Hints) -> Result<Arc<dyn Handle>> {
        let team = self.team;
        let mut open = |invitation: &[u8]| {
            let store = self.store.clone().map_or_else(|| self.open_handle(Create::Never, hints, invitation), Ok)?;
            Ok(self.store.insert(store).clone())
        };
        if hints.adio_cache == CacheMode::Disable {
            return open(&[]);
        }
        let led: Option<Result<Arc<dyn Handle>>> = (team.place.node_rank == 0).then(|| open(&[]));
        let invitation = led.iter().flatten().find_map(|store| Some(store.cache()?.invitation())).unwrap_or_default();
        let invitation = team.within_node(FOR_NEIGHBOURS, |group| group.node.broadcast(&invitation, group.waiter));
        led.unwrap_or_else(|| open(&invitation))
    }

    fn open_handle(&self, create: Create, hints: &Hints, invitation: &[u8]) -> Result<Arc<dyn Handle>> {
        let (read, write) = (!self.mode.contains(Mode::WRONLY), !self.mode.contains(Mode::RDONLY));
        let place = Place { invitation, ..self.team.place };
        catch_panic(|| {
            self.driver.open(self.name, &OpenOptions { read, write, create, hints, place, stats: self.stats })
        })
    }

    /// The plan must be the same everywhere, so it rests on rank 0's stripes and on the weakest of other facts.
    fn compare_handles(&self, opened: Result<Arc<dyn Handle>>) -> Result<(Arc<dyn Handle>, Consensus)> {
        let facts = opened.as_ref().map(|store| global_of(store).facts().clone()).unwrap_or_default();
        let is_first = self.team.place.is_first();
        let stripes = facts.stripes.filter(|_| is_first).map_or([0, 0], |stripes| [stripes.size, stripes.count.into()]);
        let mut hasher = DefaultHasher::new();
        facts.driver.hash(&mut hasher);
        let mine = [
            hasher.finish(),
            !hasher.finish(),
            stripes[0],
            stripes[1],
            (!opened.as_ref().is_ok_and(|store| store.facts().local)).into(),
            (!facts.locks.spans(self.team.place.nodes)).into(),
            opened.as_ref().is_ok_and(|store| store.cache().is_some()).into(),
            (is_first && self.stats.is_on()).into(),
        ];
        let outcome = opened.as_ref().map(drop).map_err(Error::clone);
        let [driver, inverted_driver, size, count, is_remote, lacks_locks, is_cached, reports] =
            self.team.together(|group| group.agree(outcome, mine))?;
        if driver != !inverted_driver {
            return Err(Error::new(
                ErrorKind::NotSame,
                format_args!("not every rank chose the driver {}", facts.driver),
            ));
        }
        let stripes = (size != 0 && count != 0).then_some(Stripes { size, count: count as u32 });
        let locks = if lacks_locks == 0 { facts.locks } else { LockScope::None };
        let facts = Facts { stripes, locks, local: is_remote == 0, ..facts };
        Ok((opened?, Consensus { facts, is_cached: is_cached != 0, reports: reports != 0 }))
    }

    fn assemble(&self, store: Arc<dyn Handle>, consensus: Consensus, hints: Hints) -> Result<Arc<File>> {
        let (team, Consensus { facts, is_cached, reports }) = (self.team, consensus);
        let settings = Settings::new(team, self.name, hints, &facts, is_cached);
        let coherence = || Coherence::new(team, &settings.plan.roster.ranks, &store, settings.hints.adio_cache_flush);
        let is_doomed = self.mode.contains(Mode::DELETE_ON_CLOSE) && team.place.is_first();
        let file = Arc::new(File {
            name: self.name.into(),
            mode: self.mode,
            team: team.clone(),
            driver: self.driver.clone(),
            global: global_of(&store),
            is_cached,
            coherence: settings.plan.has_owners.then(coherence).transpose()?,
            doomed_name: is_doomed.then(|| anchored(self.name, &facts.driver)),
            facts,
            stats: self.stats.clone(),
            reports,
            settings: Mutex::new(Arc::new(settings)),
            view: Mutex::default(),
            position: Mutex::default(),
            has_moved_shared: false.into(),
            is_atomic: false.into(),
            is_open: true.into(),
            serves_twins: false.into(),
            requests: Default::default(),
            split: Mutex::default(),
            pump: store.queue().map(Pump::new),
            store,
            batcher: Mutex::default(),
            independent_lane: Lane::new(WORKERS_PER_FILE),
            collective_lane: Lane::new(1),
            last_collective: Mutex::default(),
            ranks: Ranks::of(team.peers),
        });
        registry::add(&file);
        file.offer_to_twins();
        Ok(file)
    }

    /// Collective. The open's own error is the one to report, so further ones are dropped.
    fn undo(&mut self) {
        let store = self.store.take();
        let is_untouched =
            self.has_created && store.as_ref().is_some_and(|store| store.size().is_ok_and(|size| size == 0));
        let hints = store.as_ref().map(|store| {
            let mut hints = Hints::default();
            hints.adio_driver = Some(store.facts().driver.clone());
            hints
        });
        drop(store.map(|store| store.close()));
        drop(hints.filter(|_| is_untouched).map(|hints| self.driver.delete(self.name, &hints)));
        drop(self.team.together(|group| group.unite(Ok(()))));
        self.team.dismiss();
    }
}

fn global_of(store: &Arc<dyn Handle>) -> Arc<dyn Handle> {
    store.cache().map_or_else(|| store.clone(), |cache| cache.global())
}

/// `name` with an absolute path after the driver's prefix, if it has one.
fn anchored(name: &Path, driver: &str) -> PathBuf {
    let (name, prefix) = (name.as_os_str().as_bytes(), format!("{driver}:"));
    let has_prefix = name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()));
    let (prefix, path) = name.split_at(if has_prefix { prefix.len() } else { 0 });
    let path = PathBuf::from(OsString::from_vec(path.to_vec()));
    let path = std::path::absolute(&path).unwrap_or(path);
    OsString::from_vec([prefix, path.as_os_str().as_bytes()].concat()).into()
}
