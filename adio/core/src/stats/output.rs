//! Where the figures go.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::hints::parse_switch;
use crate::log;

pub(super) enum Sink {
    Terminal,
    File(PathBuf),
}

pub(super) struct Outputs {
    pub stats: Option<Sink>,
    pub trace: Option<PathBuf>,
}

pub(super) static OUTPUTS: LazyLock<Outputs> = LazyLock::new(|| Outputs {
    stats: destination("ADIO_STATS"),
    trace: destination("ADIO_TRACE").map(|destination| match destination {
        Sink::Terminal => anchored("adio-trace.json".into()),
        Sink::File(file) => file,
    }),
});

fn destination(variable: &str) -> Option<Sink> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    match value.to_str().and_then(parse_switch) {
        Some(yes) => yes.then_some(Sink::Terminal),
        None => Some(Sink::File(anchored(value.into()))),
    }
}

/// The program may change its directory between one close and the next.
fn anchored(file: PathBuf) -> PathBuf {
    std::path::absolute(&file).unwrap_or(file)
}

/// Adds `text` to `file` in one piece, after `header` if the file is new. Failure must not fail the close.
pub(super) fn append(file: &Path, header: &str, text: &str) {
    let write = || -> io::Result<()> {
        let mut file = File::options().append(true).create(true).open(file)?;
        // Where there are no locks, appending in one call is the best that can be done.
        let _ = file.lock();
        let header = if file.metadata()?.len() == 0 { header } else { "" };
        file.write_all([header, text].concat().as_bytes())
    };
    if let Err(error) = write() {
        log::warn(format_args!("cannot write statistics to {}: {error}", file.display()));
    }
}
