//! This process's open files. Being listed also keeps a file, and so its requests' buffers, alive until its close.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::state::File;

/// By address.
static OPEN_FILES: Mutex<BTreeMap<usize, Arc<File>>> = Mutex::new(BTreeMap::new());

pub(super) fn add(file: &Arc<File>) {
    OPEN_FILES.lock().insert(Arc::as_ptr(file).addr(), file.clone());
}

pub(super) fn remove(file: &File) -> Option<Arc<File>> {
    OPEN_FILES.lock().remove(&std::ptr::from_ref(file).addr())
}

pub(super) fn all() -> Vec<Arc<File>> {
    OPEN_FILES.lock().values().cloned().collect()
}

pub(super) fn remove_all() -> Vec<Arc<File>> {
    std::mem::take(&mut *OPEN_FILES.lock()).into_values().collect()
}
