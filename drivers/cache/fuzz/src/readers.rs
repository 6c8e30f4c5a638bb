//! Fuzzes the readers of the journal and of the mark.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| adio_cache::fuzzing::read(input));
