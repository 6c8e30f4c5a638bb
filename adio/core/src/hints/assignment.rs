//! A setting, with who asked for it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Hints, Refusal, Scope, Setting, names};

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Line(Arc<Path>, usize),
    Program,
    Variable(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, number) => write!(f, "{}:{number}", file.display()),
            Self::Program => f.write_str("the program"),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub key: String,
    pub value: String,
    pub origin: Origin,
}

impl Assignment {
    pub fn new(key: &str, value: &str, origin: Origin) -> Self {
        Self { key: key.trim().into(), value: value.trim().into(), origin }
    }

    pub fn all_of(program: &[Setting]) -> impl Iterator<Item = Self> {
        program.iter().map(|(key, value)| Self::new(key, value, Origin::Program))
    }

    /// Why no file could have this. Silent on keys that are meant for others: MPI lets a program pass any.
    pub fn fault(&self) -> Option<String> {
        let refusal = Hints::default().set(&self.key, &self.value, Scope::Open).err()?;
        let for_others = match self.origin {
            Origin::Program => names::suggestion(&self.key).is_none(),
            _ => names::is_foreign(&self.key),
        };
        (refusal != Refusal::Unknown || !for_others).then(|| format!("ignoring {self}: {}", refusal.reason(&self.key)))
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.80}={:.200}", self.key, self.value)
    }
}
