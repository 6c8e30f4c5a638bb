//! What the check prints, which rank 0 does for all.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use adio_core::driver::LockScope;
use adio_core::{Result, log};

use super::mount::{Mount, NeededHint};
use super::ranks::Ranks;

pub struct Report<'a> {
    ranks: &'a Ranks,
    passed: usize,
    failed: usize,
}

impl<'a> Report<'a> {
    pub fn new(ranks: &'a Ranks) -> Self {
        Self { ranks, passed: 0, failed: 0 }
    }

    pub fn heading(&self, folder: &Path) {
        let Ranks { count, nodes, .. } = self.ranks;
        self.line(format_args!("Checking {} with {count} ranks on {nodes} nodes", folder.display()));
    }

    pub fn mount(&self, mount: &Mount) {
        self.row("Folder", "shared by all nodes");
        let clients = match (mount.measured.coherent, mount.assumed.coherent) {
            (true, true) => "coherent, as adio assumes",
            (true, false) => "showed every write at once; adio publishes and refreshes all the same",
            (false, true) => "incoherent, but adio takes them for coherent",
            (false, false) => "incoherent, so adio publishes and refreshes",
        };
        self.row("Clients", clients);
        let reach = match mount.measured.locks {
            LockScope::None => "none",
            LockScope::Node => "cover one node",
            LockScope::Global => "cover all nodes",
        };
        let doubt = if mount.overrates_locks() { ", but adio takes them to cover all" } else { "" };
        self.row("Locks", format_args!("{reach}{doubt}"));
    }

    pub fn case(&mut self, name: &str, verdict: Result<()>) {
        *if verdict.is_ok() { &mut self.passed } else { &mut self.failed } += 1;
        match verdict {
            Ok(()) => self.row("ok", name),
            Err(error) => self.row("FAILED", format_args!("{name}: {}", error.cause())),
        }
    }

    /// Returns whether the folder can be trusted as it is.
    pub fn conclude(self, mount: &Mount, needed: &[NeededHint]) -> bool {
        self.line(format_args!("{} passed, {} failed", self.passed, self.failed));
        if !needed.is_empty() {
            self.line("The mount needs these lines in a hints file:");
            needed.iter().for_each(|NeededHint { key, value, reason }| {
                self.line(format_args!("{key} = {value}    # or {reason}"))
            });
        } else if self.failed == 0 {
            self.line("The mount needs no further hints.");
        }
        if mount.overrates_locks() {
            self.line("No hint makes atomic mode safe here: that takes a mount whose locks cover all nodes.");
        }
        self.failed == 0 && needed.is_empty() && !mount.overrates_locks()
    }

    fn row(&self, heading: &str, text: impl Display) {
        self.line(format_args!("{heading:8}{text}"));
    }

    fn line(&self, text: impl Display) {
        if self.ranks.is_first() {
            // The other ranks go on, whether or not anybody reads this.
            let _ = writeln!(std::io::stdout(), "{}", log::printable(&text.to_string()));
        }
    }
}
