//! The types that all others are made of.

use std::ffi::c_uint;
use std::slice;
use std::sync::LazyLock;

use adio_core::layout::{Layout, Shape};
use adio_core::{Error, ErrorKind, Result};

use super::handle::{Contents, TypeHandle};
use crate::ffi::{self, MPI_Datatype};

/// How a number is held in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[expect(dead_code, reason = "predefined.c makes the values")]
pub enum Encoding {
    Signed,
    Unsigned,
    Logical,
    Ieee,
    /// The 80-bit format of x86's `long double`.
    X87,
    Unknown,
}

/// A basic type's form in external32.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct External {
    pub encoding: Encoding,
    /// Two for a complex number.
    pub parts: u8,
    /// The bytes of one part.
    pub file_width: u8,
}

/// One entry of a type signature.
#[derive(Clone, Copy, Debug)]
pub struct Basic {
    pub datatype: TypeHandle,
    /// The bytes in memory.
    pub size: u64,
    /// `None` for a host's own extension.
    pub external: Option<External>,
}

/// What a predefined type holds.
#[derive(Clone, Copy)]
pub enum Members {
    One(Basic),
    /// A value and an index, as for `MPI_MINLOC`.
    Pair([Basic; 2]),
    LowerMarker,
    UpperMarker,
}

pub struct Predefined {
    pub members: Members,
    /// In memory.
    pub shape: Shape,
}

#[repr(C)]
struct BasicRow(MPI_Datatype, External);

/// The pair, its value and its index.
type PairRow = [MPI_Datatype; 3];

// SAFETY: predefined.c defines these constants with these types.
unsafe extern "C" {
    safe static adio_basics: *const BasicRow;
    safe static adio_basic_count: c_uint;
    safe static adio_pairs: *const PairRow;
    safe static adio_pair_count: c_uint;
    safe static adio_long_double: Encoding;
}

/// Sorted by handle. It is first needed for a live handle, so MPI is running by then.
static NAMED: LazyLock<Vec<(usize, Predefined)>> = LazyLock::new(|| {
    // SAFETY: the tables have these lengths.
    let (basics, pairs) = unsafe {
        (
            slice::from_raw_parts(adio_basics, adio_basic_count as usize),
            slice::from_raw_parts(adio_pairs, adio_pair_count as usize),
        )
    };
    // SAFETY: a predefined type lives as long as MPI. The rows of types that this host lacks drop out here.
    let live = |datatype| unsafe { TypeHandle::new(datatype) }.ok();
    let basic = |datatype| {
        let BasicRow(_, external) = basics.iter().find(|row| row.0 == datatype)?;
        Basic::new(live(datatype)?, Some(*external)).ok().filter(|basic| basic.size > 0)
    };
    let basics = basics.iter().filter_map(|row| Some((row.0, Members::One(basic(row.0)?))));
    let pairs =
        pairs.iter().filter_map(|&[pair, value, index]| Some((pair, Members::Pair([basic(value)?, basic(index)?]))));
    let entry = |(datatype, members)| {
        let datatype = live(datatype)?;
        Some((datatype.id(), Predefined::new(datatype, members).ok()?))
    };
    let mut named: Vec<_> = basics.chain(pairs).filter_map(entry).collect();
    named.sort_by_key(|(id, _)| *id);
    named
});

/// Recognises the standard's named types without a call to the host.
pub fn lookup(datatype: TypeHandle) -> Option<&'static Predefined> {
    NAMED.binary_search_by_key(&datatype.id(), |(id, _)| *id).ok().map(|at| &NAMED[at].1)
}

/// Describes a predefined type that [`lookup`] does not know: a Fortran kind, or a host's own. `None` if it is derived.
pub fn describe(datatype: TypeHandle, contents: &Contents) -> Result<Option<Predefined>> {
    let size = datatype.size()?;
    let external = match contents.integers[..] {
        _ if contents.combiner == ffi::COMBINER_NAMED && size == 0 => return marker(datatype).map(Some),
        _ if contents.combiner == ffi::COMBINER_NAMED => None,
        [range] if contents.combiner == ffi::COMBINER_F90_INTEGER => Some(integer_kind(range)),
        [precision, range] if contents.combiner == ffi::COMBINER_F90_REAL => Some(real_kind(precision, range, 1, size)),
        [precision, range] if contents.combiner == ffi::COMBINER_F90_COMPLEX => {
            Some(real_kind(precision, range, 2, size / 2))
        }
        _ => return Ok(None),
    };
    Predefined::new(datatype, Members::One(Basic { datatype, size, external })).map(Some)
}

/// A named type without data is a bound marker of MPI-1, which Open MPI's header hides, or stands for a missing type.
fn marker(datatype: TypeHandle) -> Result<Predefined> {
    match datatype.name().as_str() {
        "MPI_LB" => Predefined::new(datatype, Members::LowerMarker),
        "MPI_UB" => Predefined::new(datatype, Members::UpperMarker),
        name => Err(Error::new(ErrorKind::Datatype, format_args!("this MPI was built without the datatype {name}"))),
    }
}

/// The standard sizes a Fortran kind in external32 by the digits that were asked for.
fn integer_kind(range: i32) -> External {
    let doublings = [2, 4, 9, 18].into_iter().filter(|&most| range > most).count();
    External { encoding: Encoding::Signed, parts: 1, file_width: 1 << doublings }
}

fn real_kind(precision: i32, range: i32, parts: u8, width: u64) -> External {
    const X87_DIGITS: i32 = 18;
    let doublings = [(6, 37), (15, 307)].into_iter().filter(|most| precision > most.0 || range > most.1).count();
    // Fortran takes the least precise kind that will do, and on x86 `long double` comes before binary128.
    let encoding = if width == 16 && precision <= X87_DIGITS { adio_long_double } else { Encoding::Ieee };
    External { encoding, parts, file_width: 4 << doublings }
}

impl Basic {
    fn new(datatype: TypeHandle, external: Option<External>) -> Result<Self> {
        Ok(Self { datatype, size: datatype.size()?, external })
    }
}

impl Members {
    pub fn basics(&self) -> &[Basic] {
        match self {
            Self::One(basic) => slice::from_ref(basic),
            Self::Pair(pair) => pair,
            Self::LowerMarker | Self::UpperMarker => &[],
        }
    }
}

impl Predefined {
    fn new(datatype: TypeHandle, members: Members) -> Result<Self> {
        let layout = match members {
            // The index is aligned as in a C struct, which leaves a hole in MPI_SHORT_INT.
            Members::Pair([value, index]) => {
                let index_at = value.size.next_multiple_of(index.size) as i64;
                Layout::sequence([Layout::run(0, value.size), Layout::run(index_at, index.size)])?
            }
            _ => Layout::run(0, datatype.size()?)?,
        };
        let (lower, extent) = datatype.bounds()?;
        Ok(Self { members, shape: Shape { layout, lower, extent } })
    }
}
