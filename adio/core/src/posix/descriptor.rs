//! The name of an open file that outlasts its renaming and deletion.

use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

/// A link to `file`, for as long as it is open. Opening the link makes a new open file description.
pub fn link_to(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
