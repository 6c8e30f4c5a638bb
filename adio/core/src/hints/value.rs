//! The kinds of value that a hint takes, and how people write them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::switch::parse_switch;

/// A hint's value. Parsing fails with what was expected instead.
pub(super) trait Value: Sized {
    fn parse(text: &str) -> Result<Self, String>;

    /// `None` while the hint has no value.
    fn show(&self) -> Option<String>;
}

/// Reads a size such as `4096`, `16M`, `16 MiB` or `1.5g`. All units are powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.strip_suffix("bytes").unwrap_or(&text).trim_end();
    // A fraction of a byte is a size whose unit was forgotten.
    let lacks_unit = text.contains('.') && !text.contains(['k', 'm', 'g', 't']);
    parse_size::Config::new().with_binary().parse_size(text).ok().filter(|_| !lacks_unit)
}

/// A size for people, to one decimal: `64 B`, `1.5 MiB`.
pub fn show_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{} {}", number.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

fn within(number: Option<u64>, range: RangeInclusive<u64>, what: &str) -> Result<u64, String> {
    number.filter(|n| range.contains(n)).ok_or_else(|| format!("{what} from {} to {}", range.start(), range.end()))
}

/// A number of bytes from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Value for Size<MIN, MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        within(parse_size(text), MIN..=MAX, "a size in bytes (or with a unit, as in 16M)").map(Self)
    }

    fn show(&self) -> Option<String> {
        Some(self.0.to_string())
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Value for Count<MIN, MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        within(text.parse().ok(), MIN..=MAX, "a whole number").map(Self)
    }

    fn show(&self) -> Option<String> {
        Some(self.0.to_string())
    }
}

/// Permission bits, written in octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions(pub u32);

impl Value for Permissions {
    fn parse(text: &str) -> Result<Self, String> {
        let bits = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok().filter(|&bits| bits <= 0o7777);
        bits.map(Self).ok_or_else(|| "octal permissions, as in 0640".into())
    }

    fn show(&self) -> Option<String> {
        Some(format!("{:04o}", self.0))
    }
}

/// Which hosts aggregate, and with how many ranks each: `name:count,...`, where either may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostList(Vec<(String, Option<usize>)>);

impl HostList {
    /// How many ranks of `host` may aggregate. The first entry that matches counts.
    pub fn allowance(&self, host: &str) -> usize {
        let entry = self.0.iter().find(|(name, _)| name == "*" || name == host);
        entry.map_or(0, |(_, count)| count.unwrap_or(usize::MAX))
    }
}

impl Value for HostList {
    fn parse(text: &str) -> Result<Self, String> {
        let entry = |entry: &str| {
            let (name, count) = entry.split_once(':').unwrap_or((entry, "1"));
            let count = if count.trim() == "*" { None } else { Some(count.trim().parse().ok()?) };
            (!name.trim().is_empty()).then(|| (name.trim().to_owned(), count))
        };
        let entries: Option<_> = text.split(',').map(entry).collect();
        entries.map(Self).ok_or_else(|| "a list of host:count, as in *:2".into())
    }

    fn show(&self) -> Option<String> {
        let entry = |(name, count): &(String, Option<usize>)| {
            count.map_or_else(|| format!("{name}:*"), |count| format!("{name}:{count}"))
        };
        Some(self.0.iter().map(entry).collect::<Vec<_>>().join(","))
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        parse_switch(text).ok_or_else(|| "true or false".into())
    }

    fn show(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Err("a name".into()) } else { Ok(text.to_owned()) }
    }

    fn show(&self) -> Option<String> {
        Some(self.clone())
    }
}

/// `None` leaves the choice to adio.
impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("automatic") { Ok(None) } else { T::parse(text).map(Some) }
    }

    fn show(&self) -> Option<String> {
        self.as_ref().and_then(T::show)
    }
}

/// An enum whose values are words. `enable` and `disable` may be written as any yes or no.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Value for $name {
            fn parse(text: &str) -> Result<Self, String> {
                let word = parse_switch(text).map_or(text, |yes| if yes { "enable" } else { "disable" });
                $(if word.eq_ignore_ascii_case($word) { return Ok(Self::$variant); })*
                Err(format!("one of {}", [$($word),*].join(", ")))
            }

            fn show(&self) -> Option<String> {
                Some(match self { $(Self::$variant => $word,)* }.into())
            }
        }
    };
}

choice! {
    /// Whether to use an optimisation.
    Toggle {
        /// Where it pays.
        Automatic = "automatic",
        /// Wherever it is safe.
        Enable = "enable",
        /// Never.
        Disable = "disable",
    }
}

choice! {
    /// Whether writes go through the node's cache, and what that promises.
    CacheMode {
        /// No cache.
        Disable = "disable",
        /// The ranks see what they would see without the cache.
        Enable = "enable",
        /// Other nodes see a write after sync, barrier, sync.
        Relaxed = "relaxed",
    }
}

choice! {
    /// What the nodes' clients of a file system see of each other's writes.
    ClientCache {
        /// Every write that has returned.
        Coherent = "coherent",
        /// Only what the writer has published, once the reader has refreshed.
        Incoherent = "incoherent",
    }
}

choice! {
    /// When cached data starts for the global file.
    FlushPolicy {
        /// As soon as it is written.
        Immediate = "immediate",
        /// When something needs it there.
        OnClose = "onclose",
        /// The same, and a close does not: `adio cache flush` does it after the job.
        Manual = "manual",
    }
}

choice! {
    /// What an open does about a file that lacks cached data.
    RecoveryPolicy {
        /// It recovers what its own nodes hold. Reads fail while any is missing.
        Automatic = "automatic",
        /// It fails.
        Refuse = "refuse",
        /// It warns, and takes the file as it is.
        Ignore = "ignore",
    }
}

choice! {
    /// Where a sync makes cached data durable.
    SyncPolicy {
        /// In the global file.
        Global = "global",
        /// In the nodes' caches.
        Local = "local",
    }
}

choice! {
    /// What is read into the cache before the program asks for it.
    PrefetchPolicy {
        /// What sequential and evenly strided reads are about to need.
        Automatic = "automatic",
        /// Nothing.
        Disable = "disable",
        /// Also the whole file, from the open on.
        All = "all",
    }
}

choice! {
    /// Whether close waits for the flush.
    ClosePolicy {
        /// Close returns when the data is in the global file.
        Wait = "wait",
        /// Close returns at once.
        Deferred = "deferred",
    }
}
