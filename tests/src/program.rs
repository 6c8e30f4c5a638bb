//! Compiles the C and Fortran programs in `programs/`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;

use crate::built::profile_folder;
use crate::host::is_guest;
use crate::{Outcome, host, repository};

/// A program or shared library to compile, with warnings as errors.
#[derive(Hash)]
pub struct Program {
    compiler: PathBuf,
    source: PathBuf,
    flags: Vec<OsString>,
}

impl Program {
    /// An MPI program in C. `source` is absolute or relative to `programs/`, as are other sources among the flags.
    pub fn c(source: impl AsRef<Path>) -> Self {
        Self { compiler: host().mpicc.clone(), ..Self::plain_c(source) }
    }

    /// A C program that links no MPI.
    pub fn plain_c(source: impl AsRef<Path>) -> Self {
        Self::new("cc".into(), source.as_ref()).flags(["-Wextra", "-pthread"])
    }

    /// An MPI program in Fortran.
    pub fn fortran(source: impl AsRef<Path>) -> Self {
        Self::new(host().mpif90.clone(), source.as_ref())
    }

    fn new(compiler: PathBuf, source: &Path) -> Self {
        Self { compiler, source: source.to_owned(), flags: Vec::new() }.flags(["-O1", "-g", "-Wall", "-Werror"])
    }

    /// Adds compiler flags, which follow the source.
    #[must_use]
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Makes it a shared library.
    #[must_use]
    pub fn shared(self) -> Self {
        self.flags(["-shared", "-fPIC"])
    }

    /// Compiles it, once in a run of the tests, and returns its path. A guest takes what was compiled outside it.
    #[track_caller]
    pub fn build(&self) -> PathBuf {
        static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let folder = profile_folder().join(format!("programs/{:016x}", hasher.finish()));
        let path = folder.join(self.source.file_stem().expect("a source has a name"));
        let mut built = BUILT.lock();
        if !built.contains(&path) && !is_guest() {
            std::fs::create_dir_all(&folder).unwrap();
            // Another test process may be running the last build.
            let draft = path.with_extension(std::process::id().to_string());
            let mut compiler = Command::new(&self.compiler);
            compiler.current_dir(repository().join("tests/programs")).arg(&self.source).args(&self.flags);
            if self.compiler == host().mpif90 {
                compiler.arg("-J").arg(&folder);
            }
            Outcome::of(compiler.arg("-o").arg(&draft)).success();
            std::fs::rename(draft, &path).unwrap();
            built.insert(path.clone());
        }
        path
    }
}

/// The flags to compile and link with an installed `package`.
#[track_caller]
pub fn pkg_config(package: &str) -> Vec<String> {
    let flags = Outcome::of(Command::new("pkg-config").args(["--cflags", "--libs", package])).success().stdout;
    flags.split_whitespace().map(str::to_owned).collect()
}
