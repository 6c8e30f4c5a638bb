//! Layers that make a driver slow or faulty on demand, for tests.
//!
//! ```
//! use std::sync::Arc;
//! use adio_core::driver::{Create, Driver, OpenOptions};
//! use adio_drivers::testing::{Call, Fault, Intercepted};
//!
//! let driver = Intercepted::new(Arc::new(adio_drivers::Stack), Fault::once(Call::Write, 2, libc::ENOSPC));
//! let file = driver.open("/dev/null".as_ref(), &OpenOptions::new(Create::Never, &Default::default()))?;
//! assert_eq!([0, 1, 2].map(|offset| file.write_at(offset, b"x").is_ok()), [true, false, true]);
//! # Ok::<(), adio_core::Error>(())
//! ```

mod fault;
mod gate;
mod intercept;

pub use fault::Fault;
pub use gate::Gate;
pub use intercept::{Call, Intercepted, Interceptor};
