//! A folder that passes for a mount: it records each ioctl and answers from a script.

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
use parking_lot::Mutex;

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
    pub descriptor: i32,
}

pub(super) struct Mount {
    folder: tempfile::TempDir,
    kernel: Arc<ScriptedKernel>,
}

/// Shared with the handles, which outlive their open.
struct ScriptedKernel {
    kind: FileSystem,
    effect: Mutex<fn(&Ioctl)>,
    replies: Mutex<VecDeque<Reply>>,
    calls: Mutex<Vec<Ioctl>>,
    warnings: Mutex<String>,
    notes: Mutex<Vec<String>>,
}

impl Mount {
    pub(super) fn new(kind: FileSystem, replies: impl IntoIterator<Item = Reply>) -> Self {
        let (replies, (calls, warnings, notes)) = (Mutex::new(replies.into_iter().collect()), Default::default());
        let kernel = ScriptedKernel { kind, effect: Mutex::new(|_| ()), replies, calls, warnings, notes };
        Self { folder: tempfile::tempdir().unwrap(), kernel: Arc::new(kernel) }
    }

    pub(super) fn on_success(self, effect: fn(&Ioctl)) -> Self {
        *self.kernel.effect.lock() = effect;
        self
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join("data")
    }

    pub(super) fn open<D: Dialect>(&self, create: Create, settings: &[(&str, &str)]) -> Result<Arc<dyn Handle>> {
        self.open_as::<D>(create, true, settings)
    }

    pub(super) fn open_as<D: Dialect>(
        &self,
        create: Create,
        write: bool,
        settings: &[(&str, &str)],
    ) -> Result<Arc<dyn Handle>> {
        let mut hints = Hints::default();
        settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
        let options = OpenOptions { write, ..OpenOptions::new(create, &hints) };
        StripedOpen { kernel: self.kernel.clone(), path: &self.path(), options: &options }.run::<D>()
    }

    /// The ioctls so far, which must be exactly `N`.
    pub(super) fn calls<const N: usize>(&self) -> [Ioctl; N] {
        std::mem::take(&mut *self.kernel.calls.lock()).try_into().unwrap()
    }

    pub(super) fn warnings(&self) -> String {
        self.kernel.warnings.lock().clone()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        self.kernel.notes.lock().clone()
    }
}

impl Kernel for ScriptedKernel {
    fn file_system(&self, _path: &Path) -> FileSystem {
        self.kind
    }

    unsafe fn ioctl(&self, file: &File, request: ioctl_num_type, argument: &mut [u8]) -> io::Result<()> {
        let (descriptor, flags) = (file.as_raw_fd(), fcntl(file, FcntlArg::F_GETFL)?);
        let target = std::fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
        let call = Ioctl { request, argument: argument.to_vec(), target, flags, descriptor };
        let reply = self.replies.lock().pop_front().expect("one ioctl too many");
        if let Ok(bytes) = &reply {
            argument[..bytes.len()].copy_from_slice(bytes);
            (self.effect.lock())(&call);
        }
        self.calls.lock().push(call);
        reply.map(drop).map_err(io::Error::from_raw_os_error)
    }

    fn warn(&self, message: String) {
        self.warnings.lock().push_str(&message);
    }

    fn note(&self, message: String) {
        self.notes.lock().push(message);
    }
}
