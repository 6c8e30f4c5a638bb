//! What a journal says: its format, which record holds a byte, and whether the global file is still the same.

mod block;
pub mod extent;
pub mod format;
pub mod index;
pub mod lease;
pub mod pattern;
pub mod record;
pub mod stamp;
