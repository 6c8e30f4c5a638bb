//! This process's open files. Being listed also keeps a file, and so its requests' buffers, alive until its close.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::File;

type Inode = Option<(u64, u64)>;

/// By inode, and then by address.
static OPEN_FILES: Mutex<BTreeMap<(Inode, usize), Arc<File>>> = Mutex::new(BTreeMap::new());

fn key(file: &File) -> (Inode, usize) {
    (file.facts.inode, std::ptr::from_ref(file).addr())
}

pub(super) fn add(file: &Arc<File>) {
    OPEN_FILES.lock().insert(key(file), file.clone());
}

pub(super) fn remove(file: &File) -> Option<Arc<File>> {
    OPEN_FILES.lock().remove(&key(file))
}

pub(super) fn remove_all() -> Vec<Arc<File>> {
    std::mem::take(&mut *OPEN_FILES.lock()).into_values().collect()
}

/// The opens of the file with that `inode`.
pub(super) fn opens_of(inode: Inode) -> Vec<Arc<File>> {
    let files = OPEN_FILES.lock();
    let opens = files.range((inode, 0)..=(inode, usize::MAX)).take_while(|_| inode.is_some());
    opens.map(|(_, file)| file.clone()).collect()
}

/// The other opens of the same file.
pub(super) fn other_opens(file: &File) -> Vec<Arc<File>> {
    let mut opens = opens_of(file.facts.inode);
    opens.retain(|other| !std::ptr::eq(&**other, file));
    opens
}
