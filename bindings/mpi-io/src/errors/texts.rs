//! The texts of errors on Open MPI. There the code of an I/O error is its class, and programs compare the two.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_int};

use parking_lot::Mutex;

static LAST_OF_ANY_THREAD: Mutex<BTreeMap<c_int, CString>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LAST: RefCell<BTreeMap<c_int, CString>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn keep(class: c_int, text: CString) {
    _ = LAST.try_with(|last| last.borrow_mut().insert(class, text.clone()));
    LAST_OF_ANY_THREAD.lock().insert(class, text);
}

/// The text of the last error of this `class` in a file call: this thread's, or else any's.
pub fn last_text_of(class: c_int) -> Option<CString> {
    let own = LAST.try_with(|last| last.borrow().get(&class).cloned()).ok().flatten();
    own.or_else(|| LAST_OF_ANY_THREAD.lock().get(&class).cloned())
}
