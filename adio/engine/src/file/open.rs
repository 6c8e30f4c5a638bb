//! Opening and deleting files.

use std::path::Path;
use std::sync::Arc;

use adio_core::collective::Network;
use adio_core::driver::{Capabilities, Create, Driver, Facts, Handle, LockScope, OpenOptions, Place};
use adio_core::hints::{CacheMode, ClosePolicy, Count, Hints, Setting, site};
use adio_core::queue::Pump;
use adio_core::stats::{Phase, Recorder};
use adio_core::sync::WorkQueue;
use adio_core::{Error, ErrorKind, Result, catch_panic, log};
use parking_lot::Mutex;

use super::settings::Settings;
use super::{File, other_opens, registry, same_everywhere};
use crate::client_cache::Client;
use crate::coherence::Coherence;
use crate::comm::{self, CommLease};
use crate::ffi::MPI_Comm;
use crate::host::{self, RankGroup};
use crate::survey::{Sharing, Survey, anchored};
use crate::{Mode, finalize};

/// How many of a file's nonblocking independent transfers run at once.
const WORKERS_PER_FILE: usize = 4;

impl File {
    /// Collective over `handle`. A refused open leaves no new file behind. The `driver` is kept until MPI ends.
    ///
    /// # Safety
    /// MPI is running, and `handle` is null or a valid communicator.
    pub unsafe fn open(
        handle: MPI_Comm,
        name: &Path,
        mode: Mode,
        hints: &[Setting],
        driver: Arc<dyn Driver>,
    ) -> Result<Arc<Self>> {
        let open = || {
            finalize::attach()?;
            // SAFETY: by the caller's word.
            let comm = unsafe { comm::acquire(handle) }?;
            let stats = Recorder::for_file(comm.mpi.rank);
            let _blocked = stats.span(Phase::Call);
            let mut opening = CollectiveOpen {
                comm: &comm,
                name,
                mode,
                driver: &driver,
                stats: &stats,
                store: None,
                has_created: false,
            };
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
        let hints = site::at_open(name, hints);
        with_fresh_name(driver, name, &hints, || driver.delete(name, &hints)).map_err(|error| error.at(name))
    }
}

struct CollectiveOpen<'a> {
    comm: &'a CommLease,
    name: &'a Path,
    mode: Mode,
    driver: &'a Arc<dyn Driver>,
    stats: &'a Recorder,
    store: Option<Arc<dyn Handle>>,
    has_created: bool,
}

/// What the ranks have found out together.
struct Consensus {
    facts: Facts,
    capabilities: Capabilities,
    is_one_file: bool,
    is_cached: bool,
    lacks_a_cache: bool,
    reports: bool,
}

impl CollectiveOpen<'_> {
    fn run(&mut self, program: &[Setting]) -> Result<Arc<File>> {
        let comm = self.comm;
        let mode = self.mode.check().map(|()| self.mode.bits() as u64);
        comm.together(|group| same_everywhere(group, "the access mode", mode))?;
        comm.reset_words();

        let asked = if comm.place.is_first() { site::at_open(self.name, program) } else { Hints::default() };
        let first = if comm.place.is_first() { catch_panic(|| self.open_first(&asked)) } else { Ok(Vec::new()) };
        let mut settled = comm.together(|group| group.unite(first))?;
        comm.others().iter().for_each(|peers| peers.broadcast(0, &mut settled));
        let (&is_driver_asked_for, hints) = settled.split_last().expect("rank 0 has sent its hints");
        let mut hints = Hints::from_bytes(hints);

        let (file, survey, sharing) = self.open_all(&hints)?;
        let capabilities = survey.in_effect(&hints, is_driver_asked_for != 0, sharing.place.nodes);
        if hints.adio_cache == CacheMode::Enable && !sharing.is_one_file && sharing.spans_nodes {
            self.refuse_cache(&mut hints, "the ranks name different files, and nodes share some of them");
        }
        let store = self.layer(file, &hints, &sharing, capabilities);
        let has_cache = store.as_ref().is_ok_and(|store| store.cache().is_some());
        let is_remote = !store.as_ref().is_ok_and(|store| store.facts().local);
        let mine = [has_cache, !has_cache, is_remote, comm.place.is_first() && self.stats.is_on()].map(u64::from);
        let outcome = store.as_ref().map(drop).map_err(Error::clone);
        let [is_cached, lacks_a_cache, is_remote, reports] =
            comm.together(|group| group.agree(outcome, mine))?.map(|any| any != 0);

        let store = store?;
        let locks = if capabilities.locks.spans(comm.place.nodes) { capabilities.locks } else { LockScope::None };
        let facts = Facts { stripes: survey.stripes, locks, local: !is_remote, ..global_of(&store).facts().clone() };
        hints.adio_driver = Some(facts.driver.clone());
        finalize::await_at_end(self.driver);
        let is_one_file = sharing.is_one_file;
        self.assemble(
            store,
            Consensus { facts, capabilities, is_one_file, is_cached, lacks_a_cache, reports },
            hints,
            asked,
        )
    }

    /// Rank 0 settles the hints, creates the file and chooses the driver. Returns the hints for the others, and
    /// whether they named the driver.
    fn open_first(&mut self, asked: &Hints) -> Result<Vec<u8>> {
        let mut hints = asked.clone();
        if let (CacheMode::Enable, Some(Err(error))) = (hints.adio_cache, self.comm.words()) {
            self.refuse_cache(&mut hints, error);
        }
        // Nobody would wait for the flush at the end, or rank 0 would delete the file under other nodes' flushes.
        if !finalize::is_attached() || self.mode.contains(Mode::DELETE_ON_CLOSE) {
            hints.adio_cache_close = ClosePolicy::Wait;
        }
        let open = |create: Create| self.open_handle(create, &hints).map(|file| (file, create == Create::Exclusive));
        let is = |kind: ErrorKind| move |error: &Error| error.kind() == kind;
        // Only an exclusive creation tells that the file is ours to remove again.
        let (file, has_created) = match (self.mode.contains(Mode::CREATE), self.mode.contains(Mode::EXCL)) {
            (false, _) => open(Create::Never),
            (true, true) => open(Create::Exclusive),
            (true, false) => match open(Create::Exclusive) {
                refused if refused.as_ref().is_err_and(is(ErrorKind::FileExists)) => open(Create::IfMissing),
                opened => opened,
            },
        }?;
        if hints.adio_cache != CacheMode::Disable && other_opens::has_writer(file.facts()) {
            log::note(format_args!("{}: no cache for this open, since an earlier one may write", self.name.display()));
            hints.adio_cache = CacheMode::Disable;
        }
        hints.adio_driver = Some(file.facts().driver.clone());
        hints.start_iodevice = file.facts().first_target.map(|target| Count(target.into()));
        (self.store, self.has_created) = (Some(file), has_created);
        Ok([hints.to_bytes(), vec![asked.adio_driver.is_some().into()]].concat())
    }

    fn refuse_cache(&self, hints: &mut Hints, cause: impl std::fmt::Display) {
        if self.comm.place.is_first() {
            log::warn_once(self.name.display(), format_args!("ignoring adio_cache=enable: {cause}"));
        }
        hints.adio_cache = CacheMode::Disable;
    }

    /// Collective. The other ranks open too, and all compare what they have found.
    fn open_all(&mut self, hints: &Hints) -> Result<(Arc<dyn Handle>, Survey, Sharing)> {
        let (mut file, mut survey) = self.open_and_survey(hints)?;
        if !survey.has_one_inode && self.comm.place.nodes > 1 && !survey.capabilities.coherent {
            // Some node may remember the name's earlier file.
            drop(self.store.take().map(|file| file.close()));
            self.driver.refresh(self.name, hints);
            (file, survey) = self.open_and_survey(hints)?;
        }
        let sharing = match survey.has_one_inode {
            true => Sharing::by_all(self.comm),
            false => Sharing::find(self.comm, self.name, file.facts(), survey.capabilities.node_local),
        };
        if sharing.is_one_file {
            survey.measure(self.comm, &*file);
        }
        Ok((file, survey, sharing))
    }

    fn open_and_survey(&mut self, hints: &Hints) -> Result<(Arc<dyn Handle>, Survey)> {
        let file = self.store.clone().map_or_else(|| self.open_handle(Create::Never, hints), Ok);
        self.store = file.clone().ok();
        let survey = Survey::of(self.comm, self.name, file.as_deref().map_err(Error::clone))?;
        Ok((file?, survey))
    }

    fn layer(
        &mut self,
        file: Arc<dyn Handle>,
        hints: &Hints,
        sharing: &Sharing,
        agreed: Capabilities,
    ) -> Result<Arc<dyn Handle>> {
        let options = self.options(Create::Never, hints, sharing.place);
        let store = catch_panic(|| self.driver.layer(file, self.name, &options, agreed))?;
        Ok(self.store.insert(store).clone())
    }

    fn open_handle(&self, create: Create, hints: &Hints) -> Result<Arc<dyn Handle>> {
        let options = self.options(create, hints, self.comm.place);
        let open = || self.driver.open_unlayered(self.name, &options);
        catch_panic(|| with_fresh_name(&**self.driver, self.name, hints, open))
    }

    fn options<'a>(&'a self, create: Create, hints: &'a Hints, place: Place<'a>) -> OpenOptions<'a> {
        let (read, write) = (!self.mode.contains(Mode::WRONLY), !self.mode.contains(Mode::RDONLY));
        OpenOptions { read, write, create, hints, place, stats: self.stats }
    }

    fn assemble(&self, store: Arc<dyn Handle>, consensus: Consensus, hints: Hints, asked: Hints) -> Result<Arc<File>> {
        let Consensus { facts, capabilities, is_one_file, is_cached, lacks_a_cache, reports } = consensus;
        let (comm, global) = (self.comm, global_of(&store));
        let settings = Settings::new(comm, self.name, hints, &facts, is_cached, is_one_file);
        let coherence =
            || Coherence::new(comm, &settings.plan.aggregators.ranks, &store, settings.hints.adio_cache_flush);
        let deletes = self.mode.contains(Mode::DELETE_ON_CLOSE) && comm.place.is_first();
        let file = Arc::new(File {
            name: self.name.into(),
            mode: self.mode,
            comm: comm.clone(),
            driver: self.driver.clone(),
            client: (!capabilities.coherent).then(|| Client::new(global.clone(), is_one_file.then(|| comm.clone()))),
            global,
            is_cached,
            lacks_a_cache,
            coherence: settings.plan.has_owners.then(coherence).transpose()?,
            asked,
            name_to_delete: deletes.then(|| anchored(self.name, &facts.driver)),
            facts,
            stats: self.stats.clone(),
            reports,
            settings: Mutex::new(Arc::new(settings)),
            view: Mutex::default(),
            position: Mutex::default(),
            has_moved_shared: false.into(),
            is_atomic: false.into(),
            is_open: true.into(),
            serves_other_opens: false.into(),
            requests: Default::default(),
            split: Mutex::default(),
            pump: store.queue().map(Pump::new),
            store,
            batcher: Mutex::default(),
            independent_workers: WorkQueue::new(WORKERS_PER_FILE),
            collective_workers: WorkQueue::new(1),
            last_collective: Mutex::default(),
            ranks: RankGroup::of(comm.mpi),
        });
        registry::add(&file);
        file.offer_to_other_opens();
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
        drop(self.comm.together(|group| group.unite(Ok(()))));
        self.comm.release();
    }
}

/// A client may go on believing that a name is missing after another node has created the file.
fn with_fresh_name<T>(driver: &dyn Driver, name: &Path, hints: &Hints, attempt: impl Fn() -> Result<T>) -> Result<T> {
    match attempt() {
        Err(error) if error.kind() == ErrorKind::NoSuchFile && !host::job::is_on_one_node() => {
            driver.refresh(name, hints);
            attempt()
        }
        outcome => outcome,
    }
}

fn global_of(store: &Arc<dyn Handle>) -> Arc<dyn Handle> {
    store.cache().map_or_else(|| store.clone(), |cache| cache.global())
}
