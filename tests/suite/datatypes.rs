//! The predefined datatypes, through files.

use adio_tests::{Job, Program};

#[test]
fn every_named_type_has_the_standards_bytes() {
    Job::new(1).run(Program::c("datatypes/predefined.c").build(), &[]).success();
}
