//! Paths in hints: their variables, and the patterns that head a hints file's sections.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use glob::Pattern;

/// Replaces `$NAME`, `${NAME}`, `${NAME:-default}` and a leading `~` from this process's environment.
pub fn expand_variables(text: &str) -> Result<String, String> {
    // An empty variable would turn `$SCRATCH/cache` into `/cache`.
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let expanded = shellexpand::full_with_context(text, || variable("HOME"), |name| variable(name).map(Some).ok_or(()));
    expanded.map(String::from).map_err(|unset| format!("${} is not set", unset.var_name))
}

/// The files that a section is for.
#[derive(Clone, Debug)]
pub(super) enum Selector {
    All,
    /// Those whose last component matches.
    Name(Pattern),
    /// Those whose absolute path matches one of these, or lies in a folder that does.
    Path(Vec<Pattern>),
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let pattern = |text: &str| Pattern::new(text).map_err(|error| format!("bad pattern: {}", error.msg));
        let text = expand_variables(text)?;
        if text.is_empty() {
            return Err("the pattern is empty".into());
        }
        if ["*", "/", "default", "global"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Ok(Self::All);
        }
        if !text.contains('/') {
            return pattern(&text).map(Self::Name);
        }
        // Collecting components drops doubled and trailing slashes.
        let path: PathBuf = Path::new("/**").join(&text).components().collect();
        let is_plain = |folder: &&Path| !folder.to_string_lossy().contains(['*', '?', '[']);
        let plain = path.ancestors().find(is_plain).unwrap_or(&path);
        let mut real = PathBuf::from(Pattern::escape(&resolved(plain).to_string_lossy()));
        real.extend(path.components().skip(plain.components().count()));
        Ok(Self::Path(vec![pattern(&path.to_string_lossy())?, pattern(&real.to_string_lossy())?]))
    }

    /// Tests selectors against the file called `name`. The file system is asked only if one needs that.
    pub fn matcher(name: &Path) -> impl Fn(&Self) -> bool {
        // Only the drivers know whether `word:` is a prefix or a part of the name, so both readings count.
        let unprefixed = name.to_str().and_then(|name| name.split_once(':')).filter(|(word, _)| !word.contains('/'));
        // Taken literally, `word:/file` lies below the current folder, which needs a folder `word:` there.
        let is_literal = move |_: &&Path| {
            unprefixed.is_none_or(|(word, rest)| !rest.starts_with('/') || Path::new(&format!("{word}:")).is_dir())
        };
        let names =
            move || unprefixed.map(|(_, rest)| Path::new(rest)).into_iter().chain(Some(name).filter(is_literal));
        let paths = LazyCell::new(move || {
            let absolute = names().filter_map(|name| std::path::absolute(name).ok());
            absolute
                .flat_map(|path| [resolved(&path), path])
                .filter(|path| !path.iter().any(|part| part == ".."))
                .collect::<Vec<_>>()
        });
        move |selector| match selector {
            Self::All => true,
            Self::Name(pattern) => {
                names().filter_map(Path::file_name).any(|name| pattern.matches(&name.to_string_lossy()))
            }
            Self::Path(patterns) => {
                let mut places = paths.iter().flat_map(|path| path.ancestors()).map(Path::to_string_lossy);
                places.any(|place| patterns.iter().any(|pattern| pattern.matches(&place)))
            }
        }
    }
}

/// `path` without symbolic links, as far as it exists. Scratch folders are often reached through one.
fn resolved(path: &Path) -> PathBuf {
    let real = path.ancestors().find_map(|folder| {
        let mut real = folder.canonicalize().ok()?;
        real.extend(path.components().skip(folder.components().count()));
        Some(real)
    });
    real.unwrap_or_else(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(pattern: &str, name: impl AsRef<Path>) -> bool {
        Selector::matcher(name.as_ref())(&Selector::parse(pattern).unwrap())
    }

    #[test]
    fn a_pattern_without_a_slash_is_for_the_last_component() {
        assert!(selects("*.chk", "/a/b.chk") && selects("out[0-9]", "lustre:out3") && selects("Default", "x"));
        assert!(!selects("*.chk", "/a.chk/log") && !selects("out?", "/a/timeout3") && !selects("*.chk", "a.CHK"));
    }

    #[test]
    fn a_pattern_with_a_slash_covers_what_lies_below() {
        for pattern in ["/no/such", "/no//such/", "/no/*", "/no/*.h5", "such/", "such/run?/*.h5", "/no/**/a.h5"] {
            assert!(
                selects(pattern, "/no/such/run1/a.h5") && selects(pattern, "ufs:/no/such/./run1/a.h5"),
                "{pattern}"
            );
            assert!(!selects(pattern, "/not/nonesuch/run1/a.h5"), "{pattern}");
        }
        assert!(selects("$CARGO_MANIFEST_DIR/src", "src/new") && !selects("${CARGO_MANIFEST_DIR}/src", "src/../new"));
        assert!(selects("$CARGO_MANIFEST_DIR/", "ufs:new") && !selects("$CARGO_MANIFEST_DIR/", "ufs:/elsewhere/new"));
    }

    #[test]
    fn symbolic_links_hide_nothing() {
        let root = tempfile::tempdir().unwrap();
        let (real, link) = (root.path().join("real[1]"), root.path().join("link"));
        std::fs::create_dir(&real).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        assert!(selects(&format!("{}/new/*.h5", link.display()), real.join("new/a.h5")));
        assert!(selects(&format!("{}/real*/*.h5", root.path().display()), link.join("a.h5")));
        assert!(!selects(&format!("{}/*.h5", link.display()), root.path().join("a.h5")));
    }

    #[test]
    fn an_unset_variable_is_an_error_unless_it_has_a_default() {
        assert_eq!(expand_variables("$ADIO_NO_SUCH/x"), Err("$ADIO_NO_SUCH is not set".into()));
        assert_eq!(expand_variables("${ADIO_NO_SUCH:-/tmp}/$CARGO_PKG_NAME"), Ok("/tmp/adio-core".into()));
    }
}
