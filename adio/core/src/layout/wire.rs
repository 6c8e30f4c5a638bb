//! A layout for another process.
//!
//! Each node is sent once, after its children, which it names by number: what a tree shares stays shared. An index
//! list holds gaps and lengths, so a short run takes two bytes.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Layout, MAX_DEPTH, Tree, TreeKind};
use crate::{Error, ErrorKind, Result, wire};

/// Tiling and clipping each add a level to the deepest datatype.
const DEEPEST: u32 = MAX_DEPTH + 16;

#[derive(Serialize, Deserialize)]
enum SentTree {
    Repeat { tile: SentLayout, count: u64, stride: i64 },
    Runs { gaps_and_lengths: Vec<(i64, u64)> },
    List(Vec<SentLayout>),
}

#[derive(Serialize, Deserialize)]
enum SentLayout {
    Run { first: i64, len: u64 },
    Tree { first: i64, number: usize },
}

pub(super) fn encode(layout: &Layout, out: &mut Vec<u8>) {
    let mut flattener = Flattener::default();
    let root = flattener.flatten(layout);
    out.extend(wire::encode(&(flattener.trees, root)));
}

/// Rebuilds the tree with the checked constructors, so that no bytes can make an unsound one.
pub(super) fn decode(bytes: &[u8]) -> Result<Layout> {
    let (sent, root): (Vec<SentTree>, SentLayout) = wire::decode(bytes).ok_or_else(damaged)?;
    let mut trees = Vec::new();
    for tree in sent {
        trees.push(tree.rebuild(&trees)?.no_deeper_than(DEEPEST)?);
    }
    root.rebuild(&trees)
}

fn damaged() -> Error {
    Error::new(ErrorKind::Internal, "another process's description of its access is damaged")
}

#[derive(Default)]
struct Flattener {
    trees: Vec<SentTree>,
    numbers: HashMap<*const Tree, usize>,
}

impl Flattener {
    fn flatten(&mut self, layout: &Layout) -> SentLayout {
        let first = layout.first;
        let Some(tree) = &layout.node else { return SentLayout::Run { first, len: layout.size } };
        if let Some(&number) = self.numbers.get(&Arc::as_ptr(tree)) {
            return SentLayout::Tree { first, number };
        }
        let sent = match &tree.kind {
            &TreeKind::Repeat { count, stride, ref tile } => {
                SentTree::Repeat { tile: self.flatten(tile), count, stride }
            }
            TreeKind::Runs(starts) => {
                let mut end = 0;
                let gaps_and_lengths = starts.windows(2).map(|pair| {
                    let (start, len) = (pair[0].start, pair[1].before - pair[0].before);
                    (start - std::mem::replace(&mut end, start + len as i64), len)
                });
                SentTree::Runs { gaps_and_lengths: gaps_and_lengths.collect() }
            }
            TreeKind::List(parts) => SentTree::List(parts.iter().map(|(_, part)| self.flatten(part)).collect()),
        };
        let number = self.trees.len();
        self.trees.push(sent);
        self.numbers.insert(Arc::as_ptr(tree), number);
        SentLayout::Tree { first, number }
    }
}

impl SentTree {
    fn rebuild(self, earlier: &[Layout]) -> Result<Layout> {
        match self {
            Self::Repeat { tile, count, stride } => tile.rebuild(earlier)?.tiled(count, stride),
            Self::Runs { gaps_and_lengths } => {
                let mut end = 0_i64;
                Layout::joined(gaps_and_lengths.into_iter().map(|(gap, len)| {
                    Layout::run(end.checked_add(gap).ok_or_else(damaged)?, len).inspect(|run| end = run.bounds().end)
                }))
            }
            Self::List(parts) => Layout::joined(parts.into_iter().map(|part| part.rebuild(earlier))),
        }
    }
}

impl SentLayout {
    fn rebuild(self, earlier: &[Layout]) -> Result<Layout> {
        match self {
            Self::Run { first, len } => Layout::run(first, len),
            Self::Tree { first, number } => earlier.get(number).ok_or_else(damaged)?.shifted(first),
        }
    }
}
