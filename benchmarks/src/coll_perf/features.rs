//! What a case asks of adio, and what of that the open files lack.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use adio_core::hints::{CacheMode, Hints, Setting, site};

use crate::options::{Case, Layer};
use crate::team::Team;

/// The hints that a case asks for, from any source, held against those in effect.
pub struct Features {
    asked: Hints,
    /// The keys that some file lacked.
    off: BTreeSet<String>,
}

impl Features {
    /// Collective. Rank 0's hints count, as in an open.
    pub fn asked_by(case: &Case, name: &Path, team: &Team) -> Self {
        let counts = team.rank == 0 && case.layer != Layer::Host;
        let asked = if counts { site::at_open(name, &case.hints) } else { Hints::default() };
        Self { asked: Hints::from_bytes(&team.broadcast(0, asked.to_bytes())), off: BTreeSet::new() }
    }

    /// Notes what this rank found in effect on a file that it wrote.
    pub fn note(&mut self, in_effect: &BTreeMap<String, String>) {
        let keys = self.wanted().into_iter().map(|(key, _)| key);
        self.off.extend(keys.filter(|key| in_effect.get(key).is_none_or(|value| value == "disable")));
    }

    /// Collective. What one rank lacked is off for all.
    pub fn pool(&mut self, team: &Team) {
        for (key, _) in self.wanted() {
            if team.any(self.off.contains(&key)) {
                self.off.insert(key);
            }
        }
    }

    /// The settings that were asked for in vain.
    pub fn off(&self) -> Vec<Setting> {
        self.wanted().into_iter().filter(|(key, _)| self.off.contains(key)).collect()
    }

    pub fn has_cache(&self) -> bool {
        self.asked.adio_cache != CacheMode::Disable && !self.off.contains("adio_cache")
    }

    fn wanted(&self) -> Vec<Setting> {
        let defaults = Hints::default().settings();
        let is_wanted = |setting: &Setting| setting.1 != "disable" && !defaults.contains(setting);
        self.asked.settings().into_iter().filter(is_wanted).collect()
    }
}
