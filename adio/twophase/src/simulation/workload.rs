//! One collective call of all ranks: what they ask for, what goes wrong, and what must hold afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use adio_core::access::{Access, Source};
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::{Buffer, Region};
use adio_core::{Direction, Error, ErrorKind, Result};

use super::store::SparseFile;
use crate::fault;
use crate::{Contribution, Outcome};

const UNTOUCHED: u8 = 0xEE;

/// What goes wrong after so many chances have passed, and then again after as many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    BadArgument,
    StoreFails,
    StorePanics,
    ExchangePanics,
    DriverAborts,
}

pub(super) struct SimulatedCall {
    direction: Direction,
    files: Arc<[Layout]>,
    pub(super) wants_aggregation: bool,
    pub(super) least_size: u64,
    pub(super) mishap: Option<(Mishap, u64)>,
    pub(super) chances: u64,
    pub(super) has_struck: bool,
    pub(super) store_calls: u64,
    /// By rank, the distance between its data bytes in memory, and that memory.
    pub(super) buffers: BTreeMap<usize, (usize, Vec<u8>)>,
    pub(super) outcomes: BTreeMap<usize, Outcome>,
    /// The file when the first rank returned.
    pub(super) file_after: Option<SparseFile>,
}

pub(super) fn offsets(file: &Layout) -> impl Iterator<Item = u64> {
    file.runs().flat_map(|(offset, len)| offset as u64..offset as u64 + len)
}

/// Differs from a hole and from what nearby calls write, so that a lost write shows. The same from every rank, so
/// that overlapping writes have one right outcome.
fn byte_at(offset: u64, call: usize) -> u8 {
    (offset % 29) as u8 * 8 + call as u8 % 8 + 1
}

struct BytesOfCall(usize);

impl Source for BytesOfCall {
    fn pack(&self, file: &Footprint, into: &mut [u8]) -> Result<()> {
        into.fill(UNTOUCHED);
        fault::point();
        (0..).zip(into).for_each(|(number, byte)| *byte = byte_at(file.offset_of(number), self.0));
        Ok(())
    }
}

impl SimulatedCall {
    pub(super) fn new(direction: Direction, files: &Arc<[Layout]>, mishap: Option<(Mishap, u64)>) -> Self {
        Self {
            direction,
            files: files.clone(),
            wants_aggregation: true,
            least_size: 0,
            mishap,
            chances: 0,
            has_struck: false,
            store_calls: 0,
            buffers: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            file_after: None,
        }
    }

    /// A chance for `mishap`.
    pub(super) fn strikes(&mut self, mishap: Mishap) -> Result<()> {
        let Some((_, after)) = self.mishap.filter(|&(planned, _)| planned == mishap) else { return Ok(()) };
        self.chances += 1;
        if !self.chances.is_multiple_of(after + 1) {
            return Ok(());
        }
        self.has_struck = true;
        // Longer than an agreement can carry.
        Err(Error::new(ErrorKind::Quota, format_args!("planted{}", "é".repeat(600))))
    }

    pub(super) fn call_store(&mut self) -> Result<()> {
        self.store_calls += 1;
        self.strikes(Mishap::StorePanics).unwrap_or_else(|_| std::panic::resume_unwind(Box::new("planted")));
        self.strikes(Mishap::StoreFails)
    }

    /// With its bytes so far apart in memory, or else a write that comes `from_source`.
    pub(super) fn contribution(
        &mut self,
        call: usize,
        rank: usize,
        stride: usize,
        from_source: bool,
    ) -> Result<Contribution> {
        if !(from_source && self.direction == Direction::Write) {
            return self.access(call, rank, stride).map(Contribution::from);
        }
        // Only for the check of its bytes.
        let Access { file, .. } = self.access(call, rank, 2)?;
        Ok(Contribution::FromSource(file, Arc::new(BytesOfCall(call))))
    }

    fn access(&mut self, call: usize, rank: usize, stride: usize) -> Result<Access> {
        self.strikes(Mishap::BadArgument)?;
        let (direction, file) = (self.direction, &self.files[rank]);
        let data = offsets(file).map(|at| if direction == Direction::Write { byte_at(at, call) } else { UNTOUCHED });
        let bytes = data.flat_map(|byte| std::iter::repeat_n(byte, stride)).collect();
        let (_, bytes) = self.buffers.entry(rank).or_insert((stride, bytes));
        // SAFETY: the bytes stay, and are not looked at, until the run has ended.
        let memory =
            unsafe { Buffer::new(bytes.as_mut_ptr(), Layout::run(0, 1)?.repeated(file.size(), stride as i64)?) };
        Ok(Access { direction, file: Footprint::new(file)?, memory })
    }

    /// A rank's own bytes travel from and to the program's buffer, where that is contiguous.
    pub(super) fn check_unstaged(&self, rank: usize, direction: Direction, data: Region<'_>) {
        if let Some((1, bytes)) = self.buffers.get(&rank).filter(|_| direction == self.direction) {
            assert!(bytes.as_ptr_range().contains(&data.as_ptr().cast_const()), "rank {rank} made a copy");
        }
    }

    /// The right bytes, or the planted error on every rank and no byte that nobody wrote.
    pub(super) fn check(&self, call: usize, before: &SparseFile) {
        let after = self.file_after.as_ref().unwrap();
        let mut whole = before.clone();
        if self.direction == Direction::Write {
            whole.0.extend(self.files.iter().flat_map(offsets).map(|at| (at, byte_at(at, call))));
        }
        let errors: Vec<_> = self.outcomes.values().filter_map(|outcome| outcome.moved.as_ref().err()).collect();
        // An abort may come too late to matter.
        let may_pass = errors.is_empty() && matches!(self.mishap, Some((Mishap::DriverAborts, _)));
        if self.has_struck && !may_pass {
            assert_eq!(errors.len(), self.files.len(), "call {call} did not fail on all ranks");
            assert!(errors.iter().all(|error| error.cause().contains("planted")), "call {call}: {errors:?}");
            let is_old_or_new = |(&at, &byte)| [before.byte(at), whole.byte(at)].contains(&byte);
            return assert!(after.0.iter().all(is_old_or_new), "call {call} wrote foreign bytes");
        }
        assert!(errors.is_empty(), "call {call}: {errors:?}");
        assert!(*after == whole, "call {call}: the file differs, in its data or its holes");
        for (rank, file) in self.files.iter().enumerate() {
            let size = after.size().max(self.least_size);
            let count = offsets(file).filter(|&at| at < size).count() as u64;
            assert_eq!(self.outcomes[&rank].moved.as_ref().ok(), Some(&count), "call {call}, rank {rank}");
            let (stride, bytes) = &self.buffers[&rank];
            let expected = offsets(file).map(|at| if at < size { after.byte(at) } else { UNTOUCHED });
            assert!(expected.eq(bytes.iter().copied().step_by(*stride)), "call {call}: rank {rank} has wrong bytes");
        }
    }
}
