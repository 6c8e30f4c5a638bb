//! One error type for every layer, classed as the MPI standard classes I/O errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::wire;

/// The result of anything that adio does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error_kinds {
    ($($name:ident $class:literal,)*) => {
        /// What went wrong, as an MPI error class.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $(#[doc = concat!("`", $class, "`")] $name,)*
        }
    };
}

error_kinds! {
    Io "MPI_ERR_IO",
    Access "MPI_ERR_ACCESS",
    Argument "MPI_ERR_ARG",
    BadFile "MPI_ERR_BAD_FILE",
    Buffer "MPI_ERR_BUFFER",
    Communicator "MPI_ERR_COMM",
    Conversion "MPI_ERR_CONVERSION",
    Count "MPI_ERR_COUNT",
    Datatype "MPI_ERR_TYPE",
    DuplicateRepresentation "MPI_ERR_DUP_DATAREP",
    FileExists "MPI_ERR_FILE_EXISTS",
    FileInUse "MPI_ERR_FILE_IN_USE",
    Handle "MPI_ERR_FILE",
    Internal "MPI_ERR_INTERN",
    Mode "MPI_ERR_AMODE",
    NoMemory "MPI_ERR_NO_MEM",
    NoSpace "MPI_ERR_NO_SPACE",
    NoSuchFile "MPI_ERR_NO_SUCH_FILE",
    NotSame "MPI_ERR_NOT_SAME",
    Quota "MPI_ERR_QUOTA",
    ReadOnly "MPI_ERR_READ_ONLY",
    Unsupported "MPI_ERR_UNSUPPORTED_OPERATION",
    UnsupportedRepresentation "MPI_ERR_UNSUPPORTED_DATAREP",
}

impl ErrorKind {
    fn of_errno(errno: i32) -> Self {
        match errno {
            libc::ENOENT => Self::NoSuchFile,
            libc::EEXIST => Self::FileExists,
            libc::EACCES | libc::EPERM => Self::Access,
            libc::EROFS => Self::ReadOnly,
            libc::ENOSPC => Self::NoSpace,
            libc::EDQUOT => Self::Quota,
            libc::EBUSY | libc::ETXTBSY => Self::FileInUse,
            libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Self::BadFile,
            libc::ENOMEM => Self::NoMemory,
            libc::ENOSYS | libc::EOPNOTSUPP => Self::Unsupported,
            _ => Self::Io,
        }
    }
}

/// A failure: its class, its cause and, once known, the file that it concerns.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    errno: Option<i32>,
    cause: Arc<str>,
    path: Option<Arc<Path>>,
}

impl Error {
    /// An error whose `cause` is written for the user.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, errno: None, cause: cause.to_string().into(), path: None }
    }

    /// The failure of a system call that was to `action`, as in "cannot write at byte 8".
    pub fn system(action: impl fmt::Display, source: impl Into<io::Error>) -> Self {
        let source = source.into();
        let errno = source.raw_os_error();
        let kind = errno.map_or(ErrorKind::Io, ErrorKind::of_errno);
        Self { errno, ..Self::new(kind, format_args!("cannot {action}: {source}")) }
    }

    /// The error's class.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The `errno` behind the error, if a system call caused it.
    pub fn errno(&self) -> Option<i32> {
        self.errno
    }

    /// The text without the file's name.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The same failure in other words.
    #[must_use]
    pub fn reworded(&self, cause: impl fmt::Display) -> Self {
        Self { cause: cause.to_string().into(), ..self.clone() }
    }

    /// Names the file that the error concerns, unless one is named already.
    #[must_use]
    pub fn at(mut self, path: &Path) -> Self {
        self.path.get_or_insert_with(|| path.into());
        self
    }

    /// The text in at most `limit` bytes. The start of the path gives way first, so that the cause survives.
    #[doc(hidden)]
    pub fn abridged(&self, limit: usize) -> String {
        const SHORTEST_PATH: usize = 24;
        let mut text = self.to_string();
        if let Some(path) = self.path.as_ref().filter(|_| text.len() > limit) {
            let path = path.to_string_lossy();
            let excess = (text.len() + "...".len() - limit).min(path.len().saturating_sub(SHORTEST_PATH));
            if let Some(cut) = (excess..path.len()).find(|&at| path.is_char_boundary(at)).filter(|&at| at > 0) {
                text.replace_range(..cut, "...");
            }
        }
        while text.len() > limit {
            text.pop();
        }
        text
    }

    /// The class, `errno` and cause in under a kilobyte, for another process.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        const LONGEST_CAUSE: usize = 768;
        wire::encode(&(self.kind, self.errno, &self.cause[..self.cause.floor_char_boundary(LONGEST_CAUSE)]))
    }

    /// The same failure, for a rank that has only heard of it.
    #[doc(hidden)]
    pub fn on_another_rank(&self) -> Self {
        self.reworded(format_args!("{} (on another rank)", self.cause))
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let garbled = (ErrorKind::Internal, None, "another process failed without a reason");
        let (kind, errno, cause) = wire::decode(bytes).unwrap_or(garbled);
        Self { errno, ..Self::new(kind, cause) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{}: {}", path.to_string_lossy(), self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// Runs `work`, turning a panic into an error that keeps its message.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(ErrorKind::Internal, format_args!("internal error: {message}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full_disk() -> Error {
        Error::system("write", io::Error::from_raw_os_error(libc::ENOSPC))
    }

    #[test]
    fn a_long_path_gives_way_to_the_cause() {
        let text = full_disk().at(Path::new(&format!("/{}/data", "é".repeat(300)))).abridged(100);
        assert!(text.len() <= 100 && text.starts_with("...é"), "{text}");
        assert!(text.ends_with("é/data: cannot write: No space left on device (os error 28)"), "{text}");
    }

    #[test]
    fn an_error_survives_the_trip_to_another_process() {
        let back = Error::from_bytes(&full_disk().to_bytes());
        assert_eq!((back.kind(), back.errno()), (ErrorKind::NoSpace, Some(libc::ENOSPC)));
        assert_eq!(back.cause(), full_disk().cause());
    }

    #[test]
    fn a_long_cause_is_cut_for_the_trip() {
        let bytes = full_disk().reworded("é".repeat(5000)).to_bytes();
        let back = Error::from_bytes(&bytes);
        assert!(bytes.len() < 800 && back.kind() == ErrorKind::NoSpace && back.cause().starts_with("éé"), "{back}");
    }

    #[test]
    fn a_panic_keeps_its_message() {
        let error = catch_panic::<()>(|| panic!("slot {} is taken", 3)).unwrap_err();
        assert_eq!((error.kind(), error.cause()), (ErrorKind::Internal, "internal error: slot 3 is taken"));
    }
}
