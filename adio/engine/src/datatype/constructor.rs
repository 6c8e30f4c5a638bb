//! Reduces the standard's constructors, in their `int` and large-count forms, to four.

use std::ffi::c_int;

use adio_core::{Error, ErrorKind, Result};

use super::handle::Contents;
use crate::ffi;

/// How a derived type arranges copies of its old types.
pub enum Constructor<'a> {
    /// Dup, contiguous and the vectors.
    Strided {
        count: u64,
        length: u64,
        stride: i64,
        unit: Unit,
    },
    /// The indexed types, and struct, which has an old type for each block.
    Blocks {
        count: usize,
        lengths: Column<'a>,
        displacements: Column<'a>,
        unit: Unit,
    },
    /// Subarray and darray, from the fastest dimension to the slowest.
    Array(Vec<Dimension>),
    Resized {
        lower: i64,
        extent: i64,
    },
}

/// What a displacement counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    /// Extents of the old type, which depend on the representation.
    Extents,
}

/// An array argument.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    Same(i64),
    Narrow(&'a [c_int]),
    Wide(&'a [i64]),
}

/// The indices chosen out of `0..size`: from `start` on, whole blocks one `period` apart, then a short one.
pub struct Dimension {
    pub size: i64,
    pub start: i64,
    pub period: i64,
    pub blocks: u64,
    pub block_len: u64,
    pub last_len: u64,
}

impl Column<'_> {
    #[inline]
    pub fn get(self, index: usize) -> i64 {
        match self {
            Self::Same(value) => value,
            Self::Narrow(values) => values[index].into(),
            Self::Wide(values) => values[index],
        }
    }
}

impl<'a> Constructor<'a> {
    pub fn parse(contents: &'a Contents) -> Result<Self> {
        let Contents { combiner, integers, addresses, counts, .. } = contents;
        let mut arguments = Arguments { is_large: !counts.is_empty(), integers, addresses, counts };
        match *combiner {
            c if c == ffi::COMBINER_DUP => Ok(Self::contiguous(1)),
            c if c == ffi::COMBINER_CONTIGUOUS => Ok(Self::contiguous(arguments.count()?)),
            c if c == ffi::COMBINER_VECTOR => arguments.vector(Unit::Extents),
            c if c == ffi::COMBINER_HVECTOR => arguments.vector(Unit::Bytes),
            c if c == ffi::COMBINER_INDEXED => arguments.indexed(Unit::Extents),
            c if c == ffi::COMBINER_HINDEXED || c == ffi::COMBINER_STRUCT => arguments.indexed(Unit::Bytes),
            c if c == ffi::COMBINER_INDEXED_BLOCK => arguments.indexed_block(Unit::Extents),
            c if c == ffi::COMBINER_HINDEXED_BLOCK => arguments.indexed_block(Unit::Bytes),
            c if c == ffi::COMBINER_SUBARRAY => arguments.subarray(),
            c if c == ffi::COMBINER_DARRAY => arguments.darray(),
            c if c == ffi::COMBINER_RESIZED => {
                let bounds = arguments.displacements(2, Unit::Bytes)?;
                Ok(Self::Resized { lower: bounds.get(0), extent: bounds.get(1) })
            }
            c => Err(Error::new(ErrorKind::Datatype, format_args!("the datatype has the unknown combiner {c}"))),
        }
    }

    fn contiguous(length: u64) -> Self {
        Self::Strided { count: 1, length, stride: 0, unit: Unit::Bytes }
    }

    fn array(mut dimensions: Vec<Dimension>, order: c_int) -> Self {
        if order == ffi::ORDER_C {
            dimensions.reverse();
        }
        Self::Array(dimensions)
    }
}

impl Dimension {
    /// The share of process `coordinate` when blocks of `block_len` are dealt to `processes` in turn.
    fn dealt(size: i64, block_len: i64, coordinate: i64, processes: i64) -> Self {
        let block_len = block_len.clamp(1, size.max(1));
        let start = coordinate.saturating_mul(block_len).min(size);
        let period = processes.saturating_mul(block_len);
        let (rounds, rest) = ((size - start) / period, (size - start) % period);
        let (blocks, last_len) = if rest >= block_len { (rounds + 1, 0) } else { (rounds, rest) };
        let period = period.min(size);
        Self { size, start, period, blocks: blocks as u64, block_len: block_len as u64, last_len: last_len as u64 }
    }
}

/// The arguments still unread. A large-count form keeps its counts and addresses together, apart from plain integers.
struct Arguments<'a> {
    is_large: bool,
    integers: &'a [c_int],
    addresses: &'a [i64],
    counts: &'a [i64],
}

impl<'a> Arguments<'a> {
    fn vector(&mut self, unit: Unit) -> Result<Constructor<'a>> {
        let (count, length) = (self.count()?, self.count()?);
        Ok(Constructor::Strided { count, length, stride: self.displacements(1, unit)?.get(0), unit })
    }

    fn indexed(&mut self, unit: Unit) -> Result<Constructor<'a>> {
        let count = self.count()? as usize;
        let lengths = self.counts(count)?;
        Ok(Constructor::Blocks { count, lengths, displacements: self.displacements(count, unit)?, unit })
    }

    fn indexed_block(&mut self, unit: Unit) -> Result<Constructor<'a>> {
        let count = self.count()? as usize;
        // With no blocks, Open MPI does not record their length.
        let lengths = Column::Same(if count == 0 { 0 } else { self.count()? as i64 });
        Ok(Constructor::Blocks { count, lengths, displacements: self.displacements(count, unit)?, unit })
    }

    fn subarray(&mut self) -> Result<Constructor<'a>> {
        let rank = self.integer()? as usize;
        let (sizes, lengths, starts) = (self.counts(rank)?, self.counts(rank)?, self.counts(rank)?);
        let dimension = |axis| {
            let (size, start, block_len) = (sizes.get(axis), starts.get(axis), lengths.get(axis) as u64);
            Dimension { size, start, period: 0, blocks: 1, block_len, last_len: 0 }
        };
        Ok(Constructor::array((0..rank).map(dimension).collect(), self.integer()?))
    }

    fn darray(&mut self) -> Result<Constructor<'a>> {
        let (_world, mut process, rank) = (self.integer()?, self.integer()?, self.integer()? as usize);
        let sizes = self.counts(rank)?;
        let distributions = take(&mut self.integers, rank)?;
        let (block_lens, grid) = (take(&mut self.integers, rank)?, take(&mut self.integers, rank)?);
        // The process grid is in C order, whatever the order of the array.
        let dimension = |axis: usize| {
            let (size, processes) = (sizes.get(axis), grid[axis].max(1));
            let block_len = match (distributions[axis], block_lens[axis]) {
                (distribution, _) if distribution == ffi::DISTRIBUTE_NONE => size,
                (_, given) if given != ffi::DISTRIBUTE_DFLT_DARG => given.into(),
                (distribution, _) if distribution == ffi::DISTRIBUTE_CYCLIC => 1,
                _ => (size as u64).div_ceil(processes as u64) as i64,
            };
            let coordinate = process % processes;
            process /= processes;
            Dimension::dealt(size, block_len, coordinate.into(), processes.into())
        };
        let mut dimensions: Vec<_> = (0..rank).rev().map(dimension).collect();
        dimensions.reverse();
        Ok(Constructor::array(dimensions, self.integer()?))
    }

    fn integer(&mut self) -> Result<c_int> {
        Ok(take(&mut self.integers, 1)?[0])
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.counts(1)?.get(0) as u64)
    }

    fn counts(&mut self, len: usize) -> Result<Column<'a>> {
        if self.is_large {
            take(&mut self.counts, len).map(Column::Wide)
        } else {
            take(&mut self.integers, len).map(Column::Narrow)
        }
    }

    fn displacements(&mut self, len: usize, unit: Unit) -> Result<Column<'a>> {
        match unit {
            Unit::Bytes if !self.is_large => take(&mut self.addresses, len).map(Column::Wide),
            _ => self.counts(len),
        }
    }
}

fn take<'a, T>(list: &mut &'a [T], len: usize) -> Result<&'a [T]> {
    list.split_off(..len).ok_or_else(|| Error::new(ErrorKind::Internal, "the host describes the datatype only in part"))
}
