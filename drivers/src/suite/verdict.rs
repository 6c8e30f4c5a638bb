//! How a check can end.

use std::fmt;
use std::time::Duration;

use adio_core::Error;

/// Why a check did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Objection {
    /// The driver does not claim what the check needs.
    Skipped(&'static str),
    /// The driver broke a promise, or the file system failed.
    Failed(String),
    /// The check did not end in time. Its thread is still in the driver.
    Hung(Duration),
}

impl From<Error> for Objection {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skipped(why) => f.write_str(why),
            Self::Failed(why) => f.write_str(why),
            Self::Hung(limit) => write!(f, "no answer within {limit:?}"),
        }
    }
}

/// How a check ended.
pub type Verdict<T = ()> = Result<T, Objection>;
