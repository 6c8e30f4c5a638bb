//! Hints: their table, their values, and where they come from.

mod aliases;
mod assignment;
mod cray;
mod explain;
mod names;
mod paths;
pub mod reports;
pub mod site;
mod sources;
mod syntax;
mod table;
mod value;

pub use explain::{Withheld, withheld};
pub use paths::expand_variables;
pub use sources::{Sources, VARIABLE_PREFIX};
pub use table::{Hint, Hints, Scope, TABLE};
pub use value::{
    CacheMode, ClientCache, ClosePolicy, Count, FlushPolicy, HostList, Permissions, PrefetchPolicy, RecoveryPolicy,
    Size, SyncPolicy, Toggle, parse_size, show_size,
};

pub use crate::switch::parse_switch;

/// A key and a value, as a program or a hints file gives them.
pub type Setting = (String, String);

/// Why a setting changed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// adio has no such hint. MPI lets a program pass any key.
    Unknown,
    /// The hint counts only when the file is opened.
    TooLate,
    /// The value is senseless; this is what was expected.
    Expected(String),
}

impl Refusal {
    /// The refusal of `key`, for the user.
    pub fn reason(&self, key: &str) -> String {
        match self {
            Self::Unknown if names::is_foreign(key) => "adio has no use for it".into(),
            Self::Unknown => names::suggestion(key)
                .map_or("no such hint".into(), |name| format!("no such hint; did you mean {name}?")),
            Self::TooLate => "it counts only at open".into(),
            Self::Expected(expected) => format!("expected {expected}"),
        }
    }
}

impl Hint {
    /// The hint that `key` sets, in any letter case or by an alias.
    pub fn named(key: &str) -> Option<&'static Self> {
        let key = key.trim().to_ascii_lowercase();
        let (name, _) = aliases::resolve(&key, "");
        TABLE.iter().find(|hint| hint.name == name)
    }

    /// Its value when nobody asks for one, unless that depends on the file.
    pub fn default_value(&self) -> Option<String> {
        (self.get)(&Hints::default())
    }
}

impl Scope {
    fn allows(self, when: Self) -> bool {
        self == Self::Always || when == Self::Open
    }
}

impl Hints {
    /// Applies one setting, given at open (`Scope::Open`) or later. Case and surrounding blanks do not matter.
    /// At open, an unknown key goes to [`others`](Self::others), and is refused too unless it bears a plugin's name.
    pub fn set(&mut self, key: &str, value: &str, when: Scope) -> Result<(), Refusal> {
        let key = key.trim().to_ascii_lowercase();
        let Some(hint) = Hint::named(&key) else { return self.set_other(key, value.trim(), when) };
        let (_, value) = aliases::resolve(&key, value.trim());
        if !hint.scope.allows(when) {
            return Err(Refusal::TooLate);
        }
        if value.contains('\0') {
            return Err(Refusal::Expected("text without a NUL character".into()));
        }
        (hint.set)(self, value).map_err(|expects| Refusal::Expected(aliases::expectation(&key, expects)))
    }

    fn set_other(&mut self, key: String, value: &str, when: Scope) -> Result<(), Refusal> {
        if key.is_empty() || key.contains('\0') || value.contains('\0') {
            return Err(Refusal::Unknown);
        }
        let is_wanted = names::is_of_plugin(&key);
        if when != Scope::Open {
            return Err(if is_wanted { Refusal::TooLate } else { Refusal::Unknown });
        }
        self.others.insert(key, value.to_owned());
        if is_wanted { Ok(()) } else { Err(Refusal::Unknown) }
    }

    /// `romio_ds_read` or `romio_ds_write`.
    pub(crate) fn sieving(&self, direction: crate::Direction) -> Toggle {
        if direction == crate::Direction::Read { self.romio_ds_read } else { self.romio_ds_write }
    }

    /// What the hints say of two-phase I/O, taken together.
    pub fn two_phase(&self, direction: crate::Direction) -> Toggle {
        match direction {
            _ if !self.collective_buffering => Toggle::Disable,
            _ if self.romio_no_indep_rw => Toggle::Enable,
            crate::Direction::Read => self.romio_cb_read,
            crate::Direction::Write => self.romio_cb_write,
        }
    }

    /// Every hint that has a value.
    pub fn settings(&self) -> Vec<Setting> {
        TABLE.iter().filter_map(|hint| Some((hint.name.to_owned(), (hint.get)(self)?))).collect()
    }

    /// The hints as bytes, for another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::wire::encode(self)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes). Any other bytes give the defaults.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        crate::wire::decode(bytes).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(settings: &[(&str, &str)]) -> Hints {
        let mut hints = Hints::default();
        settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
        hints
    }

    #[test]
    fn sizes_take_units() {
        let sizes = ["16777216", "16M", "16 MiB", "16mb", "0.015625G", " 16384k ", "16Mi", "16777216 bytes"];
        assert_eq!(sizes.map(parse_size), [Some(16 << 20); 8]);
        assert_eq!(["", "M", "-1", "1.5", "16Q", "99999999999T", "1,024"].map(parse_size), [None; 7]);
    }

    #[test]
    fn a_senseless_value_changes_nothing() {
        let mut hints = Hints::default();
        for (key, value) in [("cb_nodes", "0"), ("cb_buffer_size", "abc"), ("adio_cache", "maybe"), ("file_perm", "9")]
        {
            assert!(matches!(hints.set(key, value, Scope::Open), Err(Refusal::Expected(_))), "{key}");
        }
        assert!(hints.set("adio_cache_path", "a\0b", Scope::Open).is_err(), "it would end the value for a C plugin");
        assert_eq!(hints.set("adio_cache", "enable", Scope::Always), Err(Refusal::TooLate));
        assert_eq!(hints, Hints::default());
    }

    #[test]
    fn unknown_keys_are_kept_at_open() {
        let mut hints = Hints::default();
        for (key, value, when) in [
            (" Tape_Pool ", " Cold ", Scope::Open),
            ("late", "1", Scope::Always),
            ("", "1", Scope::Open),
            ("nul", "\0", Scope::Open),
        ] {
            assert_eq!(hints.set(key, value, when), Err(Refusal::Unknown));
        }
        assert_eq!(Hints::from_bytes(&hints.to_bytes()).others, [("tape_pool".into(), "Cold".into())].into());
    }

    #[test]
    fn exascale10_hints_are_aliases() {
        let theirs =
            [("e10_cache", "enable"), ("e10_cache_flush_flag", "flush_onclose"), ("e10_cache_discard_flag", "disable")];
        let ours = [("adio_cache", "relaxed"), ("adio_cache_flush", "onclose"), ("adio_cache_keep", "true")];
        assert_eq!(after(&theirs), after(&ours));
        let theirs = [("e10_cache_path", "/local"), ("e10_cache_threads", "7")];
        assert_eq!(after(&theirs), after(&[("adio_cache_path", "/local"), ("adio_cache_threads", "7")]));
        assert_eq!(after(&[("e10_cache", "coherent")]).adio_cache, CacheMode::Enable);
    }

    #[test]
    fn lustre_hints_take_the_spellings_of_other_layers() {
        assert_eq!(after(&[("striping_factor", " -1")]).striping_factor, Some(Count(65535)));
        let ompio = after(&[("stripe_size", "65536"), ("stripe_width", "4")]);
        assert_eq!(ompio, after(&[("striping_unit", "64k"), ("striping_factor", "4")]));
        assert_eq!(after(&[("stripe_size", "0"), ("stripe_width", "0")]), Hints::default());
        assert_eq!(after(&[("romio_lustre_cb_lock_ahead_num_extents", "9")]).adio_lock_ahead_extents, Count(9));
        let mode = |mode| ("cray_cb_write_lock_mode", mode);
        assert!(after(&[mode("2")]).romio_lustre_cb_lock_ahead_write);
        assert_eq!(after(&[mode("2"), mode("0")]), Hints::default());
        for ((key, value), cause) in [(mode("1"), "no group locks"), (("striping_factor", "-2"), "or -1 for all")] {
            let reason = Hints::default().set(key, value, Scope::Open).unwrap_err().reason(key);
            assert!(reason.contains(cause), "{reason}");
        }
    }

    #[test]
    fn every_name_fits_an_info_object_of_open_mpi() {
        const MPI_MAX_INFO_KEY: usize = 36;
        TABLE.iter().for_each(|hint| assert!(hint.name.len() < MPI_MAX_INFO_KEY, "{}", hint.name));
    }

    #[test]
    fn the_first_matching_host_counts() {
        let allowances = |list| {
            let list = after(&[("cb_config_list", list)]).cb_config_list.unwrap();
            ["io1", "io2", "other"].map(|host| list.allowance(host))
        };
        assert_eq!(allowances("io1:4, io2"), [4, 1, 0]);
        assert_eq!(allowances("io2:0,*:*,io1:3"), [usize::MAX, 0, usize::MAX]);
    }

    #[test]
    fn hints_survive_the_trip_to_another_process() {
        let hints =
            after(&[("CB_Nodes", "3"), ("cb_config_list", "io1:*, *:2"), ("file_perm", "640"), ("adio_cache", "on")]);
        assert_ne!(hints, Hints::default());
        assert_eq!(Hints::from_bytes(&hints.to_bytes()), hints);
    }
}
