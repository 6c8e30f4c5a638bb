//! The plugins that have been loaded.

use std::collections::BTreeMap;

use adio_core::Result;
use adio_core::driver::Driver;
use adio_core::posix::plugins::{is_driver_name, locate};
use parking_lot::Mutex;

use super::Plugin;

/// Plugins are never unloaded: their threads and thread-local destructors may outlive every file.
static LOADED: Mutex<BTreeMap<String, &'static Plugin>> = Mutex::new(BTreeMap::new());

/// The plugin of that name, or `None` if no folder has one. One that is there but unfit is an error.
pub fn find(name: &str) -> Result<Option<&'static Plugin>> {
    if !is_driver_name(name) {
        return Ok(None);
    }
    let mut loaded = LOADED.lock();
    if let Some(plugin) = loaded.get(name) {
        return Ok(Some(plugin));
    }
    let Some(library) = locate(name)? else { return Ok(None) };
    let plugin = Box::leak(Box::new(Plugin::load(name, &library)?));
    loaded.insert(name.to_owned(), plugin);
    Ok(Some(plugin))
}

/// Lets every loaded plugin finish, and returns the first failure.
pub(crate) fn finish_all() -> Result<()> {
    let plugins: Vec<_> = LOADED.lock().values().copied().collect();
    let outcomes: Vec<_> = plugins.into_iter().map(Plugin::finish).collect();
    outcomes.into_iter().collect()
}
