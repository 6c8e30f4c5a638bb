//! How records get to the global file, and who carries them.

pub mod batch;
pub mod copier;
pub mod flusher;
mod freeing;
pub mod monitor;
pub mod pending;
pub mod ripening;
mod spiller;
pub mod watched;
