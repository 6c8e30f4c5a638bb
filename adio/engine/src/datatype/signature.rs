//! The sequence of basic types in a datatype, which only a conversion needs.

use std::iter;
use std::sync::Arc;

use adio_core::Result;

use super::constructor::Constructor;
use super::handle::{TypeHandle, too_large};
use super::predefined::{Basic, Predefined};
use super::walk::{self, OldTypes};

/// A type signature as a tree of repetitions. Data of one basic type is a single run, however it was constructed.
#[derive(Clone, Default)]
pub struct Signature {
    /// `None` exactly when the signature is empty.
    pattern: Option<Arc<Pattern>>,
    repeats: u64,
}

struct Pattern {
    /// How often each basic type occurs.
    census: Vec<(Basic, u64)>,
    /// Empty if the pattern is one basic element.
    parts: Vec<Signature>,
}

impl Signature {
    pub(super) fn decode(datatype: TypeHandle) -> Result<Self> {
        walk::fold(datatype, Self::of_predefined, Self::of_derived)
    }

    pub fn repeated(&self, count: u64) -> Result<Self> {
        let repeats = self.repeats.checked_mul(count).ok_or_else(too_large)?;
        Ok(Self { pattern: self.pattern.clone().filter(|_| repeats > 0), repeats })
    }

    /// Each basic type that occurs, with the number of its occurrences.
    pub fn census(&self) -> impl Iterator<Item = (Basic, u64)> {
        self.pattern.iter().flat_map(|pattern| &pattern.census).map(|&(basic, count)| (basic, count * self.repeats))
    }

    /// The signature in order, as runs of one basic type.
    pub fn runs(&self) -> impl Iterator<Item = (&Basic, u64)> {
        let mut stack = vec![iter::repeat_n(std::slice::from_ref(self), 1).flatten()];
        iter::from_fn(move || {
            loop {
                match stack.last_mut()?.next() {
                    None => _ = stack.pop(),
                    Some(Self { pattern: None, .. }) => {}
                    Some(Self { pattern: Some(pattern), repeats }) => match &pattern.parts[..] {
                        [] => return Some((&pattern.census[0].0, *repeats)),
                        parts => stack.push(iter::repeat_n(parts, *repeats as usize).flatten()),
                    },
                }
            }
        })
    }

    pub(super) fn of_predefined(leaf: &Predefined) -> Result<Self> {
        let one = |&basic: &Basic| Self::once(Pattern { census: vec![(basic, 1)], parts: Vec::new() });
        Self::sequence(leaf.members.basics().iter().filter(|basic| basic.size > 0).map(one).map(Ok))
    }

    fn of_derived(_: TypeHandle, constructor: Constructor<'_>, old: OldTypes<'_, Self>) -> Result<Self> {
        match constructor {
            Constructor::Strided { count, length, .. } => old.of(0).repeated(length)?.repeated(count),
            Constructor::Blocks { count, lengths, .. } => {
                Self::sequence((0..count).map(|block| old.of(block).repeated(lengths.get(block) as u64)))
            }
            Constructor::Array(dimensions) => dimensions.iter().try_fold(old.of(0).clone(), |inner, dimension| {
                inner.repeated(dimension.blocks * dimension.block_len + dimension.last_len)
            }),
            Constructor::Resized { .. } => Ok(old.of(0).clone()),
        }
    }

    fn once(pattern: Pattern) -> Self {
        Self { pattern: Some(Arc::new(pattern)), repeats: 1 }
    }

    fn sequence(all: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let mut parts: Vec<Self> = Vec::new();
        for part in all {
            let part = part?;
            match parts.last_mut() {
                _ if part.pattern.is_none() => {}
                Some(last) if last.has_pattern_of(&part) => last.repeats += part.repeats,
                _ => parts.push(part),
            }
        }
        if parts.len() < 2 {
            return Ok(parts.pop().unwrap_or_default());
        }
        let mut census: Vec<(Basic, u64)> = Vec::new();
        for (basic, count) in parts.iter().flat_map(Self::census) {
            match census.iter_mut().find(|(known, _)| known.datatype.id() == basic.datatype.id()) {
                Some((_, total)) => *total += count,
                None => census.push((basic, count)),
            }
        }
        Ok(Self::once(Pattern { census, parts }))
    }

    fn has_pattern_of(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.pattern, &other.pattern) else { return false };
        let element = |pattern: &Pattern| pattern.parts.is_empty().then(|| pattern.census[0].0.datatype.id());
        Arc::ptr_eq(ours, theirs) || element(ours).is_some_and(|basic| element(theirs) == Some(basic))
    }
}
