//! A plugin as a [`Driver`].

use std::error::Error as _;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use adio_cache::keyed;
use adio_core::driver::{Capabilities, Create, Driver, Facts, Handle, LockScope, OpenOptions, Stripes};
use adio_core::hints::Hints;
use adio_core::{Error, ErrorKind, Result};
use adio_plugin::abi;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::entries::Entries;
use super::file::PluginFile;
use super::handle::PluginHandle;
use super::own_cache::WriteBack;

/// A driver behind a C table.
pub struct Plugin(Arc<Entries>);

impl Plugin {
    /// Loads `library`, whose path has a folder in it, so that the system's search plays no part.
    pub(super) fn load(name: &str, library: &Path) -> Result<Self> {
        // SAFETY: whoever put a library in a plugin folder vouches for its code, and for its table.
        let entries = unsafe { table_in(library).and_then(|table| Entries::vet(name, table)) };
        entries.map(|entries| Self(entries.into())).map_err(|why| unfit(library.display(), &why))
    }

    /// The driver behind a table that is in this process already.
    ///
    /// # Safety
    /// The table has the size that it states, and its entries keep the rules of [`abi::Table`] on memory.
    pub unsafe fn from_table(name: &str, table: *const abi::Table) -> Result<Self> {
        // SAFETY: by the caller's word.
        unsafe { Entries::vet(name, table) }.map(|entries| Self(entries.into())).map_err(|why| unfit(name, &why))
    }

    /// The name that chooses it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    fn facts(&self, claims: &abi::Facts) -> Result<Facts> {
        let table = &self.0.table;
        let can_lock = table.set_lock.is_some() || table.with_lock.is_some();
        let locks = match claims.locks {
            abi::ADIO_LOCKS_NONE => LockScope::None,
            abi::ADIO_LOCKS_NODE if can_lock => LockScope::Node,
            abi::ADIO_LOCKS_GLOBAL if can_lock => LockScope::Global,
            code => return Err(self.0.nonsense(format_args!("claims locks of kind {code}, which it cannot have"))),
        };
        let stripes = match (claims.stripe_size, claims.stripe_count) {
            (0, 0) => None,
            (size @ 1..=MAX_STRIPE, count @ 1..) => Some(Stripes { size, count }),
            (size, count) => return Err(self.0.nonsense(format_args!("claims {count} stripes of {size} bytes"))),
        };
        if claims.queue_depth != 0 && table.submit.is_none() {
            return Err(self.0.nonsense("claims a queue, but has no `submit`"));
        }
        if claims.capabilities & abi::ADIO_OWN_CACHE != 0 && table.flush.is_none() {
            return Err(self.0.nonsense("claims a cache, but has no `flush`"));
        }
        if claims.block_size > MAX_STRIPE {
            return Err(self.0.nonsense(format_args!("claims blocks of {} bytes", claims.block_size)));
        }
        Ok(Facts { driver: self.name().to_owned(), stripes, locks, ..Facts::default() })
    }

    fn inode(&self, path: &Path, hints: &Hints) -> Option<(u64, u64)> {
        let of_key = keyed::number(self.name(), self, path, hints).map(|number| (number, number));
        of_key.or_else(|| path.metadata().ok().map(|file| (file.dev(), file.ino())))
    }
}

/// A bit that this adio does not know promises something that it can do without.
fn capabilities(facts: &Facts, claims: &abi::Facts) -> Capabilities {
    let (mut store, has) = (Capabilities::implied_by(facts), |bit| claims.capabilities & bit != 0);
    // Only a refresh drops what such a cache still has of other nodes' bytes.
    store.coherent = has(abi::ADIO_COHERENT) && !has(abi::ADIO_OWN_CACHE);
    store.cheap_calls = has(abi::ADIO_CHEAP_CALLS);
    store.late_errors = !has(abi::ADIO_NO_LATE_ERRORS);
    store.parallel_calls = !has(abi::ADIO_SERIAL_CALLS);
    store.sync_covers_node = has(abi::ADIO_SYNC_COVERS_NODE);
    store.node_local = has(abi::ADIO_NODE_LOCAL);
    store.block_size = claims.block_size.max(1);
    store
}

/// Keeps the product of a stripe's size and any count within 64 bits.
const MAX_STRIPE: u64 = u32::MAX as u64;

fn unfit(plugin: impl std::fmt::Display, why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("cannot use the plugin {plugin}: {why}"))
}

/// # Safety
/// This runs the library's code.
unsafe fn table_in(library: &Path) -> Result<*const abi::Table, String> {
    // SAFETY: by the caller's word. Binding now turns a missing function into an error here, not a crash later.
    let loaded = unsafe { Library::open(Some(library), RTLD_NOW | RTLD_LOCAL) };
    let loaded = loaded.map_err(|error| {
        let why = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        why.trim_start_matches(&format!("{}: ", library.display())).to_owned()
    })?;
    // Its constructors have run, so it stays even if it proves unfit.
    let loaded = std::mem::ManuallyDrop::new(loaded);
    // SAFETY: the header gives the symbol this type.
    let entry = unsafe { loaded.get::<extern "C" fn() -> *const abi::Table>(b"adio_plugin_entry\0") };
    entry.map(|entry| entry()).map_err(|_| "it does not export adio_plugin_entry".into())
}

/// Lends `path` and `hints` in their C forms.
fn with_c_forms<T>(path: &Path, hints: &Hints, call: impl FnOnce(&CString, abi::Hints) -> Result<T>) -> Result<T> {
    let path = CString::new(path.as_os_str().as_bytes());
    let path = path.map_err(|_| Error::new(ErrorKind::BadFile, "the name has a NUL byte in it"))?;
    let to_c = |(key, value)| CString::new(key).ok().zip(CString::new(value).ok());
    let texts: Vec<_> = hints.settings().into_iter().chain(hints.others.clone()).filter_map(to_c).collect();
    let items: Vec<_> =
        texts.iter().map(|(key, value)| abi::Hint { key: key.as_ptr(), value: value.as_ptr() }).collect();
    call(&path, abi::Hints { items: items.as_ptr(), count: items.len() })
}

impl Driver for Plugin {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        const ACTION: &str = "open the file";
        let open = self.0.need(self.0.table.open, ACTION)?;
        let mut claims = abi::Facts { size: size_of::<abi::Facts>() as u32, ..abi::Facts::default() };
        let mut pointer = std::ptr::null_mut();
        with_c_forms(path, options.hints, |path, hints| {
            let options = abi::Options {
                size: size_of::<abi::Options>() as u32,
                create: match options.create {
                    Create::Never => abi::ADIO_CREATE_NEVER,
                    Create::IfMissing => abi::ADIO_CREATE_IF_MISSING,
                    Create::Exclusive => abi::ADIO_CREATE_EXCLUSIVE,
                },
                permissions: options.hints.file_perm.0,
                read: options.read,
                write: options.write,
                nodes: options.place.nodes as u32,
                node: options.place.node as u32,
                node_ranks: options.place.node_ranks as u32,
                node_rank: options.place.node_rank as u32,
                hints,
            };
            // SAFETY: all four outlive the call.
            self.0.status(unsafe { open(path.as_ptr(), &options, &mut claims, &mut pointer) }, ACTION)
        })?;
        // SAFETY: the plugin has just opened it. From here on, a failure closes it.
        let file = unsafe { PluginFile::new(self.0.clone(), pointer) };
        let facts = Facts { inode: self.inode(path, options.hints), ..self.facts(&claims)? };
        let capabilities = capabilities(&facts, &claims);
        let file = PluginHandle::new(file, facts, capabilities, claims.queue_depth as usize);
        let has_cache = claims.capabilities & abi::ADIO_OWN_CACHE != 0;
        Ok(if has_cache { Arc::new(WriteBack::new(file, options.write)) } else { Arc::new(file) })
    }

    fn is_key(&self, name: &Path, hints: &Hints) -> bool {
        let Some(is_key) = self.0.table.is_key else { return false };
        // SAFETY: both outlive the call.
        with_c_forms(name, hints, |name, hints| Ok(unsafe { is_key(name.as_ptr(), &hints) })).unwrap_or(false)
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        const ACTION: &str = "delete the file";
        let remove = self.0.need(self.0.table.remove, ACTION)?;
        // SAFETY: both outlive the call.
        with_c_forms(path, hints, |path, hints| self.0.status(unsafe { remove(path.as_ptr(), &hints) }, ACTION))
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: it takes nothing.
        self.0.table.finish.map_or(Ok(()), |finish| self.0.status(unsafe { finish() }, "finish"))
    }
}
