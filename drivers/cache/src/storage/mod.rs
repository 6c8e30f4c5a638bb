//! The folders and files that caches take on the node's storage.

pub mod folder;
pub mod limits;
pub mod local_file;
pub mod logs;
pub mod mapped_record;
pub mod pool;
pub mod watch;
