//! A layout as bytes, for another process.
//!
//! Each node is written once, after its children, which it names by number: what a tree shares stays shared. The
//! root comes last. Numbers are LEB128, and an index list holds gaps and lengths, so a short run takes two bytes.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Layout, MAX_DEPTH, Tree, TreeKind};
use crate::{Error, ErrorKind, Result};

const ROOT: u64 = 0;
const REPEAT: u64 = 1;
const RUNS: u64 = 2;
const LIST: u64 = 3;

/// Tiling and clipping each add a level to the deepest datatype.
const DEEPEST: u32 = MAX_DEPTH + 16;

pub(super) fn encode(layout: &Layout, out: &mut Vec<u8>) {
    let mut writer = Writer { out, numbers: HashMap::new() };
    writer.define(layout);
    writer.unsigned(ROOT);
    writer.mention(layout);
}

/// Rebuilds the tree with the checked constructors, so that no bytes can make an unsound one.
pub(super) fn decode(bytes: &[u8]) -> Result<Layout> {
    let mut reader = Reader { bytes, nodes: Vec::new() };
    loop {
        let node = match reader.unsigned()? {
            REPEAT => reader.mentioned()?.tiled(reader.unsigned()?, reader.signed()?)?,
            RUNS => reader.runs()?,
            LIST => Layout::joined((0..reader.unsigned()?).map(|_| reader.mentioned()))?,
            ROOT => {
                return reader.mentioned().and_then(|root| reader.bytes.is_empty().then_some(root).ok_or_else(damaged));
            }
            _ => return Err(damaged()),
        };
        reader.nodes.push(node.no_deeper_than(DEEPEST)?);
    }
}

fn damaged() -> Error {
    Error::new(ErrorKind::Internal, "another process's description of its access is damaged")
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// Nodes count from 1; 0 stands for a plain run.
    numbers: HashMap<*const Tree, u64>,
}

impl Writer<'_> {
    fn define(&mut self, layout: &Layout) {
        let Some(node) = layout.node.as_ref().filter(|node| !self.numbers.contains_key(&Arc::as_ptr(node))) else {
            return;
        };
        match &node.kind {
            TreeKind::Repeat { count, stride, tile } => {
                self.define(tile);
                self.unsigned(REPEAT);
                self.mention(tile);
                self.unsigned(*count);
                self.signed(*stride);
            }
            TreeKind::Runs(entries) => {
                self.unsigned(RUNS);
                self.unsigned(entries.len() as u64 - 1);
                let mut end = 0;
                for pair in entries.windows(2) {
                    let len = pair[1].before - pair[0].before;
                    self.signed(pair[0].start - end);
                    self.unsigned(len);
                    end = pair[0].start + len as i64;
                }
            }
            TreeKind::List(parts) => {
                parts.iter().for_each(|(_, part)| self.define(part));
                self.unsigned(LIST);
                self.unsigned(parts.len() as u64);
                parts.iter().for_each(|(_, part)| self.mention(part));
            }
        }
        self.numbers.insert(Arc::as_ptr(node), self.numbers.len() as u64 + 1);
    }

    fn mention(&mut self, layout: &Layout) {
        self.signed(layout.first);
        match &layout.node {
            Some(node) => self.unsigned(self.numbers[&Arc::as_ptr(node)]),
            None => [0, layout.size].into_iter().for_each(|number| self.unsigned(number)),
        }
    }

    fn signed(&mut self, number: i64) {
        self.unsigned(((number << 1) ^ (number >> 63)) as u64);
    }

    fn unsigned(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.out.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.out.push(number as u8);
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    nodes: Vec<Layout>,
}

impl Reader<'_> {
    fn runs(&mut self) -> Result<Layout> {
        let mut end = 0i64;
        Layout::joined((0..self.unsigned()?).map(|_| {
            let run = Layout::run(end.checked_add(self.signed()?).ok_or_else(damaged)?, self.unsigned()?)?;
            end = run.bounds().end;
            Ok(run)
        }))
    }

    fn mentioned(&mut self) -> Result<Layout> {
        let first = self.signed()?;
        match self.unsigned()? {
            0 => Layout::run(first, self.unsigned()?),
            number => self.nodes.get(number as usize - 1).ok_or_else(damaged)?.shifted(first),
        }
    }

    fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    fn unsigned(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.bytes.split_off_first().ok_or_else(damaged)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }
}
