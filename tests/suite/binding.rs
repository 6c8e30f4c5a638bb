//! `libadio_mpi.so` as a library: its symbols, handles, handlers, requests and Fortran, and how it is loaded.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use adio_tests::{Family, Job, Outcome, Program, SlowFs, host, library, repository};

use crate::cases::lazily_cached;

fn program(name: &str) -> PathBuf {
    Program::c(format!("binding/{name}.c")).build()
}

/// The flags that link adio before the MPI library.
fn linking_adio() -> Vec<OsString> {
    let folder = library().parent().unwrap().display();
    let header = repository().join("bindings/mpi-io/include");
    let flags = format!("-I{}\n-L{folder}\n-Wl,-rpath,{folder}\n-Wl,--no-as-needed\n-ladio_mpi", header.display());
    flags.lines().map(OsString::from).collect()
}

fn exports(library: &Path) -> BTreeSet<String> {
    let listing = Outcome::of(Command::new("nm").args(["-D", "--defined-only"]).arg(library)).success().stdout;
    listing.lines().filter_map(|line| Some(line.split_whitespace().nth(2)?.to_owned())).collect()
}

/// What the MPI libraries that `program` loads export.
fn host_exports(program: &Path) -> BTreeSet<String> {
    let listing = Outcome::of(Command::new("ldd").arg(program)).success().stdout;
    let libraries = listing.lines().filter(|line| line.trim_start().starts_with("libmpi"));
    libraries.flat_map(|line| exports(line.split_whitespace().nth(2).unwrap().as_ref())).collect()
}

#[test]
fn every_file_and_completion_function_of_the_host_is_replaced() {
    const PREFIXES: [&str; 6] =
        ["MPI_File_", "MPIX_File_", "MPI_Register_datarep", "MPI_Wait", "MPI_Test", "MPI_Request_get_status"];
    let wanted = |name: &String| {
        let name = name.strip_prefix('P').unwrap_or(name);
        PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && name != "MPI_Test_cancelled"
    };
    let theirs: BTreeSet<_> = host_exports(&program("writer")).into_iter().filter(wanted).collect();
    assert!(theirs.len() >= 2 * 61, "{theirs:?}");
    assert_eq!(theirs.difference(&exports(library())).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn nothing_else_is_exported() {
    let (ours, theirs) = (exports(library()), host_exports(&fortran("USE_MPI_F08")));
    // A host may have fewer spellings of a Fortran routine, or lack its large-count form.
    let plain = |name: &str| format!("{}_", name.to_lowercase().replace("_c_f08", "_f08").trim_end_matches('_'));
    let is_fortran = |name: &str| theirs.contains(&plain(name));
    let own = ours.difference(&theirs).filter(|name| !is_fortran(name));
    let (extensions, others): (Vec<_>, Vec<_>) = own.partition(|name| name.contains("MPIX_"));
    assert_eq!(extensions, ["MPIX_File_iflush", "MPIX_File_iprefetch", "PMPIX_File_iflush", "PMPIX_File_iprefetch"]);
    assert_eq!(others, ["adio_check_nodes", "adio_host_mpi", "link", "linkat", "rename", "renameat", "renameat2"]);
}

#[test]
fn every_read_and_write_does_what_its_name_says() {
    Job::new(2).run(program("transfers"), &[]).success();
}

#[test]
fn handlers_texts_handles_and_null_pointers() {
    Job::new(2).run(program("handlers"), &[]).success();
}

#[test]
fn a_handler_in_cpp_may_throw() {
    Job::new(1).run(Program::c("binding/throwing.cpp").flags(["-lstdc++"]).build(), &[]).success();
}

#[test]
fn changed_codes_and_the_cpp_bindings_handlers_are_as_under_the_host() {
    let binding = if cfg!(mpich) { "-lmpichcxx" } else { "-lmpi_cxx" };
    let program = Program::c("binding/handlers_in_cpp.cpp").flags([binding, "-lstdc++"]).build();
    let [ours, hosts] = [Job::new(1), Job::new(1).without_preload()].map(|job| job.run(&program, &[]).success());
    assert_eq!(ours.stdout, hosts.stdout);
    assert_eq!(ours.stdout.matches(": 1 calls").count(), 5, "{ours}");
}

#[test]
fn a_fatal_handler_says_why_the_job_ends() {
    let outcome = Job::new(1).run(program("handlers"), &["fatal"]).failure();
    let line = outcome.stderr.lines().find(|line| line.starts_with("adio: fatal error in MPI_File_open: "));
    assert!(line.is_some_and(|line| line.contains("no such data: ")), "{outcome}");
}

/// The reader takes one byte and dawdles, like a busy launcher. An early abort would kill it.
#[test]
fn a_fatal_handler_waits_until_its_message_is_read() {
    let job = Job::new(2);
    let script = r#""$0" fatal 2>&1 | { head -c 1; sleep 0.2; touch outlived; cat; }"#;
    let outcome = job.run("/bin/sh", &["-c", script, program("handlers").to_str().unwrap()]).failure();
    assert!(job.folder().join("outlived").exists(), "{outcome}");
}

/// On the slow store, the requests are still running when the program first asks.
#[test]
fn every_wait_and_test_delivers_results_and_errors() {
    let store = SlowFs::mount(1000, 500);
    for path in ["data".into(), store.path().join("data")] {
        Job::new(1).run(program("completion"), &[path.to_str().unwrap()]).success();
    }
}

fn request_case(job: Job, case: &str, path: &Path) {
    job.run(Program::c("binding/requests.c").flags(linking_adio()).build(), &[case, path.to_str().unwrap()]).success();
}

#[test]
fn requests_may_be_freed_cancelled_or_left_behind() {
    let store = SlowFs::mount(100, 1000);
    for case in ["freed", "freed_until_close", "cancelled", "waited_after_close", "abandoned"] {
        request_case(Job::new(1), case, &store.path().join(case));
    }
    assert_eq!(fs::metadata(store.backing().join("abandoned")).unwrap().len(), 1 << 20);
}

#[test]
fn a_wait_on_many_sees_all() {
    let store = SlowFs::mount(100, 20_000);
    request_case(Job::new(1), "overtaken", &store.path());
}

#[test]
fn a_flush_request_brings_cached_data_to_the_file() {
    request_case(Job::new(1), "flushed", "data".as_ref());
    request_case(lazily_cached(Job::new(1)), "flushed", "data".as_ref());
}

#[test]
fn a_flush_request_reaches_the_node_that_owns_the_bytes() {
    let job = lazily_cached(Job::new(2).nodes(2));
    request_case(job.hint("cb_nodes", "1"), "flushed_by_owner", "data".as_ref());
}

#[test]
fn a_hundred_thousand_requests_may_be_outstanding() {
    request_case(Job::new(1), "many", "data".as_ref());
}

#[test]
fn more_requests_than_the_host_can_hold_are_refused() {
    request_case(Job::new(1), "too_many", "data".as_ref());
}

#[test]
fn each_thread_gets_its_own_errors() {
    let store = SlowFs::mount(1000, 0);
    for path in ["data".into(), store.path().join("data")] {
        request_case(Job::new(1), "threads", &path);
    }
}

#[test]
fn files_stay_open_for_the_programs_finalize_callbacks() {
    request_case(Job::new(1), "finished_in_finalize", "data".as_ref());
}

fn fortran(binding: &str) -> PathBuf {
    let flags = ["-ffree-line-length-none", "-Wno-unused-parameter", &format!("-D{binding}")];
    Program::fortran("binding/fortran.F90").flags(flags).build()
}

#[test]
fn fortran_with_mpif_h() {
    Job::new(2).run(fortran("MPIF_H"), &[]).success();
}

#[test]
fn fortran_with_use_mpi() {
    Job::new(2).run(fortran("USE_MPI"), &[]).success();
}

#[test]
fn fortran_with_use_mpi_f08() {
    Job::new(2).run(fortran("USE_MPI_F08"), &[]).success();
}

#[test]
fn a_profiler_sees_each_call_once_whether_it_is_preloaded_or_linked() {
    for source in ["binding/profiler.c", "binding/wrapping_profiler.c"] {
        let profiler = Program::c(source).shared().build();
        let linked =
            Program::c("binding/writer.c").flags(["-Wl,--no-as-needed".as_ref(), profiler.as_os_str()]).build();
        // The tripwire would stand between adio and a profiler behind it.
        let behind = Job::new(1).without_preload().preload(library()).run(linked, &[]);
        for outcome in [Job::new(1).preload(&profiler).run(program("writer"), &[]), behind].map(Outcome::success) {
            let seen: Vec<_> = outcome.stdout.lines().filter_map(|line| line.strip_prefix("saw MPI_")).collect();
            assert_eq!(
                seen,
                ["Init", "File_open", "File_iwrite_at", "Wait", "File_write_all", "File_close"],
                "{outcome}"
            );
            assert!(outcome.stdout.contains("driver ufs"), "{outcome}");
        }
    }
}

#[test]
fn loaded_by_a_private_module_it_leaves_the_hosts_files_alone() {
    let module = || Program::c("binding/writer.c").shared();
    let modules = [module().flags(linking_adio()).build(), module().build()];
    let loader = Program::plain_c("binding/private_loader.c").flags(["-ldl"]).build();
    let job = Job::new(1).without_preload();
    let outcome = job.run(loader, &modules.each_ref().map(|module| module.to_str().unwrap())).success();
    assert_eq!(outcome.stdout, "driver none\n");
    assert_eq!(fs::read(job.folder().join("data")).unwrap(), b"ab");
}

#[test]
fn linking_serves_as_well_as_preloading() {
    let job = Job::new(1).without_preload();
    let outcome = job.run(Program::c("binding/writer.c").flags(linking_adio()).build(), &[]).success();
    assert_eq!(outcome.stdout, "driver ufs\n");
    assert_eq!(fs::read(job.folder().join("data")).unwrap(), b"ab");
}

#[test]
#[cfg(mpich)] // Open MPI 4 has no sessions.
fn a_program_of_sessions_is_served_and_its_close_waits() {
    let job = lazily_cached(Job::new(2)).hint("adio_cache_close", "deferred");
    let outcome = job.run(program("sessions"), &[]).success();
    assert!(outcome.stderr.contains("error in MPI_File_open: missing: cannot open"), "{outcome}");
    assert_eq!(fs::read(job.folder().join("data")).unwrap(), b"ab");
}

#[test]
fn a_program_may_load_mpi_late() {
    let module = Program::c("binding/writer.c").shared().build();
    let outcome = Job::new(1).run(late_loader(), &[module.to_str().unwrap()]).success();
    assert_eq!(outcome.stdout, "driver ufs\n");
}

fn late_loader() -> PathBuf {
    Program::plain_c("binding/late_loader.c").flags(["-ldl"]).build()
}

#[test]
fn a_program_of_the_other_mpi_stops_with_both_names() {
    let (other_mpicc, ours, theirs) = match host().family {
        Family::Mpich => ("mpicc.openmpi", "MPICH", "Open MPI"),
        Family::OpenMpi => ("mpicc.mpich", "Open MPI", "MPICH"),
    };
    let job = Job::new(1);
    let build = |name: &str, flags: &[&str]| {
        let (source, output) = (repository().join("tests/programs/binding/writer.c"), job.folder().join(name));
        Outcome::of(Command::new(other_mpicc).arg(source).args(flags).arg("-o").arg(&output)).success();
        output
    };
    let mut late = Command::new(late_loader());
    late.arg(build("module", &["-shared", "-fPIC"]));
    for mut command in [Command::new(build("program", &[])), late] {
        let outcome = Outcome::of(command.current_dir(job.folder()).env("LD_PRELOAD", library()));
        let (built, used) = outcome.stderr.split_once("but this program uses").unwrap_or_else(|| panic!("{outcome}"));
        assert!(built.contains(ours) && used.contains(theirs) && outcome.status.code() == Some(1), "{outcome}");
    }
}

#[test]
fn a_process_without_mpi_is_left_alone() {
    let script = "ls /proc/$$/task | wc -l; grep -c -m1 libadio_mpi /proc/$$/maps; exit 7";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("LD_PRELOAD", library()).envs([("ADIO_LOG", "1"), ("ADIO_HINTS", "/no/such/file")]);
    let outcome = Outcome::of(&mut shell);
    assert_eq!((outcome.status.code(), &*outcome.stdout, &*outcome.stderr), (Some(7), "1\n1\n", ""));
}
