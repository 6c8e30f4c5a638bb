//! Nodes made of namespaces, with TCP between them and a client each of a real file system.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::libc::SIGINT;

use crate::{Outcome, repository};

/// A file system that `cluster/stores` serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// GlusterFS.
    Gluster,
    /// MooseFS.
    MooseFs,
    /// `slowfs.c` on each node, so that locks cover one node.
    Slow,
    /// NFS 3, only [`in_guest`](crate::in_guest).
    Nfs3,
    /// NFS 4.2, likewise.
    Nfs4,
}

impl Store {
    /// What `cluster --store` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gluster => "gluster",
            Self::MooseFs => "moosefs",
            Self::Slow => "slow",
            Self::Nfs3 => "nfs3",
            Self::Nfs4 => "nfs4",
        }
    }
}

/// A running `cluster/cluster`. It ends when it is dropped, or with this process.
pub struct Cluster {
    store: Store,
    root: PathBuf,
    /// Ends the cluster when its input ends.
    keeper: Child,
}

impl Cluster {
    /// Starts the store's servers, and the hosts `node0`, `node1` and so on.
    pub fn start(store: Store, nodes: usize) -> Self {
        Self::start_with(store, nodes, &[])
    }

    /// Likewise, with further `options` of the script.
    pub fn start_with(store: Store, nodes: usize, options: &[&str]) -> Self {
        let mut errors = tempfile::tempfile().unwrap();
        let mut command = script();
        command.args(["--store", store.name(), "--nodes", &nodes.to_string()]).args(options);
        command.args(["sh", "-c", r#"echo "$CLUSTER" && exec cat"#]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone().unwrap());
        let (mut keeper, mut root) = (command.spawn().unwrap(), String::new());
        if BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut root).unwrap() == 0 {
            let mut text = String::new();
            errors.rewind().and_then(|()| errors.read_to_string(&mut text)).unwrap();
            panic!("{command:?}\n{}\n{text}", keeper.wait().unwrap());
        }
        Self { store, root: root.trim_end().into(), keeper }
    }

    /// What the nodes share.
    pub fn store(&self) -> Store {
        self.store
    }

    /// The store's mount point, which only the nodes see.
    pub fn path(&self) -> PathBuf {
        self.root.join("store")
    }

    /// Runs a shell command on a host. `$STORE` is the store.
    #[track_caller]
    pub fn on(&self, host: &str, command: &str) -> Outcome {
        Outcome::of(self.enter().args(["timeout", "--kill-after=5", "120", "on", host, command]))
    }

    /// A command that starts ranks in a `folder` of the store, for so many `seconds` at most. `hosts` is a list of
    /// `HOST:RANKS`. The caller adds the ranks' variables and the program.
    pub fn launch(&self, mpiexec: &Path, hosts: &str, folder: &OsStr, preload: &OsStr, seconds: u32) -> Command {
        let mut command = self.enter();
        command.arg("env").arg(["PRELOAD".as_ref(), preload].join(OsStr::new("=")));
        command.args(["timeout", "--kill-after=5", &seconds.to_string()]);
        command.arg("launch").arg(mpiexec).arg(hosts).arg(folder);
        command
    }

    /// A command that runs its arguments beside the nodes.
    fn enter(&self) -> Command {
        let mut command = script();
        command.arg("--enter").arg(&self.root);
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Ctrl-C reaches the script too, which then ends the cluster.
        let ended = self.keeper.wait().is_ok_and(|status| status.success() || status.signal() == Some(SIGINT));
        assert!(ended || std::thread::panicking(), "cannot end the cluster in {}", self.root.display());
    }
}

fn script() -> Command {
    let mut command = Command::new(repository().join("tests/cluster/cluster"));
    command.current_dir("/");
    command
}
