//! The model tests put their own in this file's place.

pub(super) use std::sync::atomic::AtomicPtr;
