"""Measures what the statistics cost a call: off, against a build that has none, and on.

Instructions are counted, since the time of a system call varies by more than the effect that is sought.
The exit status is 1 if statistics that are off cost more than the limit.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

KINDS = ["seek", "read_at", "write_at", "write_at_all", "iwrite_at"]
COUNTED_CALLS = 10_000
TIMED_CALLS = 100_000
# A call passes several places that each ask whether statistics are on.
MOST_INSTRUCTIONS_WHEN_OFF = 50


@dataclass(frozen=True)
class Setup:
    """A program, a library beneath it, and whether statistics are asked for."""

    program: Path
    library: Path
    has_statistics: bool = False

    def run(self, folder: Path, kind: str, calls: int, tool: list[str]) -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ADIO_")}
        environment["LD_PRELOAD"] = str(self.library)
        if self.has_statistics:
            environment["ADIO_STATS"] = "statistics"
        command = [*tool, str(self.program), "data", kind, str(calls)]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300, check=False
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def instructions(self, folder: Path, kind: str) -> float:
        tool = ["valgrind", "--quiet", "--tool=callgrind", "--toggle-collect=measured", "--callgrind-out-file=counts"]
        # Past its small cache, the work of malloc depends on what else lies on the heap.
        self.run(folder, kind, COUNTED_CALLS, ["env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=65535", *tool])
        total = re.search(r"^totals: ([1-9]\d*)", (folder / "counts").read_text(), re.MULTILINE)
        if total is None:
            sys.exit("callgrind has counted nothing")
        return int(total[1]) / COUNTED_CALLS

    def nanoseconds(self, folder: Path, kind: str) -> float:
        return float(self.run(folder, kind, TIMED_CALLS, []))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="calls.c, compiled")
    parser.add_argument("library", type=Path, help="libadio_mpi.so")
    parser.add_argument("without", type=Path, help="the same, built with adio-core/without-statistics")
    parser.add_argument("--rounds", type=int, default=9, help="each time is the best of so many")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    args = parser.parse_args()
    program, library = args.program.resolve(), args.library.resolve()
    setups = [Setup(program, args.without.resolve()), Setup(program, library), Setup(program, library, True)]

    print("| Call | Instructions: none built in | off | on | Nanoseconds: none built in | off | on |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as name:
        for kind in args.kinds:
            none, off, on = (setup.instructions(Path(name), kind) for setup in setups)
            rounds = [[setup.nanoseconds(Path(name), kind) for setup in setups] for _ in range(args.rounds)]
            times = " | ".join(f"{min(times):.0f}" for times in zip(*rounds, strict=True))
            print(f"| `{kind}` | {none:.0f} | {off - none:+.0f} | {on - none:+.0f} | {times} |", flush=True)
            worst = max(worst, off - none)
    print(f"\nOff, they cost at most {worst:.0f} instructions a call; the limit is {MOST_INSTRUCTIONS_WHEN_OFF}.")
    return int(worst > MOST_INSTRUCTIONS_WHEN_OFF)


if __name__ == "__main__":
    sys.exit(main())
