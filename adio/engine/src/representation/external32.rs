//! The standard's portable representation: big-endian, IEEE, with fixed sizes and no padding.

use adio_core::{Error, ErrorKind, Result};

use super::data::{Cursor, Data, ScalarRun};
use super::scalar::Scalar;
use crate::datatype::Basic;

/// Data passes through a buffer of this many bytes, which stays in the processor's cache.
const STAGE_LEN: u64 = 64 << 10;
/// So many elements of the largest basic type, a complex number of 32 bytes, fill the stage.
const LONGEST_RUN: u64 = STAGE_LEN / 32;

pub fn size_of(basic: &Basic) -> Result<u64> {
    let external = basic.external.ok_or_else(|| no_form(basic))?;
    Ok((external.parts * external.file_width).into())
}

pub fn encode(data: &Data, cursor: &mut Cursor<'_>, mut into: &mut [u8]) -> Result<()> {
    let mut stage = vec![0; STAGE_LEN.min(data.memory_len()) as usize];
    let (mut staged, mut done): (&[u8], u64) = (&[], cursor.done().memory);
    for run in cursor.runs_within(into.len() as u64, LONGEST_RUN) {
        if (staged.len() as u64) < run.memory_len() {
            let len = STAGE_LEN.min(data.memory_len() - done);
            data.pack(done, &mut stage[..len as usize])?;
            staged = &stage[..len as usize];
        }
        let memory = staged.split_off(..run.memory_len() as usize).expect("the stage holds a run");
        let file = into.split_off_mut(..run.file_len() as usize).expect("the runs lie within the room");
        scalar_of(run.basic)?.encode(memory, file).ok_or_else(|| out_of_range(&run, "in external32", run.file_size))?;
        done += run.memory_len();
    }
    Ok(())
}

pub fn decode(data: &Data, cursor: &mut Cursor<'_>, mut from: &[u8]) -> Result<()> {
    let mut stage = vec![0; STAGE_LEN.min(data.memory_len()) as usize];
    let (mut staged, mut done) = (0, cursor.done().memory);
    let mut deliver = |staged: &[u8]| data.unpack(done, staged).map(|()| done += staged.len() as u64);
    for run in cursor.runs_within(from.len() as u64, LONGEST_RUN) {
        let len = run.memory_len() as usize;
        if staged + len > stage.len() {
            deliver(&stage[..std::mem::take(&mut staged)])?;
        }
        let file = from.split_off(..run.file_len() as usize).expect("the runs lie within the bytes read");
        let memory = &mut stage[staged..staged + len];
        scalar_of(run.basic)?.decode(file, memory).ok_or_else(|| out_of_range(&run, "in memory", run.basic.size))?;
        staged += len;
    }
    deliver(&stage[..staged])
}

fn scalar_of(basic: &Basic) -> Result<Scalar> {
    basic.external.and_then(|external| Scalar::new(external, basic.size)).ok_or_else(|| no_form(basic))
}

#[cold]
fn no_form(basic: &Basic) -> Error {
    Error::new(ErrorKind::Conversion, format_args!("{} has no form in external32", basic.datatype.name()))
}

#[cold]
fn out_of_range(run: &ScalarRun<'_>, place: &str, size: u64) -> Error {
    let name = run.basic.datatype.name();
    Error::new(ErrorKind::Conversion, format_args!("a value of {name} is out of range for its {size} bytes {place}"))
}
