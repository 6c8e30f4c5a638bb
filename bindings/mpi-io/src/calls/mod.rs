//! The exported functions. The MPI standard documents them, and says what their callers vouch for.

mod completion;
#[cfg(openmpi)]
mod error_string;
mod fortran;
mod handlers;
mod manipulation;
mod renaming;
mod representation;
mod startup;
mod transfer;
mod view;

use adio_core::Result;

/// Makes a collective call in spite of an argument that this rank has refused, so that no other rank is left waiting.
///
/// `call` then gets `None`, and passes the engine something that it refuses on every rank. This rank reports its own
/// reason.
fn taking_part<A, T>(argument: Result<A>, call: impl FnOnce(Option<&A>) -> Result<T>) -> Result<(A, T)> {
    let outcome = call(argument.as_ref().ok());
    Ok((argument?, outcome?))
}
