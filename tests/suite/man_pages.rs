//! The man pages, as `man` shows them.

use std::fs;
use std::path::Path;
use std::process::Command;

use adio_tests::{Outcome, Program, adio, repository};
use tempfile::TempDir;

fn assert_has_sections(page: &Path, sections: &[&str]) -> String {
    let shown = Outcome::of(Command::new("man").env("MANWIDTH", "200").args(["--warnings", "--local-file"]).arg(page))
        .success();
    assert!(shown.stderr.is_empty(), "{shown}");
    for section in sections {
        assert!(shown.stdout.lines().any(|line| line == *section), "no {section}: {shown}");
    }
    shown.stdout
}

#[test]
fn every_command_has_examples_and_exit_statuses() {
    let share = TempDir::new().unwrap();
    Outcome::of(Command::new(adio()).arg("generate").arg(share.path())).success();
    for page in share.path().join("man/man1").read_dir().unwrap() {
        assert_has_sections(&page.unwrap().path(), &["EXIT STATUS", "EXAMPLES", "SEE ALSO"]);
    }
    for page in ["man/man1/adio.1", "man/man1/adio-run.1", "man/man7/adio-hints.7"] {
        let shown = assert_has_sections(&share.path().join(page), &["ENVIRONMENT", "EXAMPLES"]);
        assert!(shown.contains("ADIO_PROGRESS_THREAD") && shown.contains("mpiexec -n 4 adio run "), "{shown}");
    }
}

#[test]
fn the_examples_in_c_compile() {
    let folder = TempDir::new().unwrap();
    for name in ["MPIX_File_iflush", "MPIX_File_iprefetch"] {
        let page = repository().join(format!("packaging/{name}.3"));
        let shown = assert_has_sections(&page, &["RETURN VALUE", "ENVIRONMENT", "EXAMPLES"]);
        let example = &shown[shown.rfind("#include").unwrap()..shown.find("SEE ALSO").unwrap()];
        assert!(example.contains(&format!("{name}(")), "{example}");
        let source = folder.path().join(format!("{name}.c"));
        fs::write(&source, example).unwrap();
        Program::c(source).flags(["-I".into(), repository().join("bindings/mpi-io/include")]).shared().build();
    }
}
