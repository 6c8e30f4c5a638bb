//! `adio hints`, and the manual's table.

use std::fs;
use std::process::{Command, Output};

fn adio_hints(arguments: &[&str], environment: &[(&str, &str)], files: &[(&str, &str)]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_adio"));
    command.current_dir(&folder).env_clear().env("ROMIO_HINTS", "/dev/null").envs(environment.iter().copied());
    command.arg("hints").args(arguments).output().unwrap()
}

#[test]
fn the_manual_holds_the_table() {
    let table = String::from_utf8(adio_hints(&["--markdown"], &[], &[]).stdout).unwrap();
    let manual = include_str!("../../../docs/hints.md");
    assert!(table.contains("`cb_nodes`") && manual.contains(&format!("\n{table}\n")), "docs/hints.md needs:\n{table}");
}

#[test]
fn each_source_overrides_the_one_before() {
    let keys = ["start_iodevice", "striping_unit", "striping_factor", "adio_cache_threads", "cb_nodes"];
    let text = |level: usize| keys[level - 1..].iter().map(|key| format!("{key} {level}\n")).collect::<String>();
    let files = [("romio", &*text(1)), ("site", &text(2)), ("user", &text(3)), ("job", &text(4))];
    let environment = [("ROMIO_HINTS", "romio"), ("ADIO_HINTS", "site:user"), ("ADIO_HINT_CB_NODES", "5")];
    let output = adio_hints(&["--hints-file", "job", "out"], &environment, &files);
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success());
    for (level, key) in (1..).zip(keys) {
        assert!(shown.contains(&format!("{key} = {level} ")), "{shown}");
    }
    assert!(shown.contains("from ADIO_HINT_CB_NODES; job:2 asked for 4: ADIO_HINT_CB_NODES overrides that"), "{shown}");
}

#[test]
fn faults_are_named_and_cannot_steer_the_terminal() {
    let output = adio_hints(&["out"], &[("ADIO_HINTS", "gone:site")], &[("site", "\ncb_nodes \x1b[2J")]);
    let expected = "adio: warning: ignoring the hints file gone: No such file or directory (os error 2)\n\
        adio: warning: site:2: ignoring cb_nodes=\\u{1b}[2J: expected a whole number from 1 to 2147483647\n";
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(1), expected));
    assert!(!output.stdout.contains(&0x1b));
}
