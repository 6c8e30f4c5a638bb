//! `adio run`, with a shell as the program. The library is an empty file, which the loader passes over.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

fn adio_run(folder: &TempDir, arguments: &[&str]) -> Command {
    fs::write(folder.path().join("lib.so"), "").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_adio"));
    command.current_dir(folder).args(["run", "--library", "lib.so"]).args(arguments);
    command
}

#[test]
fn it_becomes_the_program() {
    let folder = TempDir::new().unwrap();
    let script = "echo $$ \"$@\"; exit 42";
    let mut command = adio_run(&folder, &["sh", "-c", script, "sh", "--cache", "--help"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let expected = format!("{} --cache --help\n", child.id());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stdout), (Some(42), expected.into_bytes()));
    // Rust programs ignore this signal, which the program must not inherit.
    assert_eq!(adio_run(&folder, &["sh", "-c", "kill -PIPE $$"]).output().unwrap().status.signal(), Some(13));
}

#[test]
fn options_add_to_the_environment() {
    let folder = TempDir::new().unwrap();
    let options = ["--cache", "--hint", "cb_nodes=2", "--hints-file", "lib.so", "--trace", "t", "--stats", "env"];
    let options = [&["--progress-thread"], &options[..]].concat();
    let output = adio_run(&folder, &options).env("LD_PRELOAD", "libm.so.6").env("ADIO_HINTS", "site").output().unwrap();
    let environment = String::from_utf8_lossy(&output.stdout).replace(folder.path().to_str().unwrap(), "HERE");
    let lists = ["LD_PRELOAD=libm.so.6:HERE/lib.so", "ADIO_HINTS=site:HERE/lib.so"];
    let values = ["ADIO_HINT_ADIO_CACHE=enable", "ADIO_HINT_CB_NODES=2", "ADIO_STATS=1", "ADIO_TRACE=HERE/t"];
    for expected in lists.into_iter().chain(values).chain(["ADIO_PROGRESS_THREAD=1"]) {
        assert!(environment.lines().any(|line| line == expected), "{expected} is missing");
    }
}

#[test]
fn mistakes_stop_the_run() {
    let folder = TempDir::new().unwrap();
    for (arguments, status, words) in [
        (&["--hint", "cb_node=2", "true"][..], 2, "did you mean cb_nodes?"),
        (&["--hint", "cb_nodes", "true"], 2, "expected KEY=VALUE"),
        (&["--hints-file", "gone", "true"], 2, "No such file"),
        (&["lib.so"], 127, "did you mean ./lib.so?"),
        (&["./lib.so"], 126, "Permission denied"),
    ] {
        let output = adio_run(&folder, arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && stderr.contains(words), "{arguments:?}: {stderr}");
    }
}
