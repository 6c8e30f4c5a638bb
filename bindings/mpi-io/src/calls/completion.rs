//! Wrappers of the calls that complete requests. They raise the errors of file requests on their files.
//!
//! While the program holds no file request, each is one atomic load and a jump to the next function of its name.
//! While it holds some, a call that names none of them costs one more load for each of its requests.
//! A profiler behind this library gets every call, and comes back by the name with a `P`.

use std::ffi::c_int;
use std::slice;

use adio_core::{catch_panic, log};
use adio_engine::ffi::{self, MPI_Request, MPI_Status};

use crate::SUCCESS;
use crate::boundary::export_as;
use crate::host::{Profiler, next};
use crate::requests::{self, Failure, sleep_until_all, sleep_until_any};

const IN_STATUS: c_int = ffi::MPI_ERR_IN_STATUS as c_int;

/// A row gives a call's parameters, its requests, what to do before the host has them, and how the host reports.
macro_rules! wrappers {
    ($($(#[$condition:meta])* $name:ident $signature:tt $plan:tt)+) => {$(
        $(#[$condition])*
        wrappers!(@one stringify!($name), $name, $signature, $plan);
        $(#[$condition])*
        wrappers!(@one concat!("P", stringify!($name)), $name, $signature, $plan);
    )+};
    (@one $symbol:expr, $name:ident, ($($parameter:ident: $type:ty),+),
     { $handles:expr, $count:expr, $prepare:expr, $report:expr }) => {
        export_as!([$symbol] ($($parameter: $type),+) -> c_int {
            #[inline(never)]
            unsafe extern "C-unwind" fn with_file_requests($($parameter: $type),+) -> c_int {
                static PROFILER: Profiler = Profiler::new(stringify!($name));
                let report = $report;
                // The profiler is to see the time that a wait takes.
                let is_profiled = PROFILER.entry($symbol.starts_with('P'), None).is_some();
                let prepare = if is_profiled && !matches!(report, Report::Nothing) { look } else { $prepare };
                // SAFETY: these are the program's own arguments.
                unsafe {
                    let host_call = || next!($symbol, $($parameter),+);
                    complete(stringify!($name), $handles, $count, prepare, host_call, report)
                }
            }
            // SAFETY: these are the program's own arguments.
            unsafe {
                if requests::are_alive() && requests::may_be_among(as_slice($handles, $count)) {
                    return with_file_requests($($parameter),+);
                }
                next!($symbol, $($parameter),+)
            }
        });
    };
}

type Handles = *mut MPI_Request;
type Statuses = *mut MPI_Status;
type Int = *mut c_int;

wrappers! {
    MPI_Wait(handle: Handles, status: Statuses)
        { handle, 1, sleep_until_all, Report::One }
    MPI_Test(handle: Handles, done: Int, status: Statuses)
        { handle, 1, look, Report::One }
    MPI_Request_get_status(handle: MPI_Request, done: Int, status: Statuses)
        { &handle, 1, look, Report::One }

    MPI_Waitany(count: c_int, handles: Handles, index: Int, status: Statuses)
        { handles, count, sleep_until_any, Report::Any { index } }
    MPI_Testany(count: c_int, handles: Handles, index: Int, done: Int, status: Statuses)
        { handles, count, look, Report::Any { index } }
    #[cfg(host_has = "MPI_Request_get_status_all")]
    MPI_Request_get_status_any(count: c_int, handles: Handles, index: Int, done: Int, status: Statuses)
        { handles, count, look, Report::Any { index } }

    MPI_Waitall(count: c_int, handles: Handles, statuses: Statuses)
        { handles, count, sleep_until_all, Report::All { done: None, handles, statuses } }
    MPI_Testall(count: c_int, handles: Handles, done: Int, statuses: Statuses)
        { handles, count, look, Report::All { done: Some(done), handles, statuses } }
    #[cfg(host_has = "MPI_Request_get_status_all")]
    MPI_Request_get_status_all(count: c_int, handles: Handles, done: Int, statuses: Statuses)
        { handles, count, look, Report::All { done: Some(done), handles, statuses } }

    MPI_Waitsome(count: c_int, handles: Handles, found: Int, indices: Int, statuses: Statuses)
        { handles, count, sleep_until_any, Report::Some { found, indices, statuses } }
    MPI_Testsome(count: c_int, handles: Handles, found: Int, indices: Int, statuses: Statuses)
        { handles, count, look, Report::Some { found, indices, statuses } }
    #[cfg(host_has = "MPI_Request_get_status_all")]
    MPI_Request_get_status_some(count: c_int, handles: Handles, found: Int, indices: Int, statuses: Statuses)
        { handles, count, look, Report::Some { found, indices, statuses } }

    MPI_Request_free(handle: Handles)
        { handle, 1, release, Report::Nothing }
}

/// A test needs nothing but the poll that precedes every call.
fn look(_handles: &[MPI_Request]) {}

fn release(handles: &[MPI_Request]) {
    handles.iter().copied().for_each(requests::release);
}

/// Where the host says which requests a call has completed. It may ask for the status of others too.
enum Report {
    Nothing,
    One,
    Any { index: Int },
    All { done: Option<Int>, handles: Handles, statuses: Statuses },
    Some { found: Int, indices: Int, statuses: Statuses },
}

/// The program's requests, or none if the arguments are senseless, which the host will say.
///
/// # Safety
/// `handles` is null or holds `count` requests, which stay as they are while the slice lives.
#[inline]
unsafe fn as_slice<'a>(handles: *const MPI_Request, count: c_int) -> &'a [MPI_Request] {
    // SAFETY: the caller vouches for the array.
    if handles.is_null() || count <= 0 { &[] } else { unsafe { slice::from_raw_parts(handles, count as usize) } }
}

/// # Safety
/// The pointers are the arguments of `host_call`.
unsafe fn complete(
    call: &'static str,
    handles: *const MPI_Request,
    count: c_int,
    prepare: fn(&[MPI_Request]),
    host_call: impl FnOnce() -> c_int,
    report: Report,
) -> c_int {
    // A copy, since the host clears the handles that it frees.
    // SAFETY: the caller vouches for the array.
    let (one, many) = match unsafe { as_slice(handles, count) } {
        &[one] => ([one], None),
        many => ([ffi::REQUEST_NULL], Some(many.to_vec())),
    };
    let before = many.as_deref().unwrap_or(&one);
    let prepared = catch_panic(|| {
        prepare(before);
        requests::poll();
        Ok(())
    });
    // The host can still complete the requests by itself.
    prepared.unwrap_or_else(log::warn);
    let (code, failures) = requests::observe(before, host_call);
    // SAFETY: the host got as far as asking for a status, so it took the arguments and has filled them.
    if failures.is_empty() { code } else { unsafe { deliver(call, before.len(), report, code, failures) } }
}

/// Raises those `failures` that the call reports as complete, and returns its code in place of the host's `code`.
///
/// # Safety
/// The report's pointers are the arguments of a call for `count` requests, which the host has filled.
#[cold]
unsafe fn deliver(call: &'static str, count: usize, report: Report, code: c_int, failures: Vec<Failure>) -> c_int {
    let mut failures = failures.into_iter();
    let (statuses, count, completed) = match report {
        Report::Nothing => return code,
        Report::One => return failures.next().map_or(code, |failure| failure.raise(call)),
        Report::Any { index } => {
            // SAFETY: the host has filled it.
            let index = unsafe { *index };
            return failures
                .find(|failure| failure.index as c_int == index)
                .map_or(code, |failure| failure.raise(call));
        }
        Report::All { done, handles, statuses } => {
            // SAFETY: the host has filled both.
            let (done, handles) = unsafe { (done.map(|done| *done), slice::from_raw_parts(handles, count)) };
            // After an error in a message, the host may have completed only some.
            let all = code == SUCCESS && done != Some(0);
            let completed = failures.filter(|failure| all || handles[failure.index] == ffi::REQUEST_NULL);
            (statuses, count, completed.map(|failure| (failure.index, failure)).collect())
        }
        Report::Some { found, indices, statuses } => {
            // SAFETY: the host has stored `found` indices.
            let indices = unsafe { slice::from_raw_parts(indices, usize::try_from(*found).unwrap_or(0)) };
            let mut by_index: rustc_hash::FxHashMap<_, _> = failures.map(|failure| (failure.index, failure)).collect();
            let places = indices.iter().enumerate();
            let completed = places.filter_map(|(place, &index)| Some((place, by_index.remove(&(index as usize))?)));
            (statuses, indices.len(), completed.collect())
        }
    };
    // SAFETY: there is a status for each request that the call reports on.
    unsafe { raise_in_statuses(call, code, statuses, count, completed) }
}

/// Raises each failure, and stores its code at its place among the `count` statuses.
///
/// # Safety
/// `statuses` is `MPI_STATUSES_IGNORE` or has room for `count`, and every place is below that.
unsafe fn raise_in_statuses(
    call: &'static str,
    code: c_int,
    statuses: Statuses,
    count: usize,
    failures: Vec<(usize, Failure)>,
) -> c_int {
    if failures.is_empty() {
        return code;
    }
    let set_error = |place: usize, error| {
        if statuses != ffi::STATUSES_IGNORE {
            // SAFETY: the caller vouches for `count` statuses.
            unsafe { (*statuses.add(place)).MPI_ERROR = error };
        }
    };
    // The host sets these fields only when it returns MPI_ERR_IN_STATUS itself.
    if code == SUCCESS {
        (0..count).for_each(|place| set_error(place, SUCCESS));
    }
    failures.into_iter().for_each(|(place, failure)| set_error(place, failure.raise(call)));
    IN_STATUS
}
