//! What the man pages say beyond the options: exit statuses, the environment, and examples.

use clap_mangen::roff::{Inline, Roff, bold, roman};

/// A term and what it means. Words between backticks are set in bold.
type Entry = (&'static str, &'static str);

pub struct Page {
    /// Its file.
    pub name: &'static str,
    statuses: &'static [Entry],
    environment: &'static [&'static [Entry]],
    /// What each does, and its lines.
    pub examples: &'static [Entry],
    see_also: &'static str,
}

const MISUSE: Entry = ("2", "The command line is wrong.");

const HINTS: &[Entry] = &[
    ("ADIO_HINTS", "Hints files, separated by colons."),
    ("ADIO_HINT_KEY", "The value of the hint KEY, as in ADIO_HINT_CB_NODES=4."),
    ("MPICH_MPIIO_HINTS", "Hints by file name, in Cray's form PATTERN:KEY=VALUE:KEY=VALUE,PATTERN:..."),
    ("ROMIO_HINTS", "A hints file to read in place of /etc/romio-hints."),
];
const DRIVERS: &[Entry] = &[
    ("ADIO_PLUGIN_PATH", "Folders with driver plugins, separated by colons."),
    (
        "ROMIO_FSTYPE_FORCE",
        "The driver for every file that has neither a prefix nor the hint `adio_driver`, as in ufs:.",
    ),
];
const CACHES: &[Entry] =
    &[("TMPDIR", "Where the caches lie unless `adio_cache_path` says otherwise; by default /tmp.")];
const LIBRARY: &[Entry] = &[
    (
        "ADIO_STATS",
        "1 reports on each file at its close, on standard error. Anything but a yes or no names a file to add JSON \
         lines to.",
    ),
    ("ADIO_TRACE", "A file to add a timeline to, for Perfetto. 1 means adio-trace.json."),
    ("ADIO_LOG", "1 explains adio's decisions, the hints among them."),
    ("ROMIO_PRINT_HINTS", "1 shows for each hint the value asked for, the value in effect, and why they differ."),
    (
        "ADIO_PROGRESS_THREAD",
        "1 raises the thread level to MPI_THREAD_MULTIPLE and runs a progress thread. 0 runs none even at that level.",
    ),
    ("ADIO_WATCHDOG", "The seconds after which a collective call says whom it waits for. 300 by default; 0 is off."),
    (
        "SLURM_JOB_ID, PBS_JOBID, LSB_JOBID, FLUX_JOB_ID",
        "The first that is set names the job, in the statistics and on files whose data is cached.",
    ),
];
const PRELOAD: &[Entry] = &[("LD_PRELOAD", "Is kept. The library goes to its end, behind any profiler.")];

/// What `adio cache` reads.
const OF_CACHES: &[&[Entry]] = &[CACHES, HINTS, DRIVERS];

pub const PAGES: &[Page] = &[
    Page {
        name: "adio.1",
        statuses: &[
            ("0", "The command has succeeded."),
            ("1", "It has failed, or has found the fault that it looks for."),
            MISUSE,
            ("other", "`adio run` has the status of its program."),
        ],
        environment: &[HINTS, DRIVERS, CACHES, LIBRARY],
        examples: &[
            ("Run a program on adio, and see where its I/O spends its time:", "mpiexec -n 4 adio run --stats ./app"),
            (
                "Check a mount between two nodes before trusting it. Open MPI spells `-ppn 1` as `--map-by ppr:1:node`:",
                "mpiexec -n 2 -ppn 1 adio check --nodes /scratch",
            ),
            ("After a job has died, save what its caches hold:", "mpiexec -ppn 1 adio cache flush"),
        ],
        see_also: "`adio-hints`(7), `MPIX_File_iflush`(3), `MPIX_File_iprefetch`(3), and the manual in share/doc/adio",
    },
    Page {
        name: "adio-run.1",
        statuses: &[
            (
                "any",
                "The program's own, since the command becomes the program. The others mean that it has not started.",
            ),
            ("1", "The library was not found, or its path cannot be preloaded."),
            ("2", "The command line is wrong, a hint on it is invalid, or its hints file is missing."),
            ("126", "The program cannot be run."),
            ("127", "The program was not found."),
        ],
        environment: &[HINTS, DRIVERS, CACHES, LIBRARY, PRELOAD],
        examples: &[
            ("Run a program on adio:", "mpiexec -n 4 adio run ./app input.nml"),
            (
                "Write through the cache, and let the flush go on after each close:",
                "srun adio run --cache --hint adio_cache_close=deferred ./app",
            ),
            (
                "Keep statistics and a timeline, and list the time that each file has cost:",
                "mpiexec -n 4 adio run --stats=io.jsonl --trace io.json ./app\n\
                 jq -r '[.file, .blocked_seconds.total] | @tsv' io.jsonl",
            ),
        ],
        see_also: "`adio`(1), `adio-hints`(7), `adio-cache`(1)",
    },
    Page {
        name: "adio-info.1",
        statuses: &[
            ("0", "All was shown, even if the host MPI is unknown or a plugin cannot be loaded."),
            ("1", "PATH has no driver, or no file could be opened or made there."),
            MISUSE,
        ],
        environment: &[HINTS, DRIVERS],
        examples: &[
            ("Show which MPI this installation is for:", "adio info"),
            ("Show the driver, stripes, locks and hints that a new file would get:", "adio info /scratch/run7/"),
        ],
        see_also: "`adio`(1), `adio-check`(1), `adio-hints`(1)",
    },
    Page {
        name: "adio-check.1",
        statuses: &[
            ("0", "Every check has passed or was skipped."),
            (
                "1",
                "A check has failed or hung, the folder takes no file, or `--only` matches no check. With `--nodes`, \
                 also if the nodes do not share the folder.",
            ),
            MISUSE,
        ],
        environment: &[HINTS, DRIVERS, CACHES],
        examples: &[
            ("Check a mount on this node:", "adio check /scratch"),
            ("Check the driver for NFS beneath the cache:", "adio check --hint adio_cache=enable nfs:/home/me"),
            (
                "Measure whether the nodes share the folder, whether their clients are coherent and how far locks \
                 reach; run the cases between nodes; and print the hints that the mount needs, if any:",
                "mpiexec -n 2 -ppn 1 adio check --nodes /scratch",
            ),
        ],
        see_also: "`adio`(1), `adio-info`(1), `adio-hints`(7)",
    },
    Page {
        name: "adio-hints.1",
        statuses: &[
            ("0", "The hints were shown."),
            ("1", "A hints file cannot be read, or a line or a variable is of no use."),
            MISUSE,
        ],
        environment: &[HINTS],
        examples: &[
            ("List every hint with its default:", "adio hints"),
            ("Try a hints file before a job depends on it:", "adio hints --hints-file site.hints /scratch/run7/a.chk"),
        ],
        see_also: "`adio`(1), `adio-hints`(7)",
    },
    Page {
        name: "adio-cache.1",
        statuses: &[
            ("0", "All that was asked for is done."),
            ("1", "Something is not, or a file is not whole. The page of each subcommand says more."),
            MISUSE,
        ],
        environment: OF_CACHES,
        examples: &[(
            "End a job's script so that no data stays on its nodes:",
            "srun --ntasks-per-node=1 adio cache flush --wait\nadio cache status out.chk",
        )],
        see_also: "`adio`(1), `adio-run`(1), `adio-hints`(7)",
    },
    Page {
        name: "adio-cache-status.1",
        statuses: &[("0", "Every file is whole."), ("1", "Some file lacks data, or cannot be examined."), MISUSE],
        environment: &[],
        examples: &[("Archive a checkpoint only if it is whole:", "adio cache status out.chk && cp out.chk /archive/")],
        see_also: "`adio-cache`(1), `adio-cache-flush`(1)",
    },
    Page {
        name: "adio-cache-list.1",
        statuses: &[("0", "The caches were listed, if there are any."), ("1", "Their folder cannot be read."), MISUSE],
        environment: &[CACHES, HINTS],
        examples: &[
            ("Show the caches on each of a job's nodes:", "mpiexec -ppn 1 adio cache list"),
            ("Show those in another folder, for a script:", "adio cache list --path /local/ssd --json"),
        ],
        see_also: "`adio-cache`(1), `adio-cache-flush`(1), `adio-cache-discard`(1)",
    },
    Page {
        name: "adio-cache-flush.1",
        statuses: &[
            ("0", "Nothing that was asked for is still cached on this node."),
            (
                "1",
                "A cache is in use, was refused or could not be flushed, and keeps its data. Or this node has nothing \
                 of a FILE, and that is missing or lacks data of other nodes.",
            ),
            MISUSE,
        ],
        environment: OF_CACHES,
        examples: &[
            ("Save what a dead job has left on its nodes:", "mpiexec -ppn 1 adio cache flush"),
            ("Wait for a job that is still running, and flush what it leaves:", "adio cache flush --wait out.chk"),
            ("Recover a file that has been moved since:", "adio cache flush --to old/out.chk out.chk"),
        ],
        see_also: "`adio-cache`(1), `adio-cache-status`(1), `adio-cache-discard`(1)",
    },
    Page {
        name: "adio-cache-prefetch.1",
        statuses: &[("0", "Every file is in this node's cache."), ("1", "Some file is not."), MISUSE],
        environment: OF_CACHES,
        examples: &[(
            "Stage a mesh in on each node, and read it from there:",
            "mpiexec -ppn 1 adio cache prefetch mesh.h5\nmpiexec adio run --cache ./app mesh.h5",
        )],
        see_also: "`adio-cache`(1), `MPIX_File_iprefetch`(3)",
    },
    Page {
        name: "adio-cache-discard.1",
        statuses: &[
            ("0", "The caches are gone."),
            ("1", "A cache is in use or could not be removed, or a FILE is neither a file nor a cache."),
            MISUSE,
        ],
        environment: &[CACHES, HINTS],
        examples: &[
            ("Give up the cached data of one file:", "adio cache discard out.chk"),
            ("Let a file count as whole, although a node has been lost:", "adio cache discard --force out.chk"),
        ],
        see_also: "`adio-cache`(1), `adio-cache-flush`(1)",
    },
    Page {
        name: "adio-hints.7",
        statuses: &[],
        environment: &[HINTS, DRIVERS, CACHES, LIBRARY],
        examples: &[
            (
                "A hints file that caches checkpoints, but not their logs:",
                "cb_buffer_size 16M\n[$SCRATCH/checkpoints/]\nadio_cache enable\n[*.log]\nadio_cache disable",
            ),
            ("See which hints are in effect, and why:", "ROMIO_PRINT_HINTS=1 mpiexec -n 4 adio run ./app"),
        ],
        see_also: "`adio`(1), `adio-run`(1), `adio-hints`(1)",
    },
];

/// The last sections of the page in the file of that `name`.
pub fn last_sections(name: &str) -> String {
    let mut roff = Roff::new();
    if let Some(page) = PAGES.iter().find(|page| page.name == name) {
        list(&mut roff, "EXIT STATUS", page.statuses);
        list(&mut roff, "ENVIRONMENT", &page.environment.concat());
        roff.control("SH", ["EXAMPLES"]);
        for (purpose, lines) in page.examples {
            roff.control("PP", []).text(styled(purpose)).control("IP", []).control("EX", []);
            lines.lines().for_each(|line| _ = roff.text([roman(line)]));
            roff.control("EE", []);
        }
        roff.control("SH", ["SEE ALSO"]).text(styled(page.see_also));
    }
    roff.render()
}

fn list(roff: &mut Roff, heading: &str, entries: &[Entry]) {
    if !entries.is_empty() {
        roff.control("SH", [heading]);
    }
    for (term, meaning) in entries {
        roff.control("TP", []).text([bold(*term)]).text(styled(meaning));
    }
}

/// `text`, with the words between backticks in bold.
pub fn styled(text: &str) -> Vec<Inline> {
    text.split('`').enumerate().map(|(index, part)| if index % 2 == 0 { roman(part) } else { bold(part) }).collect()
}
