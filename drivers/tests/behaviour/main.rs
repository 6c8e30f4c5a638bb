//! The behaviour suite on every driver and layer, on drivers that are broken on purpose, and across the C table.

mod broken;
#[path = "../../../tests/released/mirror.rs"]
mod released_mirror;
mod sound;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::Driver;
use adio_core::hints::{Hints, Scope};
use adio_drivers::suite::{CHECKS, Objection};

const TIME_LIMIT: Duration = Duration::from_secs(120);

fn hints(settings: &[(&str, &str)]) -> Hints {
    let mut hints = Hints::default();
    settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
    hints
}

/// Asserts that no check fails, that none whose name has a word of `claims` is skipped, and that no file is left.
#[track_caller]
fn assert_passes(driver: Arc<dyn Driver>, settings: &[(&str, &str)], claims: &[&str]) {
    let (folder, hints) = (tempfile::tempdir().unwrap(), hints(settings));
    for check in CHECKS {
        match check.run(driver.clone(), folder.path(), &hints, TIME_LIMIT) {
            Err(Objection::Skipped(_)) if !claims.iter().any(|word| check.name.contains(word)) => {}
            verdict => assert_eq!(verdict, Ok(()), "{}", check.name),
        }
    }
    assert!(claims.iter().all(|word| CHECKS.iter().any(|check| check.name.contains(word))));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
