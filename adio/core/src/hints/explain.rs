//! For each hint: the value in effect, the values asked for, and why they differ.

use super::assignment::Assignment;
use super::{Hint, Hints, Refusal, Scope, Setting, TABLE};

/// Explains `assignments`, the weakest first, that were made at open (`Scope::Open`) or later. At open every hint gets a
/// line; later only those that were asked for.
pub(super) fn lines(assignments: &[Assignment], in_effect: &[Setting], when: Scope) -> Vec<String> {
    let mut lines = Vec::new();
    for hint in TABLE {
        let value = in_effect.iter().find(|(key, _)| key == hint.name).map(|(_, value)| value.as_str());
        let mut remarks = Vec::new();
        let mut winner = None;
        for assignment in assignments
            .iter()
            .rev()
            .filter(|assignment| Hint::named(&assignment.key).is_some_and(|h| h.name == hint.name))
        {
            let mut alone = Hints::default();
            let asked = alone.set(&assignment.key, &assignment.value, Scope::Open).map(|()| (hint.get)(&alone));
            let why = match (&asked, winner) {
                (Err(refusal), _) => Some(refusal.reason(&assignment.key)),
                (Ok(asked), _) if asked.as_deref() == value => None,
                _ if !hint.scope.allows(when) => Some(Refusal::TooLate.reason(&assignment.key)),
                (Ok(_), Some(winner)) => Some(format!("{winner} overrides that")),
                (Ok(None), None) => None,
                (Ok(Some(_)), None) => Some(limit(hint.name).into()),
            };
            winner = winner.or(asked.is_ok().then_some(&assignment.origin));
            remarks.push(match why {
                Some(why) => format!("{} asked for {:.200}: {why}", assignment.origin, assignment.value),
                None => format!("from {}", assignment.origin),
            });
        }
        let setting = format!("{} = {}", hint.name, value.unwrap_or("automatic"));
        if !remarks.is_empty() {
            lines.push(format!("{setting:<32} # {}", remarks.join("; ")));
        } else if when == Scope::Open {
            lines.push(setting);
        }
    }
    for assignment in assignments.iter().filter(|assignment| Hint::named(&assignment.key).is_none()) {
        let refusal = Hints::default().set(&assignment.key, &assignment.value, when).err();
        let fate = refusal.map_or("that is for a plugin".into(), |refusal| refusal.reason(&assignment.key));
        lines.push(format!("# {} asked for {assignment}: {fate}", assignment.origin));
    }
    lines
}

/// A feature that was asked for and is off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Withheld {
    /// Its hint.
    pub hint: &'static str,
    /// The value that was asked for.
    pub asked: String,
    /// What can keep a file from getting it.
    pub reason: &'static str,
}

/// The features that were `asked` for and are not `in_effect`. A number that was only adjusted is none.
pub fn withheld(asked: &Hints, in_effect: &Hints) -> Vec<Withheld> {
    let is_off = |value: &str| value == "disable" || value == "false";
    let withhold = |hint: &Hint| {
        let (default, given) = (hint.default_value(), (hint.get)(in_effect));
        let asked = (hint.get)(asked).filter(|asked| Some(asked) != default.as_ref() && !is_off(asked))?;
        let is_withheld = given == default || given.as_deref().is_some_and(is_off);
        is_withheld.then(|| Withheld { hint: hint.name, asked, reason: limit(hint.name) })
    };
    TABLE.iter().filter_map(withhold).collect()
}

/// What can keep a file from getting a sensible value that was asked for.
fn limit(name: &str) -> &'static str {
    match name {
        "adio_driver" => "the name's prefix comes first",
        "adio_cache" => "a node cannot cache this file, or it is open for writing already, or local and read-only",
        "adio_cache_prefetch" => "the file has no cache, is local, or may be written on other nodes under `enable`",
        "adio_cache_sync" => "the file has no cache, or its nodes see each other's writes only once they are flushed",
        "adio_cache_close" => "the file has no cache, or must be whole at its close",
        "adio_cache_flush" | "adio_cache_keep" => "the file has no cache",
        "collective_buffering" | "romio_cb_read" | "romio_cb_write" => {
            "the ranks have opened different files, or romio_no_indep_rw overrules it"
        }
        "romio_no_indep_rw" => "the ranks have opened different files",
        "cb_nodes" => "the ranks and cb_config_list allow no more",
        "cb_buffer_size" => "it is capped, cut into whole pages or stripes, and fixed under a cache that spans nodes",
        "cb_config_list" => "it allows no host of this job to aggregate",
        "striping_factor" => "only a new file on a striped file system takes it, up to the number of targets",
        "striping_unit" => "a striped file has its own, or it cannot be cut into chunks that fit cb_buffer_size",
        "overstriping_factor" | "start_iodevice" => "only a new file on Lustre takes it",
        "romio_lustre_cb_lock_ahead_read" | "romio_lustre_cb_lock_ahead_write" => "the file has no stripes on Lustre",
        "romio_ds_write" => "the file has a cache, or its file system's locks do not span the job",
        "adio_client_cache" => "the job has one node, and so one client",
        _ => "it does not apply to this file",
    }
}

#[cfg(test)]
mod tests {
    use super::super::assignment::Origin;
    use super::*;

    fn remarks(assignments: &[Assignment], in_effect: &[(&str, &str)], when: Scope) -> Vec<String> {
        let in_effect: Vec<_> = in_effect.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let lines = lines(assignments, &in_effect, when).into_iter().filter(|line| line.contains('#'));
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn only_features_that_are_off_are_withheld() {
        let hints = |settings: &[(&str, &str)]| {
            let mut hints = Hints::default();
            settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
            hints
        };
        let common = [("romio_cb_read", "disable"), ("adio_cache_keep", "true")];
        let asked = [("adio_cache", "relaxed"), ("romio_ds_write", "on"), ("cb_nodes", "9"), ("striping_unit", "1M")];
        let in_effect = [("romio_ds_write", "off"), ("cb_nodes", "2")];
        let off = withheld(&hints(&[&common[..], &asked].concat()), &hints(&[common, in_effect].concat()));
        let off: Vec<_> = off.iter().map(|feature| format!("{}={}", feature.hint, feature.asked)).collect();
        assert_eq!(off, ["adio_cache=relaxed", "romio_ds_write=enable", "striping_unit=1048576"]);
    }

    #[test]
    fn each_difference_has_its_reason() {
        let assignments = [
            Assignment::new("cb_nodes", "2", Origin::Line(std::path::Path::new("site").into(), 7)),
            Assignment::new("CB_NODES", "64", Origin::Program),
            Assignment::new("cb_buffer_size", "16M", Origin::Program),
            Assignment::new("e10_cache", "maybe", Origin::Program),
            Assignment::new("nc_x", "1", Origin::Program),
        ];
        let in_effect = [("adio_cache", "disable"), ("cb_buffer_size", "16777216"), ("cb_nodes", "4")];
        let expected = [
            "adio_cache = disable # the program asked for maybe: expected one of disable, enable, relaxed",
            "cb_buffer_size = 16777216 # from the program",
            "cb_nodes = 4 # the program asked for 64: the ranks and cb_config_list allow no more; \
             site:7 asked for 2: the program overrides that",
            "# the program asked for nc_x=1: no such hint",
        ];
        assert_eq!(remarks(&assignments, &in_effect, Scope::Open), expected);
        let late = ["cb_nodes = 4 # the program asked for 64: it counts only at open"];
        assert_eq!(remarks(&assignments[1..2], &in_effect, Scope::Always), late);
    }
}
