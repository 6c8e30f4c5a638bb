//! The marks' format. `docs/cache-journal.md` describes it; nothing here does I/O.
//!
//! All that a mark says is in its name. One call then reads all of a file's, and a full store still takes them.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use adio_core::posix::plugins::is_driver_name;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// With its prefix, it must fit the 255 bytes of an attribute's name.
const LONGEST_NAME: usize = 240;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// How often a node of a small job renews its mark.
const SHORTEST_PERIOD: Duration = Duration::from_millis(250);
/// Beyond so many nodes, the period grows no more.
const MOST_PERIODS: u64 = 16;

/// One name among a file's marks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A node has data that the file lacks.
    Held(Holder),
    /// A node has changed the file up to this time of the server, and holds nothing any more.
    Flushed(u64),
    /// Somebody waits for data that its holder would not flush unasked.
    Wanted,
}

/// What a holder is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its job has the file open.
    Open,
    /// It is flushing, after a close or for a recovery.
    Flushing,
    /// The same, but the last attempt has failed.
    Failing,
    /// Its job has closed the file, and flushes only on demand.
    Parked,
    /// Its job has ended.
    Left,
}

const STAGES: [(Stage, &str); 5] = [
    (Stage::Open, "open"),
    (Stage::Flushing, "flushing"),
    (Stage::Failing, "failing"),
    (Stage::Parked, "parked"),
    (Stage::Left, "left"),
];

/// A cache with pending writes. Times are the server's, in nanoseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// That of its journal.
    pub token: u64,
    pub stage: Stage,
    /// Rises with each renewal.
    pub beat: u64,
    /// How many nodes opened the file together.
    pub nodes: u64,
    /// The number of the first record that this mark was set for.
    pub since: u64,
    /// Whether a flush may be under way.
    pub is_busy: bool,
    /// Up to this time, a change to the file may be this holder's.
    pub until: u64,
    /// The file's size and its time of birth, as last seen. Either may be 0.
    pub size: u64,
    pub born: u64,
    pub host: String,
    pub job: String,
    /// Its `adio_cache_path`, unless that is too long, or the prefix of the driver whose own cache it is.
    pub root: Option<PathBuf>,
}

impl Holder {
    /// Where the data lies, if it is in adio's cache.
    pub fn cache_root(&self) -> Option<&PathBuf> {
        self.root.as_ref().filter(|root| root.is_absolute())
    }

    /// The driver that has the data in a cache of its own.
    pub fn driver(&self) -> Option<&str> {
        self.root.as_deref().and_then(driver_in)
    }
}

fn driver_in(root: &Path) -> Option<&str> {
    root.to_str()?.strip_suffix(':').filter(|driver| is_driver_name(driver))
}

/// How often each of so many `nodes` renews its mark.
pub fn period(nodes: u64) -> Duration {
    SHORTEST_PERIOD * nodes.div_ceil(4).clamp(1, MOST_PERIODS) as u32
}

impl Mark {
    /// `None` for a name that this version does not know.
    pub fn parse(name: &str) -> Option<Self> {
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let text = |escaped| percent_decode_str(escaped).decode_utf8_lossy().into_owned();
        Some(match name.split(',').collect::<Vec<_>>()[..] {
            ["wanted"] => Self::Wanted,
            ["flushed", until] => Self::Flushed(number(until)?),
            ["held", token, stage, beat, nodes, since, busy, until, size, born, host, job, root] => {
                Self::Held(Holder {
                    token: number(token)?,
                    stage: STAGES.iter().find(|(_, word)| *word == stage)?.0,
                    beat: number(beat)?,
                    nodes: number(nodes)?,
                    since: number(since)?,
                    is_busy: number(busy)? != 0,
                    until: number(until)?,
                    size: number(size)?,
                    born: number(born)?,
                    host: text(host),
                    job: text(job),
                    root: Some(OsStr::from_bytes(&percent_decode_str(root).collect::<Vec<_>>()).into())
                        .filter(|root: &PathBuf| root.is_absolute() || driver_in(root).is_some()),
                })
            }
            _ => return None,
        })
    }

    /// Up to which time it vouches for a change to the file.
    pub fn until(&self) -> Option<u64> {
        match *self {
            Self::Held(Holder { until, .. }) | Self::Flushed(until) => Some(until),
            Self::Wanted => None,
        }
    }

    pub fn holder(&self) -> Option<&Holder> {
        if let Self::Held(holder) = self { Some(holder) } else { None }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Holder { token, stage, beat, nodes, since, is_busy, until, size, born, host, job, root } = match self {
            Self::Held(holder) => holder,
            Self::Flushed(until) => return write!(f, "flushed,{until:x}"),
            Self::Wanted => return f.write_str("wanted"),
        };
        let (stage, busy) = (STAGES.iter().find(|(known, _)| known == stage).map_or("", |it| it.1), u8::from(*is_busy));
        let mut name =
            format!("held,{token:x},{stage},{beat:x},{nodes:x},{since:x},{busy},{until:x},{size:x},{born:x}");
        let root = root.as_ref().map_or(&[][..], |root| root.as_os_str().as_bytes());
        for text in [host.as_bytes(), job.as_bytes(), root] {
            let escaped = percent_encode(text, ESCAPED).to_string();
            name.push(',');
            // What does not fit is left out whole: a part of a path would be another path.
            if name.len() + escaped.len() + ",,".len() <= LONGEST_NAME {
                name += &escaped;
            }
        }
        f.write_str(&name)
    }
}
