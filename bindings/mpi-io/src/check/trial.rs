//! What the cases are made of. The ranks agree after every step, so that none leaves a case alone.

use std::ops::Range;
use std::path::{Path, PathBuf};

use adio::{BlockCyclic, File, OpenOptions, Order, View};
use adio_core::hints::Setting;
use adio_core::{Error, ErrorKind, Result};

use super::ranks::Ranks;

/// The elements that a rank has in a row of the file. They end within a page.
pub const BLOCK: usize = 12_500;
/// The elements in a run of a strided share.
pub const RUN: usize = 50;
const ROUND_SHIFT: u32 = 56;

pub type Case = fn(&Trial<'_>) -> Result<()>;

pub struct Trial<'a> {
    pub ranks: &'a Ranks,
    path: PathBuf,
    hints: Vec<Setting>,
}

impl<'a> Trial<'a> {
    pub fn new(ranks: &'a Ranks, folder: &Path, hints: Vec<Setting>) -> Self {
        Self { ranks, path: folder.join(format!("adio-check-{:x}", ranks.token)), hints }
    }

    /// Collective. Leaves no file behind.
    pub fn run(&self, case: Case) -> Result<()> {
        let verdict = case(self);
        verdict.and(self.delete())
    }

    /// Collective. Makes any rank's failure every rank's. Also a barrier.
    pub fn step<T>(&self, outcome: Result<T>) -> Result<T> {
        self.ranks.agree(outcome)
    }

    /// Collective.
    pub fn delete(&self) -> Result<()> {
        self.step(if self.ranks.is_first() { File::delete(&self.path) } else { Ok(()) })
    }

    /// Collective. Opens the trial's file, which it creates if need be, for as long as `body` runs.
    pub fn with_file(&self, body: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let options = OpenOptions::default().read(true).write(true).create(true);
        let options = self.hints.iter().fold(options, |options, (key, value)| options.hint(key, value));
        let mut file = self.step(options.open(&self.ranks.world, &self.path))?;
        let outcome = body(&mut file);
        outcome.and(self.step(file.close()))
    }

    /// Collective. The whole file.
    pub fn whole<'f>(&self, file: &'f mut File) -> Result<View<'f, u64>> {
        self.step(file.view(0))
    }

    /// Collective. Every so many runs of a row, from that of `rank` on, and their places in the file.
    pub fn strided<'f>(&self, file: &'f mut File, rank: usize) -> Result<(View<'f, u64>, Vec<usize>)> {
        let share = self.step(BlockCyclic::new([self.row()], [RUN], [self.ranks.count], rank))?;
        let filetype = self.step(share.datatype::<u64>(Order::C))?;
        Ok((self.step(file.view_through(0, &filetype))?, share.indices(0).collect()))
    }

    /// The elements of all ranks' blocks.
    pub fn row(&self) -> usize {
        self.ranks.count * BLOCK
    }

    /// Collective. MPI's way to order the accesses of different ranks: sync, barrier, sync.
    pub fn sync_all(&self, view: &mut View<'_, u64>) -> Result<()> {
        self.step(view.sync())?;
        self.step(view.sync())
    }

    /// Collective. This rank writes the elements of that `round` into a view of the whole file.
    pub fn write(&self, view: &View<'_, u64>, places: Range<usize>, round: u8) -> Result<()> {
        self.step(view.write(places.start as u64, &elements(places, round))).map(drop)
    }

    /// Collective. This rank reads from a view of the whole file, and must find the elements of that `round`.
    pub fn expect(&self, view: &View<'_, u64>, places: Range<usize>, round: u8) -> Result<()> {
        let mut found = vec![0; places.len()];
        let count = view.read(places.start as u64, &mut found);
        self.step(count.and_then(|count| compare(&found[..count], places, round)))
    }

    /// Collective.
    pub fn expect_size(&self, file: &File, elements: usize) -> Result<()> {
        let wanted = (elements * size_of::<u64>()) as u64;
        let size = file.size();
        self.step(size.and_then(|size| ensure(size == wanted, || format!("the file has {size} bytes, not {wanted}"))))
    }

    /// Collective. After a new open, the file is one row, and each rank finds the next node's block of that `round`.
    pub fn expect_stored(&self, round: u8) -> Result<()> {
        self.with_file(|file| {
            self.expect_size(file, self.row())?;
            self.expect(&self.whole(file)?, block(self.ranks.far), round)
        })
    }
}

/// The places of the block of that `number`.
pub fn block(number: usize) -> Range<usize> {
    number * BLOCK..(number + 1) * BLOCK
}

/// An element tells its place and the round of its write. Round 0 is a hole.
pub fn elements(places: impl IntoIterator<Item = usize>, round: u8) -> Vec<u64> {
    let element = |place| if round == 0 { 0 } else { u64::from(round) << ROUND_SHIFT | place as u64 };
    places.into_iter().map(element).collect()
}

/// Fails unless what a read has `found` at `places` is all of that `round`.
pub fn compare(found: &[u64], places: impl IntoIterator<Item = usize> + Clone, round: u8) -> Result<()> {
    let wanted = elements(places.clone(), round);
    for ((&found, &wanted), place) in found.iter().zip(&wanted).zip(places) {
        ensure(found == wanted, || {
            let what = match found >> ROUND_SHIFT {
                0 => "nothing",
                other if other != u64::from(round) => "the data of another write",
                _ => "damaged data",
            };
            format!("a read finds {what} at byte {}", place * size_of::<u64>())
        })?;
    }
    ensure(found.len() == wanted.len(), || {
        format!("a read ends after {} of {} bytes", size_of_val(found), size_of_val(&*wanted))
    })
}

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Io, otherwise())) }
}
