//! Runs a program under `mpiexec`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use nix::unistd::geteuid;
use tempfile::TempDir;

use crate::dying::await_deaths;
use crate::host::is_guest;
use crate::{Cluster, Family, Outcome, Program, host, library};

/// Keeps traffic in shared memory, and lets Open MPI run as root and on few cores.
const LAUNCH_ENVIRONMENT: [(&str, &str); 9] = [
    ("UCX_TLS", "self,sm"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "^tcp,openib,ofi,uct"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];
/// Set in the ranks that [`Job::run_body`] starts.
const IN_RANK: &str = "ADIO_TEST_IN_RANK";
/// What `timeout` exits with when the time is up.
const TIMED_OUT: i32 = 124;
const NOBODY: u32 = 65534;

/// Where the ranks run.
enum Place {
    OneNode,
    TwoSimulatedNodes,
    /// `hosts` is a list of `HOST:RANKS`.
    Cluster {
        cluster: Arc<Cluster>,
        hosts: String,
    },
}

/// Ranks, their environment and an empty folder to run in, which goes when the job is dropped.
///
/// By default `libadio_mpi.so` is preloaded, and a rank that reaches the host's own MPI-IO dies. A job may be run
/// many times.
pub struct Job {
    root: TempDir,
    ranks: usize,
    place: Place,
    with_adio: bool,
    user: Option<u32>,
    seconds: u32,
    preloads: Vec<PathBuf>,
    environment: Vec<(OsString, OsString)>,
}

impl Job {
    /// A job of so many ranks on one node.
    pub fn new(ranks: usize) -> Self {
        let job = Self {
            root: TempDir::with_prefix("adio-test-").unwrap(),
            ranks,
            place: Place::OneNode,
            with_adio: true,
            user: None,
            seconds: 120,
            preloads: Vec::new(),
            environment: Vec::new(),
        };
        fs::create_dir(job.folder()).unwrap();
        job.tmpdirs().iter().for_each(|folder| fs::create_dir(folder).unwrap());
        job
    }

    /// A job of `ranks_each` consecutive ranks on each of a cluster's `hosts`. Its folder lies in the store, where only
    /// the hosts see it, and each host's jobs share a `TMPDIR`.
    pub fn on(cluster: &Arc<Cluster>, hosts: &[&str], ranks_each: usize) -> Self {
        let list = hosts.iter().map(|host| format!("{host}:{ranks_each}")).collect::<Vec<_>>().join(",");
        let place = Place::Cluster { cluster: cluster.clone(), hosts: list };
        let seconds = if is_guest() { 1500 } else { 300 };
        let job = Self { place, seconds, ..Self::new(hosts.len() * ranks_each) };
        cluster.on(hosts[0], &format!("mkdir '{}'", job.folder().display())).success();
        job
    }

    /// Spreads the ranks over 1 or 2 simulated nodes: even ranks on one, odd ranks on the other.
    #[must_use]
    pub fn nodes(self, nodes: usize) -> Self {
        assert!(matches!(nodes, 1 | 2), "a job has one node or two");
        Self { place: if nodes == 2 { Place::TwoSimulatedNodes } else { Place::OneNode }, ..self }
    }

    /// Does not preload adio: for the host's own MPI-IO, and for programs that bring adio themselves.
    #[must_use]
    pub fn without_preload(self) -> Self {
        Self { with_adio: false, ..self }
    }

    /// Preloads another library, in front of adio.
    #[must_use]
    pub fn preload(mut self, library: impl Into<PathBuf>) -> Self {
        self.preloads.push(library.into());
        self
    }

    /// Adds a line to the hints file that `ADIO_HINTS` names.
    #[must_use]
    pub fn hint(self, key: &str, value: impl std::fmt::Display) -> Self {
        let path = self.hints_file();
        writeln!(File::options().create(true).append(true).open(&path).unwrap(), "{key} {value}").unwrap();
        self.env("ADIO_HINTS", path)
    }

    /// Sets a variable in every rank.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Changes the time after which a run counts as hung.
    #[must_use]
    pub fn time_limit(self, seconds: u32) -> Self {
        Self { seconds, ..self }
    }

    /// Runs as a user whom permissions bind: as `nobody`, if the tests run as root.
    #[must_use]
    pub fn unprivileged(self) -> Self {
        let user = geteuid().is_root().then_some(NOBODY);
        for folder in [self.root.path(), &self.folder(), &self.tmpdir(), &self.tmpdirs()[1]] {
            chown(folder, user, user).unwrap();
        }
        Self { user, ..self }
    }

    /// The ranks' working folder.
    pub fn folder(&self) -> PathBuf {
        match &self.place {
            Place::Cluster { cluster, .. } => cluster.path().join(self.name()),
            _ => self.root.path().join("work"),
        }
    }

    /// The ranks' `TMPDIR`, where the cache lies by default.
    pub fn tmpdir(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    /// Runs `program` to its end, good or bad. Panics if it hangs.
    #[track_caller]
    pub fn run(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Outcome {
        let mut outcome = Outcome::of(self.command(program).args(arguments));
        if let Ok(hints) = fs::read_to_string(self.hints_file()) {
            outcome.command += &format!("\nwith the hints {hints:?}");
        }
        assert_ne!(outcome.status.code(), Some(TIMED_OUT), "the job hung: {outcome}");
        if !outcome.status.success() {
            await_deaths(&self.folder());
        }
        outcome
    }

    /// Runs `body` in every rank, by starting the calling test again under `mpiexec`, and asserts that all succeed.
    ///
    /// A rank runs the test from its top and exits after `body`, so a test calls this once, or in a loop with one
    /// body. `body` initialises MPI itself, and finds the job's folder as its working folder.
    #[track_caller]
    pub fn run_body(&self, body: impl FnOnce()) -> Outcome {
        const FINISHED: &str = "the rank's body has finished";
        if std::env::var_os(IN_RANK).is_some() {
            // Unwinding would finalize MPI, and so wait for the other ranks.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                report(panic);
                if std::thread::current().name().is_some_and(|name| std::env::args().any(|word| word == name)) {
                    std::process::abort();
                }
            }));
            fs::remove_dir_all(self.root.path()).unwrap();
            body();
            println!("{FINISHED}");
            std::process::exit(0);
        }
        let thread = std::thread::current();
        let test = thread.name().expect("a test's thread has the test's name");
        let mut command = self.command(std::env::current_exe().unwrap());
        command.env(IN_RANK, "1").args([test, "--exact", "--nocapture", "--include-ignored", "--quiet"]);
        let outcome = Outcome::of(&mut command).success();
        assert_eq!(outcome.stdout.matches(FINISHED).count(), self.ranks, "{outcome}");
        outcome
    }

    /// The command that [`run`](Self::run) runs, time limit included, for a test that has to act meanwhile.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = match &self.place {
            Place::Cluster { cluster, hosts } => {
                cluster.launch(&host().mpiexec, hosts, self.name(), &self.preload_list(), self.seconds)
            }
            _ => self.local_launcher(),
        };
        command.args(self.environment.iter().map(|(name, value)| assignment(name, value)));
        command.arg(self.within_reach(program.as_ref()));
        command
    }

    fn local_launcher(&self) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", &self.seconds.to_string()]);
        command.arg(&host().mpiexec).args(["-n", &self.ranks.to_string()]);
        command.current_dir(self.folder()).envs(LAUNCH_ENVIRONMENT).env("TMPDIR", self.tmpdir());
        if matches!(self.place, Place::TwoSimulatedNodes) {
            // With one folder, the nodes would share their caches.
            let own_folder = r#"[ $((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} % 2)) = 0 ] || export TMPDIR="$0"; exec "$@""#;
            command.env("MPIR_CVAR_NUM_CLIQUES", "2").args(["sh", "-c", own_folder]).arg(&self.tmpdirs()[1]);
        }
        if let Some(user) = self.user {
            command.uid(user).gid(user).env("HOME", self.tmpdir());
        }
        command.arg("env").arg(assignment("LD_PRELOAD".as_ref(), &self.preload_list()));
        command
    }

    /// The `$TMPDIR` of each simulated node.
    pub fn tmpdirs(&self) -> [PathBuf; 2] {
        [self.tmpdir(), self.root.path().join("tmp1")]
    }

    fn name(&self) -> &OsStr {
        self.root.path().file_name().expect("a temporary folder has a name")
    }

    fn hints_file(&self) -> PathBuf {
        self.root.path().join("hints")
    }

    fn preload_list(&self) -> OsString {
        let mut libraries = self.preloads.clone();
        if self.with_adio {
            libraries.extend([library().to_owned(), tripwire()]);
        }
        libraries.extend(match (&self.place, host().family) {
            // `launch` adds what a cluster needs.
            (Place::Cluster { .. }, _) | (Place::OneNode, Family::OpenMpi) => None,
            (_, Family::Mpich) => Some(Program::plain_c("harness/yield.c").shared().build()),
            (Place::TwoSimulatedNodes, Family::OpenMpi) => Some(Program::c("harness/two_nodes.c").shared().build()),
        });
        std::env::join_paths(libraries.iter().map(|library| self.within_reach(library))).unwrap()
    }

    /// `file`, or a copy of it for a user who may not be allowed into the checkout.
    fn within_reach(&self, file: &Path) -> PathBuf {
        let Some(name) = file.file_name().filter(|_| self.user.is_some() && file.is_absolute()) else {
            return file.to_owned();
        };
        let copy = self.root.path().join(name);
        fs::copy(file, &copy).unwrap();
        copy
    }
}

pub(crate) fn tripwire() -> PathBuf {
    Program::plain_c("harness/tripwire.c").shared().build()
}

fn assignment(name: &OsStr, value: &OsStr) -> OsString {
    [name, value].join("=".as_ref())
}
