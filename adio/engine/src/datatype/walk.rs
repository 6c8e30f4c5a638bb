//! Visits a datatype's constructors from the leaves up, without recursion.

use std::collections::HashMap;

use adio_core::layout::MAX_DEPTH;
use adio_core::{Error, ErrorKind, Result};

use super::constructor::Constructor;
use super::handle::{Contents, TypeHandle};
use super::predefined::{self, Predefined};

/// How many constructors deep a datatype may be.
pub const MAX_NESTING: usize = MAX_DEPTH as usize;

/// What has been worked out for each type so far, with the depth of its nesting.
type Finished<T> = HashMap<usize, (T, usize)>;

/// The results for the old types of one constructor.
pub struct OldTypes<'a, T> {
    datatypes: &'a [TypeHandle],
    finished: &'a Finished<T>,
    /// Spares the blocks of an indexed type the look-up.
    only: Option<&'a T>,
}

impl<'a, T> OldTypes<'a, T> {
    /// The result for the old type, if all blocks have the same.
    pub fn only(&self) -> Option<&'a T> {
        self.only
    }

    /// The result for the old type of `block`.
    #[inline]
    pub fn of(&self, block: usize) -> &'a T {
        self.only.unwrap_or_else(|| &self.finished[&self.datatypes[block].id()].0)
    }
}

/// A derived type whose old types are being visited.
struct Unfinished {
    datatype: TypeHandle,
    contents: Contents,
    visited: usize,
    nesting: usize,
}

/// Works out a `T` for `root`: by `leaf` for a predefined type, and by `derive` from those of the old types.
///
/// A handle that occurs many times is visited once.
pub fn fold<T>(
    root: TypeHandle,
    mut leaf: impl FnMut(&Predefined) -> Result<T>,
    mut derive: impl FnMut(TypeHandle, Constructor<'_>, OldTypes<'_, T>) -> Result<T>,
) -> Result<T> {
    let mut finished = Finished::new();
    let mut stack: Vec<Unfinished> = Vec::new();
    // Freed only at the end: the host would use their handles again, and `finished` goes by handle.
    let mut references = Vec::new();
    let mut unvisited = Some(root);
    loop {
        if let Some(datatype) = unvisited.take() {
            if let Some(known) = predefined::lookup(datatype) {
                finished.insert(datatype.id(), (leaf(known)?, 0));
            } else {
                let contents = datatype.contents()?;
                match predefined::describe(datatype, &contents)? {
                    Some(described) => _ = finished.insert(datatype.id(), (leaf(&described)?, 0)),
                    None => stack.push(Unfinished { datatype, contents, visited: 0, nesting: 1 }),
                }
            }
        }
        let Some(mut top) = stack.pop() else {
            return Ok(finished.remove(&root.id()).expect("the root finishes last").0);
        };
        unvisited = top.next_unvisited(&finished);
        if stack.len() + top.nesting > MAX_NESTING {
            let cause = format_args!("the datatype nests more than {MAX_NESTING} constructors deep");
            return Err(Error::new(ErrorKind::Datatype, cause));
        }
        if unvisited.is_some() {
            stack.push(top);
            continue;
        }
        let datatypes = &top.contents.datatypes[..];
        let only = if let [only] = datatypes { Some(&finished[&only.id()].0) } else { None };
        let old = OldTypes { datatypes, finished: &finished, only };
        let result = derive(top.datatype, Constructor::parse(&top.contents)?, old)?;
        finished.insert(top.datatype.id(), (result, top.nesting));
        references.push(top.contents.references);
    }
}

impl Unfinished {
    fn next_unvisited<T>(&mut self, finished: &Finished<T>) -> Option<TypeHandle> {
        loop {
            let old = *self.contents.datatypes.get(self.visited)?;
            let Some((_, nesting)) = finished.get(&old.id()) else { return Some(old) };
            self.nesting = self.nesting.max(nesting + 1);
            self.visited += 1;
        }
    }
}
