//! One timed run: write the files, read them back, check them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use adio_core::Direction::{self, Read, Write};
use adio_core::hints::Setting;
use anyhow::{Context, Result, ensure};
use mpi::datatype::UserDatatype;
use mpi::traits::{CommunicatorCollectives, Equivalence};

use crate::array::{self, Block};
use crate::features::Features;
use crate::layer::{SharedFile, Transfer};
use crate::options::Options;
use crate::team::Team;

/// The slowest rank's seconds, over all files.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// Spent in open, write and close.
    pub write_felt: f64,
    /// From the first open until all data is in the global files.
    pub write_end_to_end: f64,
    /// Spent in open, read and close.
    pub read: f64,
}

impl Times {
    pub const NEVER: Self = Self { write_felt: f64::INFINITY, write_end_to_end: f64::INFINITY, read: f64::INFINITY };

    pub fn best(self, other: Self) -> Self {
        Self {
            write_felt: self.write_felt.min(other.write_felt),
            write_end_to_end: self.write_end_to_end.min(other.write_end_to_end),
            read: self.read.min(other.read),
        }
    }
}

/// What every run does. Its methods are collective, and fail on all ranks or on none.
pub struct Workload<'a> {
    options: &'a Options,
    team: &'a Team,
    names: &'a [PathBuf],
    block: Block,
    filetype: UserDatatype,
}

impl<'a> Workload<'a> {
    pub fn new(options: &'a Options, team: &'a Team, names: &'a [PathBuf], grid: [usize; 3]) -> Result<Self> {
        let block = team.agree(Block::new(options.size, grid, team.rank))?;
        Ok(Self { options, team, names, filetype: block.filetype()?, block })
    }

    /// The size of one file.
    pub fn file_bytes(&self) -> u64 {
        (self.options.size.iter().product::<usize>() * size_of::<i32>()) as u64
    }

    /// Runs it through the layer `F`, calling `tick` after each file is written and after each is checked.
    pub fn run<F: SharedFile>(&self, hints: &[Setting], features: &mut Features, tick: impl Fn()) -> Result<Times> {
        let mut elements = self.team.agree(self.block.elements())?;
        let (mut writing, mut reading) = (Duration::ZERO, Duration::ZERO);
        let begin = Instant::now();
        for (number, name) in self.names.iter().enumerate() {
            let pause = if number + 1 < self.names.len() { self.options.compute } else { Duration::ZERO };
            self.block.stamp(&mut elements, number);
            let (took, in_effect) = self.move_block::<F>(name, hints, Write, &mut elements, pause)?;
            writing += took;
            features.note(&in_effect);
            tick();
        }
        // Opening a file again waits for its deferred flush.
        for name in self.names {
            self.with_file::<F>(name, hints, Read, |_| Ok(()))?;
        }
        let write_end_to_end = self.team.slowest(begin.elapsed());

        for (number, name) in self.names.iter().enumerate() {
            elements.iter_mut().for_each(|element| *element = !*element);
            reading += self.move_block::<F>(name, hints, Read, &mut elements, Duration::ZERO)?.0;
            let checked = array::check(&elements, self.block.indices(), number);
            self.team.agree(checked.with_context(|| format!("{}: as read back", name.display())))?;
            self.check_in_file_order::<F>(name, number)?;
            tick();
        }
        features.pool(self.team);
        Ok(Times { write_felt: self.team.slowest(writing), write_end_to_end, read: self.team.slowest(reading) })
    }

    /// Opens, transfers, closes and pauses. Returns the time spent in the layer, and adio's hints in effect.
    fn move_block<F: SharedFile>(
        &self,
        name: &Path,
        hints: &[Setting],
        direction: Direction,
        elements: &mut Vec<i32>,
        pause: Duration,
    ) -> Result<(Duration, BTreeMap<String, String>)> {
        let mut in_effect = BTreeMap::new();
        let paused = std::cell::Cell::new(Duration::ZERO);
        let compute = || {
            let start = Instant::now();
            std::thread::sleep(pause);
            paused.set(start.elapsed());
        };
        let meanwhile = self.options.nonblocking.then_some(&compute as &dyn Fn());
        self.team.world.barrier();
        let start = Instant::now();
        self.with_file::<F>(name, hints, direction, |file| {
            let transfer = Transfer { direction, displacement: 0, filetype: &self.filetype, meanwhile };
            let moved = file.transfer(transfer, elements);
            let synced = if self.options.sync && direction == Write { file.sync() } else { Ok(()) };
            in_effect = file.adio_hints();
            let (moved, all) = (moved?, self.block.len());
            ensure!(moved == all, "{}: mismatch: only {moved} of {all} elements were moved", name.display());
            synced
        })?;
        let took = start.elapsed() - paused.get();
        if meanwhile.is_none() {
            compute();
        }
        Ok((took, in_effect))
    }

    /// A read through the same view would not notice elements that both directions put in the same wrong place.
    fn check_in_file_order<F: SharedFile>(&self, name: &Path, number: usize) -> Result<()> {
        let indices = array::stretch(self.options.size.iter().product(), self.team.rank, self.team.ranks);
        let mut elements: Vec<_> = indices.clone().map(|index| !array::value(index, number)).collect();
        let filetype = &UserDatatype::contiguous(1, &i32::equivalent_datatype());
        let displacement = (indices.start * size_of::<i32>()) as u64;
        self.with_file::<F>(name, &[], Read, |file| {
            file.transfer(Transfer { direction: Read, displacement, filetype, meanwhile: None }, &mut elements)?;
            let (size, expected) = (file.size()?, self.file_bytes());
            ensure!(size == expected, "{}: mismatch: the file has {size} bytes, not {expected}", name.display());
            array::check(&elements, indices, number).with_context(|| format!("{}: as stored", name.display()))
        })
    }

    /// Closes the file also after a failure, since the other ranks do.
    fn with_file<F: SharedFile>(
        &self,
        name: &Path,
        hints: &[Setting],
        direction: Direction,
        work: impl FnOnce(&mut F) -> Result<()>,
    ) -> Result<()> {
        let opened = F::open(&self.team.world, name, direction, hints);
        self.team.agree(opened.and_then(|mut file| work(&mut file).and(file.close())))
    }
}
