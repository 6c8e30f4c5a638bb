//! adio's plugin interface. C plugins include `adio_plugin.h`, which is generated from [`abi`]. A Rust
//! [`Driver`] becomes a plugin through [`export!`], in a `cdylib` whose library is
//! named `adio_plugin_NAME`.

pub mod abi;
mod claims;
mod entries;
mod failure;

#[doc(hidden)]
pub use {
    adio_core::driver::Driver,
    entries::{Exported, table_of},
};

/// Defines `adio_plugin_entry` for a driver, which is built on first use. Panics become errors.
///
/// ```
/// use std::{path::Path, sync::Arc};
/// use adio_core::driver::{Driver, Handle, OpenOptions};
/// use adio_core::{Error, ErrorKind, Result, hints::Hints};
///
/// struct Offline;
///
/// impl Driver for Offline {
///     fn open(&self, _: &Path, _: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
///         Err(Error::new(ErrorKind::Io, "the archive is offline"))
///     }
///
///     fn delete(&self, _: &Path, _: &Hints) -> Result<()> {
///         Err(Error::new(ErrorKind::ReadOnly, "the archive keeps everything"))
///     }
/// }
///
/// adio_plugin::export!(Offline);
/// # fn main() { assert_eq!(adio_plugin_entry().version, adio_plugin::abi::ADIO_PLUGIN_VERSION); }
/// ```
#[macro_export]
macro_rules! export {
    ($driver:expr) => {
        /// The one symbol that adio looks for.
        #[unsafe(no_mangle)]
        pub extern "C" fn adio_plugin_entry() -> &'static $crate::abi::Table {
            $crate::table!($driver)
        }
    };
}

/// The table of a driver, without the symbol.
#[doc(hidden)]
#[macro_export]
macro_rules! table {
    ($driver:expr) => {{
        struct ExportedDriver;
        impl $crate::Exported for ExportedDriver {
            fn driver() -> &'static dyn $crate::Driver {
                static DRIVER: ::std::sync::LazyLock<::std::boxed::Box<dyn $crate::Driver>> =
                    ::std::sync::LazyLock::new(|| ::std::boxed::Box::new($driver));
                &**DRIVER
            }
        }
        static TABLE: $crate::abi::Table = $crate::table_of::<ExportedDriver>();
        &TABLE
    }};
}
