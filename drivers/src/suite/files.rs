//! Checks on a file as a whole, and on errors.

use adio_core::ErrorKind;
use adio_core::driver::Create;

use super::Verdict;
use super::fixture::{Fixture, expect, expect_error, expect_read, if_supported, pattern};

pub(super) fn creation_follows_its_mode(fixture: &Fixture) -> Verdict {
    expect_error("opening a missing file", fixture.open(Create::Never), ErrorKind::NoSuchFile)?;
    let file = fixture.open(Create::IfMissing)?;
    file.expect_content(&[])?;
    let facts = file.facts();
    expect(!facts.driver.is_empty(), "the facts name no driver")?;
    expect(facts.stripes.is_none_or(|stripes| stripes.size > 0 && stripes.count > 0), "the stripes are empty")?;
    file.write_at(0, b"kept")?;
    file.close()?;
    expect_error("creating an existing file exclusively", fixture.open(Create::Exclusive), ErrorKind::FileExists)?;
    fixture.open(Create::IfMissing)?.expect_content(b"kept")
}

pub(super) fn data_outlives_the_handle(fixture: &Fixture) -> Verdict {
    let (file, data) = (fixture.open_for(false, true, Create::Exclusive)?, pattern(1, 100_001));
    file.write_at(0, &data)?;
    fixture.expect_stored(file, &data)
}

pub(super) fn a_deleted_file_is_gone(fixture: &Fixture) -> Verdict {
    fixture.create(b"old")?.close()?;
    if_supported(fixture.delete(), "the driver cannot delete, so the checks' files stay")?;
    expect_error("opening a deleted file", fixture.open(Create::Never), ErrorKind::NoSuchFile)?;
    expect_error("deleting a missing file", fixture.delete(), ErrorKind::NoSuchFile)?;
    fixture.open(Create::Exclusive)?.expect_content(&[])
}

pub(super) fn resizing_cuts_and_extends_with_zeros(fixture: &Fixture) -> Verdict {
    let mut model = pattern(2, 2_500_000);
    let file = fixture.create(&model)?;
    for size in [1_100_001, 3_000_000, 4097, 0, 70_000] {
        if_supported(file.resize(size as u64), "the driver cannot resize")?;
        model.resize(size, 0);
        file.expect_content(&model)?;
    }
    fixture.expect_stored(file, &model)
}

pub(super) fn allocating_never_shrinks(fixture: &Fixture) -> Verdict {
    let mut model = pattern(3, 5000);
    let file = fixture.create(&model)?;
    for size in [0, 100, 200_000, 6000] {
        if_supported(file.allocate(size as u64), "the driver cannot allocate")?;
        model.resize(size.max(model.len()), 0);
        file.expect_content(&model)?;
    }
    Ok(())
}

/// The one failure that can be had on any store, by any user.
pub(super) fn a_refused_write_is_reported(fixture: &Fixture) -> Verdict {
    fixture.create(b"kept")?.close()?;
    let reader = fixture.open_for(true, false, Create::Never)?;
    let outcome = reader.write_at(0, b"lost").and_then(|()| reader.sync()).and(reader.close());
    expect(outcome.is_err(), "write, sync and close all succeeded on a file that was opened for reading")?;
    fixture.expect_stored(reader, b"kept")
}

pub(super) fn a_write_out_of_reach_is_reported(fixture: &Fixture) -> Verdict {
    let (file, offset) = (fixture.create(&[])?, i64::MAX as u64 - 2);
    match file.write_at(offset, b"beyond").and_then(|()| file.sync()).and(file.close()) {
        Ok(()) => expect_read(&*fixture.open(Create::Never)?, offset, 6, b"beyond")
            .or_else(|_| expect(false, format_args!("a write at byte {offset} succeeded, but cannot be read back"))),
        Err(_) => Ok(()),
    }
}
