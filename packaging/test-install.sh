#!/bin/bash
# test-install.sh MPIEXEC: does what a new user does with the last commit. It runs `make demo` in a fresh clone, installs
# the commands from that clone's URL, and builds a project that depends on the Rust API by that URL. The installed
# programs run once the clone and cargo's build folder are gone.
set -euo pipefail

mpiexec=$1
source=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset MAKEFLAGS
# One folder, so that what the builds have in common is compiled once.
export CARGO_TARGET_DIR=$work/target
export UCX_TLS=self,sm OMPI_MCA_pml=ob1 OMPI_MCA_btl=^tcp,openib,ofi,uct

# expect TEXT COMMAND...: the command succeeds and prints TEXT.
expect() {
    "${@:2}" | tee output
    grep --quiet --fixed-strings -- "$1" output || { echo "test-install: ${*:2} did not print: $1" >&2 && exit 1; }
}

git init --quiet --initial-branch=main clone
git -C clone pull --quiet "$source" HEAD
url=file://$work/clone

expect "adio with the cache" timeout 3600 make -C clone demo
[[ -z $(git -C clone status --porcelain) ]] || { echo "test-install: the demo has left files in the clone" >&2 && exit 1; }

cargo install --locked --git "$url" --root installed adio-benchmarks
cargo install --locked --git "$url" --root installed adio-cli

cargo new --vcs none project
cp "$source"/examples/heat/*.rs project/src
cargo add --manifest-path project/Cargo.toml --git "$url" adio
cargo install --path project --root installed

rm -rf clone target
expect "| adio" timeout 120 "$mpiexec" -n 2 installed/bin/coll_perf --size 64
expect " 0 failed" timeout 120 installed/bin/adio check .
expect "checkpoint at step 1000" timeout 120 "$mpiexec" -n 2 installed/bin/project
echo "The demo, both commands and the project work."
