//! Ends the job, and sees to it that the user learns why.

use std::ffi::c_int;
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use adio_core::log;
use adio_engine::ffi;

use crate::host;

/// How long the launcher gets to read the message.
const PATIENCE: Duration = Duration::from_secs(2);

/// Reports the error `code` of `call`, and aborts every rank.
pub fn abort(call: &str, code: c_int) -> ! {
    if !host::has_world() {
        log::print(format_args!("fatal error of class {code} in {call}"));
        std::process::exit(1);
    }
    log::print(format_args!("fatal error in {call}: {}", ffi::error_text(code).replace('\n', " ")));
    // On an abort, MPICH's launcher drops the output that it has not read yet.
    let start = Instant::now();
    while stderr_holds_unread_bytes() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: MPI is running. An error code is no exit status: its low byte may be zero.
    unsafe { ffi::PMPI_Abort(ffi::COMM_WORLD, 1) };
    std::process::exit(1)
}

fn stderr_holds_unread_bytes() -> bool {
    let is_pipe = std::fs::metadata("/proc/self/fd/2").is_ok_and(|stderr| stderr.file_type().is_fifo());
    let mut unread: c_int = 0;
    // SAFETY: FIONREAD stores one `int`.
    is_pipe && unsafe { libc::ioctl(libc::STDERR_FILENO, libc::FIONREAD, &mut unread) } == 0 && unread > 0
}
