//! One bounded set of descriptors for the files that can be opened again at any time.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::limits;

/// Oldest first.
static POOL: Mutex<VecDeque<Arc<File>>> = Mutex::new(VecDeque::new());

/// A file that stays open until others need its place.
#[derive(Default)]
pub struct PooledFile(Mutex<Weak<File>>);

impl PooledFile {
    pub fn get_or_open(&self, open: impl Fn() -> io::Result<File>) -> io::Result<Arc<File>> {
        let mut known = self.0.lock();
        if let Some(file) = known.upgrade() {
            return Ok(file);
        }
        let file = loop {
            match open() {
                Err(cause) if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) && close_oldest() => {}
                opened => break Arc::new(opened?),
            }
        };
        *known = Arc::downgrade(&file);
        let is_full = {
            let mut pool = POOL.lock();
            pool.push_back(file.clone());
            pool.len() > limits::pooled_descriptors()
        };
        if is_full {
            close_oldest();
        }
        Ok(file)
    }
}

fn close_oldest() -> bool {
    // Closing a deleted file takes time, so it happens outside the lock.
    let oldest = POOL.lock().pop_front();
    oldest.is_some()
}

impl Drop for PooledFile {
    fn drop(&mut self) {
        if let Some(own) = self.0.get_mut().upgrade() {
            POOL.lock().retain(|file| !Arc::ptr_eq(file, &own));
        }
    }
}
