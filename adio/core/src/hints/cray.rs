//! Cray's variable of hints: `PATTERN:KEY=VALUE:KEY=VALUE,PATTERN:…`.
//! A value with a colon or comma stands between `#`.

pub(super) const VARIABLE: &str = "MPICH_MPIIO_HINTS";

/// A key and a value, or a word that is no setting.
type Word<'a> = Result<(&'a str, &'a str), &'a str>;

/// Each pattern, with its words.
pub(super) fn parse(text: &str) -> impl Iterator<Item = (&str, Vec<Word<'_>>)> {
    split(text, ',').filter_map(|specification| {
        let mut words = split(specification, ':');
        Some((words.next()?, words.map(setting).collect()))
    })
}

fn setting(word: &str) -> Word<'_> {
    word.split_once('=').map(|(key, value)| (key, value.trim().trim_matches('#'))).ok_or(word)
}

fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let separates = move |letter| {
        is_quoted ^= letter == '#';
        letter == separator && !is_quoted
    };
    text.split(separates).map(str::trim).filter(|word| !word.is_empty())
}
