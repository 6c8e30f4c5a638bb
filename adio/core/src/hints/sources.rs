//! The hints that come from outside the program: files and environment variables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::assignment::{Assignment, Origin};
use super::paths::Selector;
use super::syntax::{self, Line};
use super::{Hints, Scope, Setting, cray, explain};

/// A variable with this name, followed by a key in capitals, sets that hint whatever the program says.
pub const VARIABLE_PREFIX: &str = "ADIO_HINT_";
const ROMIO_DEFAULT_FILE: &str = "/etc/romio-hints";

/// The hints files and variables, parsed.
#[derive(Debug, Default)]
pub struct Sources {
    sections: Vec<(Selector, Vec<Assignment>)>,
    cray_sections: Vec<(Selector, Vec<Assignment>)>,
    variables: Vec<Assignment>,
    warnings: Vec<String>,
}

impl Sources {
    /// What this process's environment names: ROMIO's file, then those of `ADIO_HINTS`, and the variables.
    pub fn from_environment() -> Self {
        let named = |variable| std::env::var_os(variable).filter(|value| !value.is_empty());
        let default = || Some(PathBuf::from(ROMIO_DEFAULT_FILE)).filter(|file| file.exists());
        let mut files = Vec::<PathBuf>::new();
        match named("ADIO_HINTS") {
            Some(file) if Path::new(&file).exists() => files.push(file.into()),
            Some(list) => files.extend(std::env::split_paths(&list).filter(|file| !file.as_os_str().is_empty())),
            None => {}
        }
        files.dedup();

        let mut sources = Self::default();
        let romio_file = named("ROMIO_HINTS").map(PathBuf::from).or_else(default);
        romio_file.iter().filter(|&file| files.first() != Some(file)).for_each(|file| sources.add_file(file));
        sources.let_first_lines_win();
        files.iter().for_each(|file| sources.add_file(file));
        named(cray::VARIABLE).iter().for_each(|text| sources.add_cray_hints(&text.to_string_lossy()));
        for (name, value) in std::env::vars_os() {
            sources.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        sources
    }

    /// Reads a hints file, which overrides the earlier ones.
    pub fn add_file(&mut self, file: &Path) {
        match syntax::read(file) {
            Ok(text) => self.add_text(file.into(), &text),
            Err(cause) => self.warnings.push(format!("ignoring the hints file {}: {cause}", file.display())),
        }
    }

    fn add_text(&mut self, file: Arc<Path>, text: &str) {
        // `None` within a section whose heading is broken: its lines must not reach other files.
        let mut section = Some((Selector::All, Vec::new()));
        for (number, line) in syntax::lines(text) {
            let origin = Origin::Line(Arc::clone(&file), number);
            match line {
                Line::Section(heading) => {
                    self.sections.extend(section.take());
                    match heading.and_then(Selector::parse) {
                        Ok(selector) => section = Some((selector, Vec::new())),
                        Err(cause) => self.warnings.push(format!("{origin}: ignoring this section: {cause}")),
                    }
                }
                Line::Setting(Ok((key, value))) => {
                    let assignment = self.checked(Assignment::new(key, value, origin));
                    section.iter_mut().for_each(|(_, assignments)| assignments.push(assignment.clone()));
                }
                Line::Setting(Err(cause)) => self.warnings.push(format!("{origin}: ignoring this line: {cause}")),
            }
        }
        self.sections.extend(section);
    }

    /// As ROMIO reads its own file.
    fn let_first_lines_win(&mut self) {
        self.sections.iter_mut().for_each(|(_, assignments)| assignments.reverse());
    }

    /// Of the patterns that match a file, the first wins.
    fn add_cray_hints(&mut self, text: &str) {
        let origin = Origin::Variable(cray::VARIABLE.into());
        for (pattern, settings) in cray::parse(text) {
            let mut assignments = Vec::new();
            for setting in &settings {
                match setting {
                    Ok((key, value)) => assignments.push(self.checked(Assignment::new(key, value, origin.clone()))),
                    Err(word) => self.warnings.push(format!("{origin}: ignoring {word}: expected KEY=VALUE")),
                }
            }
            let selector =
                if settings.is_empty() { Err("expected PATTERN:KEY=VALUE".into()) } else { Selector::parse(pattern) };
            match selector {
                Ok(selector) => self.cray_sections.insert(0, (selector, assignments)),
                Err(cause) => self.warnings.push(format!("{origin}: ignoring {pattern}: {cause}")),
            }
        }
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        if let Some(key) = name.strip_prefix(VARIABLE_PREFIX).filter(|_| !value.is_empty()) {
            let assignment =
                self.checked(Assignment::new(&key.to_ascii_lowercase(), value, Origin::Variable(name.into())));
            self.variables.push(assignment);
        }
    }

    fn checked(&mut self, assignment: Assignment) -> Assignment {
        self.warnings.extend(assignment.fault().map(|fault| format!("{}: {fault}", assignment.origin)));
        assignment
    }

    /// One for each file, line and variable that is of no use.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The hints for opening the file called `name`.
    pub fn hints(&self, name: &Path, program: &[Setting]) -> Hints {
        granted(&self.assignments(name, program))
    }

    /// Each value of `adio_cache_path` that some file may get; `None` stands for the default.
    pub fn cache_paths(&self) -> BTreeSet<Option<String>> {
        let path_with = |section: &[Assignment]| {
            let general = self.sections.iter().filter(|(selector, _)| matches!(selector, Selector::All));
            granted(general.flat_map(|(_, assignments)| assignments).chain(section).chain(&self.variables))
                .adio_cache_path
        };
        let sections = self.sections.iter().chain(&self.cray_sections);
        sections.map(|(_, assignments)| path_with(assignments)).chain([path_with(&[])]).collect()
    }

    /// A line for each hint of the file called `name`: what is `in_effect`, who asked for what, and why those differ.
    pub fn explain(&self, name: &Path, program: &[Setting], in_effect: &[Setting]) -> Vec<String> {
        explain::lines(&self.assignments(name, program), in_effect, Scope::Open)
    }

    /// Everything that is asked of a file, the weakest first.
    fn assignments(&self, name: &Path, program: &[Setting]) -> Vec<Assignment> {
        let applies = Selector::matcher(name);
        selected(&self.sections, &applies).chain(Assignment::all_of(program)).chain(self.overrides(&applies)).collect()
    }

    /// What overrules the program, the weakest first.
    pub(super) fn overrides(&self, applies: &impl Fn(&Selector) -> bool) -> Vec<Assignment> {
        selected(&self.cray_sections, applies).chain(self.variables.iter().cloned()).collect()
    }
}

fn selected(
    sections: &[(Selector, Vec<Assignment>)],
    applies: &impl Fn(&Selector) -> bool,
) -> impl Iterator<Item = Assignment> {
    sections.iter().filter(|(selector, _)| applies(selector)).flat_map(|(_, assignments)| assignments).cloned()
}

/// The hints that `assignments`, the weakest first, lead to.
fn granted<'a>(assignments: impl IntoIterator<Item = &'a Assignment>) -> Hints {
    let mut hints = Hints::default();
    for assignment in assignments {
        // A refusal has had its warning, or deserves none.
        let _ = hints.set(&assignment.key, &assignment.value, Scope::Open);
    }
    hints
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::hints::{CacheMode, Count};

    fn parsed(text: &str) -> Sources {
        let mut sources = Sources::default();
        sources.add_text(Path::new("site").into(), text);
        sources
    }

    #[test]
    fn checkpoints_are_cached_and_logs_are_not() {
        let sources =
            parsed("CB_NODES 2\n[/no/run/]\nadio_cache on\nadio_cache_path $LOCAL/c\n[*.log]\nadio_cache off");
        let [checkpoint, log, other] =
            ["/no/run/1.chk", "/no/run/1.log", "/no/1.chk"].map(|name| sources.hints(Path::new(name), &[]));
        assert_eq!(
            [&checkpoint, &log, &other].map(|hints| hints.adio_cache == CacheMode::Enable),
            [true, false, false]
        );
        assert_eq!((checkpoint.adio_cache_path.as_deref(), other.cb_nodes), (Some("$LOCAL/c"), Some(Count(2))));
        assert!(sources.warnings().is_empty());
    }

    #[test]
    fn variables_beat_the_program_which_beats_files() {
        let mut sources = parsed("cb_nodes 1\nstriping_factor 1\nstart_iodevice 1");
        sources.add_variable("ADIO_HINT_CB_NODES", "3");
        let program =
            [("cb_nodes", "2"), ("striping_factor", "2"), ("start_iodevice", "x")].map(|(k, v)| (k.into(), v.into()));
        let hints = sources.hints(Path::new("a"), &program);
        assert_eq!(
            (hints.cb_nodes, hints.striping_factor, hints.start_iodevice),
            (Some(Count(3)), Some(Count(2)), Some(Count(1)))
        );
    }

    #[test]
    fn crays_variable_beats_the_program() {
        let mut sources = Sources::default();
        sources.add_cray_hints("*.h5:cb_nodes=4:cb_config_list=#a:2,b:1#:cb_align=2, /no/out*:cb_nodes=8:oops,stray");
        let program = [("cb_nodes".into(), "2".into())];
        let hints = ["/no/out.h5", "/no/out.nc", "/no/in.nc"].map(|name| sources.hints(Path::new(name), &program));
        assert_eq!(hints.each_ref().map(|hints| hints.cb_nodes.unwrap().0), [4, 8, 2]);
        assert_eq!(hints[0].cb_config_list.as_ref().unwrap().allowance("a"), 2);
        let expected = [
            "MPICH_MPIIO_HINTS: ignoring oops: expected KEY=VALUE",
            "MPICH_MPIIO_HINTS: ignoring stray: expected PATTERN:KEY=VALUE",
        ];
        assert_eq!(sources.warnings(), expected);
    }

    #[test]
    fn each_useless_line_gets_one_warning_and_changes_nothing() {
        let sources =
            parsed("cb_node 4\n\nadio_cache\nromio_cb_pfr enable\ncolour 'red\n[$ADIO_NO_SUCH/*]\ncb_nodes 4");
        let expected = [
            "site:1: ignoring cb_node=4: no such hint; did you mean cb_nodes?",
            "site:3: ignoring adio_cache=: expected one of disable, enable, relaxed",
            "site:5: ignoring this line: the closing ' is missing",
            "site:6: ignoring this section: $ADIO_NO_SUCH is not set",
        ];
        assert_eq!(sources.warnings(), expected);
        assert_eq!(sources.hints(Path::new("/a"), &[]).settings(), Hints::default().settings());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn no_line_spoils_the_next_section(line in r#"(\[|cb_nodes|adio_cache_path)?[\]\[ \t=:#;,"'“”/*$~{}.é4a-]{0,12}"#) {
            let sources = parsed(&format!("{line}\n[*]\nstriping_factor 5"));
            prop_assert!(sources.warnings().len() <= 1);
            prop_assert_eq!(sources.hints(Path::new("/a/é"), &[]).striping_factor, Some(Count(5)));
        }
    }
}
