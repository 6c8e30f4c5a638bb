//! How a command ended.

use std::fmt;
use std::process::{Command, ExitStatus, Stdio};

/// A finished command. It displays as the command line, the status and the output.
#[derive(Debug)]
pub struct Outcome {
    pub(crate) command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Runs any command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = match command.stdin(Stdio::null()).output() {
            Ok(output) => output,
            Err(error) => panic!("cannot run {command:?}: {error}; `make setup` installs what the tests need"),
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Self { command: format!("{command:?}"), status: output.status, stdout, stderr }
    }

    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// Asserts that the command failed.
    #[track_caller]
    pub fn failure(self) -> Self {
        assert!(!self.status.success(), "{self}");
        self
    }

    /// adio's warnings, a line each.
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| Some(line.split_once("adio: warning: ")?.1)).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}\n--- stdout\n{}--- stderr\n{}", self.command, self.status, self.stdout, self.stderr)
    }
}
