//! Opening and deleting files.

use std::path::Path;
use std::sync::Arc;

use adio_core::driver::{Create, Driver, Handle, OpenOptions, Place};
use adio_core::hints::{CacheMode, Count, Hints, Setting, reports, site};
use adio_core::queue::Pump;
use adio_core::stats::Recorder;
use adio_core::sync::WorkQueue;
use adio_core::{Error, ErrorKind, Result, catch_panic};
use parking_lot::Mutex;

use super::deferred::Alias;
use super::registry;
use super::state::{File, TypedView};
use crate::comm::{self, CommLease, Routine};
use crate::ffi::MPI_Comm;
use crate::host::{self, RankGroup};
use crate::settings::Settings;
use crate::storage::{self, Storage, Unlayered};
use crate::survey::{Sharing, Survey, anchored};
use crate::{Mode, finalize, gpu};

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
        // SAFETY: by the caller's word.
        unsafe { Self::open_recording(handle, name, mode, hints, driver, false) }
    }

    /// As [`open`](Self::open). The file keeps [statistics](Self::statistics) if the environment asks, or `always`.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn open_recording(
        handle: MPI_Comm,
        name: &Path,
        mode: Mode,
        hints: &[Setting],
        driver: Arc<dyn Driver>,
        always: bool,
    ) -> Result<Arc<Self>> {
        let hints = &reports::as_asked(hints);
        let open = || {
            finalize::attach()?;
            gpu::look();
            // SAFETY: by the caller's word.
            let (comm, has_one_mode) = unsafe { comm::acquire(handle, name, mode.bits() as u64) }?;
            let world_rank = host::job::world_rank().unwrap_or(comm.mpi.rank);
            let stats = if always { Recorder::on(world_rank) } else { Recorder::for_file(world_rank) };
            stats.name(name);
            let _blocked = stats.routine(Routine::Open.name());
            let mut opening = CollectiveOpen {
                comm: &comm,
                name,
                own_mode: mode,
                mode,
                driver: &driver,
                stats: &stats,
                store: None,
                created_with: None,
                is_shared_on_node: false,
            };
            let file = opening.run(hints, has_one_mode).inspect_err(|_| opening.undo())?;
            if file.joint_mode.contains(Mode::APPEND) {
                file.seek_both_to_end().inspect_err(|_| drop(file.close()))?;
            }
            file.report_hints(hints);
            Ok(file)
        };
        Routine::Open.run(open).map_err(|error: Error| error.at(name))
    }

    /// Removes a file. Not collective.
    pub fn delete(name: &Path, hints: &[Setting], driver: &dyn Driver) -> Result<()> {
        let hints = site::at_open(name, &reports::as_asked(hints));
        with_fresh_name(driver, name, &hints, || driver.delete(name, &hints)).map_err(|error| error.at(name))
    }
}

struct CollectiveOpen<'a> {
    comm: &'a CommLease,
    name: &'a Path,
    own_mode: Mode,
    /// Of all ranks together, once they have met.
    mode: Mode,
    driver: &'a Arc<dyn Driver>,
    stats: &'a Recorder,
    store: Option<Arc<dyn Handle>>,
    /// The hints of the open, if it has made the file. A plugin may need them to find it again.
    created_with: Option<Hints>,
    is_shared_on_node: bool,
}

/// What rank 0 tells the others once it has opened the file.
#[derive(serde::Serialize, serde::Deserialize)]
struct Opened {
    hints: Hints,
    is_driver_asked_for: bool,
    /// Whether `adio_cache=enable` was asked for, granted or not.
    is_enable_asked_for: bool,
    /// Whether it wants statistics.
    reports: bool,
    uses_gpu: bool,
}

impl<'a> CollectiveOpen<'a> {
    fn run(&mut self, program: &[Setting], has_one_mode: bool) -> Result<Arc<File>> {
        let comm = self.comm;
        if has_one_mode {
            self.mode.check()?;
        } else {
            let votes = self.mode.votes(comm.place.is_first());
            self.mode = Mode::from_votes(comm.together(|group| group.agree(self.mode.check(), votes))?);
        }
        comm.reset_words();

        let asked = if comm.place.is_first() { site::at_open(self.name, program) } else { Hints::default() };
        let Opened { mut hints, is_driver_asked_for, is_enable_asked_for, reports, uses_gpu } =
            comm.answer_of_first(|| self.open_first(&asked))?;

        let unlayered = self.open_all(&hints, is_driver_asked_for)?;
        unlayered.restrict(&mut hints, comm, self.name);
        let open = (&**self.driver, self.name, self.options(Create::Never, &hints));
        let is_enable_refused = is_enable_asked_for && hints.adio_cache != CacheMode::Enable;
        let storage = unlayered.layer(comm, open, is_enable_refused, &mut self.store)?;
        hints.adio_driver = Some(storage.facts.driver.clone());
        finalize::await_at_end(self.driver);

        let settings = Settings::new(comm, self.name, hints, &storage);
        let storage = storage.start(&settings.plan, &settings.hints)?;
        let file = self.assemble(storage, settings, (asked, program.to_vec()), reports);
        if uses_gpu {
            *file.view.lock() = Arc::new(TypedView { any_stages: true, ..TypedView::default() });
        }
        Ok(file)
    }

    /// Rank 0 creates the file, chooses the driver and settles the hints.
    fn open_first(&mut self, asked: &Hints) -> Result<Opened> {
        let mut hints = asked.clone();
        // Nobody would wait for a flush at the end, or rank 0 would delete the file under other nodes' flushes.
        if !finalize::is_attached() || self.mode.contains(Mode::DELETE_ON_CLOSE) {
            storage::end_at_close(&mut hints);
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
        storage::settle_hints(&mut hints, self.comm, self.name, file.facts());
        hints.adio_driver = Some(file.facts().driver.clone());
        hints.start_iodevice = file.facts().first_target.map(|target| Count(target.into()));
        (self.store, self.created_with) = (Some(file), has_created.then(|| hints.clone()));
        Ok(Opened {
            hints,
            is_driver_asked_for: asked.adio_driver.is_some(),
            is_enable_asked_for: asked.adio_cache == CacheMode::Enable,
            reports: self.stats.is_on(),
            uses_gpu: gpu::is_in_use(),
        })
    }

    /// Collective. The other ranks open too, and all compare what they have found.
    fn open_all(&mut self, hints: &Hints, is_driver_asked_for: bool) -> Result<Unlayered> {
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
        let capabilities = survey.in_effect(hints, is_driver_asked_for, sharing.place.nodes);
        Ok(Unlayered { file, capabilities, stripes: survey.stripes, sharing, is_new: self.created_with.is_some() })
    }

    fn open_and_survey(&mut self, hints: &Hints) -> Result<(Arc<dyn Handle>, Survey)> {
        let open = || self.store.clone().map_or_else(|| self.open_handle(Create::Never, hints), Ok);
        let Place { nodes, node_ranks, node_rank, .. } = self.comm.place;
        let file = if nodes > 1 && node_ranks > 1 && hints.adio_cache == CacheMode::Disable {
            let first = (node_rank == 0).then(open);
            let alias = first.iter().flatten().next().and_then(|file| Alias::of(&**file, self.name));
            let alias = self.comm.broadcast_on_node(alias);
            self.is_shared_on_node = alias.is_some();
            let deferred = || alias?.defer(self.driver, self.name, &self.options(Create::Never, hints));
            first.or_else(|| deferred().map(Ok)).unwrap_or_else(|| self.open_handle(Create::Never, hints))
        } else {
            open()
        };
        self.store = file.clone().ok();
        let survey = Survey::of(self.comm, self.name, file.as_deref().map_err(Error::clone))?;
        Ok((file?, survey))
    }

    fn open_handle(&self, create: Create, hints: &Hints) -> Result<Arc<dyn Handle>> {
        let options = self.options(create, hints);
        let open = || self.driver.open_unlayered(self.name, &options);
        catch_panic(|| with_fresh_name(&**self.driver, self.name, hints, open))
    }

    fn options<'b>(&self, create: Create, hints: &'b Hints) -> OpenOptions<'b>
    where
        'a: 'b,
    {
        let (read, write) = (!self.mode.contains(Mode::WRONLY), !self.mode.contains(Mode::RDONLY));
        OpenOptions { read, write, create, hints, place: self.comm.place, stats: self.stats }
    }

    fn assemble(
        &self,
        storage: Arc<Storage>,
        settings: Settings,
        (asked, given): (Hints, Vec<Setting>),
        reports: bool,
    ) -> Arc<File> {
        let comm = self.comm;
        let deletes = (self.mode & self.own_mode).contains(Mode::DELETE_ON_CLOSE) && storage.place.is_first();
        let is_key = deletes && self.driver.is_key(self.name, &settings.hints);
        let lasting_name = || if is_key { self.name.into() } else { anchored(self.name, &storage.facts.driver) };
        let file = Arc::new(File {
            name: self.name.into(),
            mode: self.own_mode,
            joint_mode: self.mode,
            comm: comm.clone(),
            driver: self.driver.clone(),
            asked,
            given,
            name_to_delete: deletes.then(lasting_name),
            stats: self.stats.clone(),
            reports,
            is_shared_on_node: self.is_shared_on_node,
            settings: Mutex::new(Arc::new(settings)),
            view: Mutex::default(),
            position: Mutex::default(),
            has_moved_shared: false.into(),
            is_atomic: false.into(),
            is_open: true.into(),
            split: Mutex::default(),
            pump: storage.for_aggregators().queue().map(Pump::new),
            storage,
            batcher: Mutex::default(),
            independent_workers: WorkQueue::new(WORKERS_PER_FILE),
            collective_workers: WorkQueue::new(1),
            last_collective: Mutex::default(),
            ranks: RankGroup::of(comm.mpi),
        });
        registry::add(&file);
        file
    }

    /// Collective. The open's own error is the one to report, so further ones are dropped.
    fn undo(&mut self) {
        let store = self.store.take();
        let is_untouched = || store.as_ref().is_some_and(|store| store.size().is_ok_and(|size| size == 0));
        let hints = self.created_with.take().filter(|_| is_untouched());
        drop(store.map(|store| store.close()));
        drop(hints.map(|hints| self.driver.delete(self.name, &hints)));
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
