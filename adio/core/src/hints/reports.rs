//! Tells adio's own choices from the program's wishes. HDF5 passes what `MPI_File_get_info` said of one file to the
//! open of the next, which may lie on another file system, or have other lines in a hints file.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use parking_lot::Mutex;

use super::{Hint, Setting};

/// Its value names an entry of [`REPORTS`].
const MARK: &str = "adio_report";

static REPORTS: Mutex<BTreeMap<String, Report>> = Mutex::new(BTreeMap::new());

/// Of adio's own hints. The others carry over, as they do under ROMIO.
#[derive(Hash)]
struct Report {
    in_effect: Vec<Setting>,
    given: Vec<Setting>,
}

/// Marks `info`, the hints in effect for a file that the program opened with those `given`.
pub fn mark(info: &mut Vec<Setting>, given: &[Setting]) {
    let is_own = |(key, _): &&Setting| Hint::named(key).is_some_and(|hint| hint.name.starts_with("adio_"));
    let own = |settings: &[Setting]| settings.iter().filter(is_own).cloned().collect();
    let (report, mut hasher) = (Report { in_effect: own(info), given: own(given) }, DefaultHasher::new());
    report.hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());
    REPORTS.lock().insert(name.clone(), report);
    info.push((MARK.into(), name));
}

/// What the `program` asks for. Where it passes a report on unchanged, that is what it had asked of the earlier file.
pub fn as_asked(program: &[Setting]) -> Vec<Setting> {
    let reports = REPORTS.lock();
    let mark = program.iter().find(|(key, _)| key == MARK);
    let Some(Report { in_effect, given }) = mark.and_then(|(_, name)| reports.get(name)) else {
        return program.to_vec();
    };
    let is_kept = |(key, _): &&Setting| {
        let name = Hint::named(key).map(|hint| hint.name);
        program.iter().any(|(key, _)| Some(key.as_str()) == name)
    };
    let changed = program.iter().filter(|setting| setting.0 != MARK && !in_effect.contains(setting));
    given.iter().filter(is_kept).chain(changed).cloned().collect()
}
