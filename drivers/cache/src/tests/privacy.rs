//! The cache's folder in a place that others can write to, and a folder that is of no use.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[track_caller]
fn assert_writes_through(rig: &Rig) {
    let ranks = rig.with(&[ON_CLOSE]).try_open("file", 2).unwrap();
    ranks[1].write_at(0, b"through").unwrap();
    assert_eq!(rig.stored("file"), b"through");
    close(&ranks).unwrap();
}

#[test]
fn caches_are_private_apart_and_gone_after_close() {
    let rig = Rig::new(&[]);
    let files = [rig.open("file"), rig.open("other")];
    files.iter().for_each(|file| file.write_at(0, b"data").unwrap());
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o7777;
    let caches = rig.caches().list().unwrap();
    assert_eq!((caches.len(), mode(&rig.private())), (2, 0o700));
    for Entry { folder, .. } in caches {
        assert_eq!([mode(&folder), mode(&folder.join("journal")), mode(&folder.join("data.0"))], [0o700, 0o600, 0o600]);
    }
    close(&files).unwrap();
    rig.assert_tidy();
}

#[test]
fn a_link_in_the_folders_place_is_not_followed() {
    let rig = Rig::new(&[]);
    fs::create_dir(rig.path("elsewhere")).unwrap();
    fs::set_permissions(rig.path("elsewhere"), PermissionsExt::from_mode(0o700)).unwrap();
    symlink(rig.path("elsewhere"), rig.private()).unwrap();
    assert_writes_through(&rig);
    assert!(Recovery::new(&rig.root(), &[], DRIVERS).is_err_and(|error| error.cause().contains("is a link")));
}

#[test]
fn a_folder_that_others_can_enter_is_not_used() {
    let rig = Rig::new(&[]);
    fs::create_dir(rig.private()).unwrap();
    fs::set_permissions(rig.private(), PermissionsExt::from_mode(0o777)).unwrap();
    assert_writes_through(&rig);
}

#[test]
fn another_users_folder_is_not_used() {
    let rig = Rig::new(&[]);
    // Root can give a folder away, and to anybody else the root folder is another's.
    let foreign = if std::os::unix::fs::chown(rig.root(), Some(65533), None).is_ok() { rig.root() } else { "/".into() };
    let refusal = folder::check_private(&fs::File::open(foreign).unwrap(), "it").unwrap_err();
    assert_eq!(refusal.to_string(), "it belongs to another user");
}

#[test]
fn a_folder_that_is_unnamed_or_cannot_be_made_means_writing_through() {
    let rig = Rig::new(&[]);
    assert_writes_through(&rig.with(&[("adio_cache_path", "$ADIO_TEST_UNSET/cache")]));
    let rig = Rig::new(&[]);
    fs::remove_dir(rig.root()).and_then(|()| symlink("nowhere", rig.root())).unwrap();
    assert_writes_through(&rig);
    assert!(!rig.root().exists());
}

#[test]
fn a_cache_too_small_to_be_of_use_means_writing_through() {
    let mut rig = Rig::new(&[]);
    rig.hints.adio_cache_size = Some(adio_core::hints::Size(3));
    assert!(rig.open("file").cache().is_none());
    rig.assert_tidy();
}
