//! The names of a file's extended attributes, on a store whose listings may be cut short.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;

/// So many listings in a row must be alike. For all to lack a name, each needs a removal of its own at the same place.
const ALIKE: usize = 5;
const MOST_LISTINGS: usize = 32;

pub type Names = BTreeSet<OsString>;

/// A GlusterFS server lists the names and then reads each. At one that has been removed meanwhile it stops, and answers
/// with those before it, or with `ENODATA`. So this gives the names that any of several calls of `list` has found.
pub fn list_repeatedly(mut list: impl FnMut() -> io::Result<Names>) -> io::Result<Names> {
    let (mut all, mut last, mut alike) = (Names::new(), None, 0);
    for _ in 0..MOST_LISTINGS {
        let names = match list() {
            Err(cause) if cause.raw_os_error() == Some(libc::ENODATA) => continue,
            names => names?,
        };
        alike = if last.as_ref() == Some(&names) { alike + 1 } else { 1 };
        all.extend(last.insert(names).iter().cloned());
        if alike == ALIKE {
            break;
        }
    }
    last.map(|_| all).ok_or_else(|| io::Error::other("the server fails every listing of the attributes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer has a name for each letter, or is `ENODATA` for a `!`. Returns the names, and the count of calls.
    fn listed(answers: &[&str]) -> (Option<String>, usize) {
        let mut calls = 0;
        let names = list_repeatedly(|| {
            calls += 1;
            match answers[(calls - 1) % answers.len()] {
                "!" => Err(io::Error::from_raw_os_error(libc::ENODATA)),
                letters => Ok(letters.chars().map(|letter| letter.to_string().into()).collect()),
            }
        });
        (names.ok().map(|names| names.iter().map(|name| name.to_str().unwrap()).collect()), calls)
    }

    #[test]
    fn short_and_failed_listings_hide_no_name() {
        assert_eq!(listed(&["ab"]), (Some("ab".into()), ALIKE));
        assert_eq!(listed(&["a", "!", "a", "a", "!", "a", "abc"]), (Some("abc".into()), MOST_LISTINGS));
        assert_eq!(listed(&["!"]), (None, MOST_LISTINGS));
    }
}
