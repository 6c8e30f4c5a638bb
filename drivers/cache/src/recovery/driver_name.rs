//! The name under which a recovery opens the global file.

use std::env;
use std::path::PathBuf;

use crate::journal::format::{Header, PluginOpen};
use crate::keyed;

/// A name that holds until it is dropped.
pub struct DriverName {
    pub name: PathBuf,
    /// The working folder to go back to.
    left: Option<PathBuf>,
}

impl DriverName {
    /// A plugin gets the name that the program gave, unless the file has moved since. Where that name needs a working
    /// folder which this process has not and may not enter, the folder goes in front.
    pub fn of(header: &Header, may_change_folder: bool) -> Self {
        let still_holds = |PluginOpen { name, folder, .. }: &&PluginOpen| {
            keyed::number_in(&header.path).is_some()
                || folder.join(name).canonicalize().is_ok_and(|it| it == header.path)
        };
        let Some(PluginOpen { name, folder, .. }) = header.plugin.as_ref().filter(still_holds) else {
            return Self { name: header.path.clone(), left: None };
        };
        let here = env::current_dir().ok();
        if folder.as_os_str().is_empty() || here.as_ref() == Some(folder) {
            Self { name: name.clone(), left: None }
        } else if may_change_folder && env::set_current_dir(folder).is_ok() {
            Self { name: name.clone(), left: here }
        } else {
            Self { name: folder.join(name), left: None }
        }
    }
}

impl Drop for DriverName {
    fn drop(&mut self) {
        // A folder that has gone meanwhile leaves nothing for a relative name to find.
        let _ = self.left.as_ref().map(env::set_current_dir);
    }
}
