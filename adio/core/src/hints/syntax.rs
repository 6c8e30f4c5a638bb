//! The text of a hints file, as editors save it and people type it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::show_size;

/// Far more than any hints file needs: what is larger is some other file.
const MAX_BYTES: u64 = 1 << 20;
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// A line that is neither blank nor a comment.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line<'a> {
    /// `[pattern]`
    Section(Result<&'a str, String>),
    /// `key value`
    Setting(Result<(&'a str, &'a str), String>),
}

/// The text of the file at `path`.
pub(super) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(|e| e.to_string())?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is larger than {}", show_size(MAX_BYTES)));
    }
    Some(decode(&bytes))
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| "it is not text in UTF-8, or in UTF-16 with a byte order mark".into())
}

fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Joining files leaves byte order marks in the middle; pasting leaves zero-width spaces; DOS leaves Ctrl-Z.
    text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
}

/// The lines that say something, each with its number.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, Line<'_>)> {
    let numbered = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !is_blank(line));
    numbered.map(|(number, line)| match line.strip_prefix('[') {
        Some(rest) => (number, Line::Section(section(rest))),
        None => (number, Line::Setting(setting(line))),
    })
}

fn is_blank(text: &str) -> bool {
    let text = text.trim_start();
    text.is_empty() || text.starts_with(['#', ';']) || text.starts_with("// ") || text == "//"
}

fn section(rest: &str) -> Result<&str, String> {
    // A pattern may hold brackets of its own.
    let end = rest.match_indices(']').map(|(at, _)| at).find(|&at| is_blank(&rest[at + 1..]));
    let pattern = rest[..end.ok_or("expected a line of the form [pattern]")?].trim();
    legible(quoted(pattern)?.filter(|(_, rest)| rest.is_empty()).map_or(pattern, |(inside, _)| inside))
}

fn setting(line: &str) -> Result<(&str, &str), String> {
    let ends_key = |c: char| c.is_whitespace() || c == '=' || c == ':';
    let (key, rest) = quoted(line)?.unwrap_or_else(|| line.split_at(line.find(ends_key).unwrap_or(line.len())));
    let rest = rest.trim_start();
    let rest = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    let value = match quoted(rest)? {
        Some((inside, after)) if is_blank(after.trim_start_matches(',')) => inside,
        Some((_, after)) => return Err(format!("{} follows the closing quote", after.trim())),
        None if is_blank(rest) => "",
        None => {
            let comment = rest.match_indices(char::is_whitespace).find(|&(at, _)| is_blank(&rest[at..]));
            rest[..comment.map_or(rest.len(), |(at, _)| at)].trim_end_matches([';', ','])
        }
    };
    Ok((key, legible(value)?))
}

/// If `text` starts with a quote: what is inside, and what follows.
fn quoted(text: &str) -> Result<Option<(&str, &str)>, String> {
    let opened = QUOTES.iter().find_map(|&(open, close)| Some((text.strip_prefix(open)?, close)));
    opened
        .map(|(rest, close)| rest.split_once(close).ok_or_else(|| format!("the closing {close} is missing")))
        .transpose()
}

/// A path in an unknown encoding would silently name another folder.
fn legible(text: &str) -> Result<&str, String> {
    if text.contains(char::REPLACEMENT_CHARACTER) { Err("it is not UTF-8".into()) } else { Ok(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_lines() {
        let text = "# é\r\n[*.é]\r\n\r\ncb_nodes 4";
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<_>>()
        };
        for text in [text.into(), format!("\u{feff}{text}"), text.replace('\n', ""), text.replace('\r', "")] {
            for bytes in [utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes), text.clone().into_bytes()] {
                let expected = [(2, Line::Section(Ok("*.é"))), (4, Line::Setting(Ok(("cb_nodes", "4"))))];
                assert_eq!(lines(&decode(&bytes)).collect::<Vec<_>>(), expected, "{bytes:?}");
            }
        }
    }

    #[test]
    fn settings_are_written_in_many_ways() {
        let ways = ["k 16 M", "k\t16 M", "k=16 M", "k = 16 M;", "k: 16 M", "k\u{a0}16 M", "\"k\": '16 M',", "k “16 M”"];
        for line in ways.iter().flat_map(|way| ["", " # it's so", "\t; x", " // x"].map(|end| format!("{way}{end}"))) {
            assert_eq!(setting(&line), Ok(("k", "16 M")), "{line}");
        }
    }

    #[test]
    fn values_keep_their_punctuation() {
        for value in ["*:2", "a:1, b:2", "/tmp/run#3", "//tmp/a=b", "${TMPDIR:-/tmp}/it's"] {
            assert_eq!(setting(&format!("k {value}")), Ok(("k", value)));
        }
        assert_eq!(setting("k '/tmp/a #3' # c"), Ok(("k", "/tmp/a #3")));
        assert_eq!(section(" 'out[0-9] x' ] # see [1]"), Ok("out[0-9] x"));
    }

    #[test]
    fn broken_lines_are_not_guessed_at() {
        assert!(setting("k \"4").is_err() && setting("k '4' 5").is_err() && section("*.h5").is_err());
        assert!(section("*.h5] k 4").is_err() && setting(&decode(b"k /caf\xe9")).is_err());
        assert_eq!(setting(&decode(b"k 4 # caf\xe9")), Ok(("k", "4")));
    }

    #[test]
    fn a_huge_or_binary_file_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let outcome = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| read(file.path())).unwrap();
        assert!(outcome(&vec![b'#'; 1 << 20]).is_ok());
        assert_eq!(outcome(&vec![b'#'; (1 << 20) + 1]), Err("it is larger than 1 MiB".into()));
        assert!(outcome(b"k\0 \0v\0").is_err_and(|cause| cause.contains("byte order mark")));
        assert!(outcome(b"\x89HDF\r\n\x1a\n\0\0\0").is_err());
    }
}
