//! The marks by which a global file says that it lacks data, to any node and any later job.
//!
//! A cache has a mark on its file from before its first pending write returns until it is clean again. The mark bears
//! the cache's token, and the cache is valid for as long as the mark is there: whoever takes the file over removes it.
//! A living holder renews its mark a few times a second, which tells it from a dead one without any clock.

mod attributes;
pub mod holding;
pub mod mark;
pub mod site;
pub mod waiting;
