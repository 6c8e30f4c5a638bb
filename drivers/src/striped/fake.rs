//! A folder that passes for a mount: it records each ioctl and answers from a script.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Create, Handle, OpenOptions};
use adio_core::hints::{Hints, Scope};
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::ioctl::ioctl_num_type;

use super::kernel::Kernel;
use super::{Dialect, StripedOpen};
use crate::posix::FileSystem;

/// The bytes to write over the argument's start, or an `errno`.
pub(super) type Reply = Result<Vec<u8>, i32>;

#[derive(Debug)]
pub(super) struct Ioctl {
    pub request: ioctl_num_type,
    pub argument: Vec<u8>,
    /// What the descriptor names, and how it was opened.
    pub target: PathBuf,
    pub flags: i32,
}

pub(super) struct Mount {
    kind: FileSystem,
    folder: tempfile::TempDir,
    effect: fn(&Ioctl),
    replies: RefCell<VecDeque<Reply>>,
    calls: RefCell<Vec<Ioctl>>,
    warnings: RefCell<String>,
}

impl Mount {
    pub(super) fn new(kind: FileSystem, replies: impl IntoIterator<Item = Reply>) -> Self {
        let (folder, replies) = (tempfile::tempdir().unwrap(), RefCell::new(replies.into_iter().collect()));
        Self { kind, folder, effect: |_| (), replies, calls: RefCell::default(), warnings: RefCell::default() }
    }

    pub(super) fn on_success(self, effect: fn(&Ioctl)) -> Self {
        Self { effect, ..self }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join("data")
    }

    pub(super) fn open<D: Dialect>(&self, create: Create, settings: &[(&str, &str)]) -> Result<Arc<dyn Handle>> {
        let mut hints = Hints::default();
        settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
        StripedOpen { kernel: self, path: &self.path(), options: &OpenOptions::new(create, &hints) }.run::<D>()
    }

    /// The ioctls so far, which must be exactly `N`.
    pub(super) fn calls<const N: usize>(&self) -> [Ioctl; N] {
        self.calls.take().try_into().unwrap()
    }

    pub(super) fn warnings(&self) -> String {
        self.warnings.borrow().clone()
    }
}

impl Kernel for Mount {
    fn file_system(&self, _path: &Path) -> FileSystem {
        self.kind
    }

    unsafe fn ioctl(&self, file: &File, request: ioctl_num_type, argument: &mut [u8]) -> io::Result<()> {
        let target = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let call = Ioctl { request, argument: argument.to_vec(), target, flags: fcntl(file, FcntlArg::F_GETFL)? };
        let reply = self.replies.borrow_mut().pop_front().expect("one ioctl too many");
        if let Ok(bytes) = &reply {
            argument[..bytes.len()].copy_from_slice(bytes);
            (self.effect)(&call);
        }
        self.calls.borrow_mut().push(call);
        reply.map(drop).map_err(io::Error::from_raw_os_error)
    }

    fn warn(&self, message: String) {
        self.warnings.borrow_mut().push_str(&message);
    }
}
