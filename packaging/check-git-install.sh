#!/bin/bash
# check-git-install.sh MPIEXEC: installs coll_perf, and builds a project that depends on the Rust API, from a clone of
# the last commit. Runs both once the clone and cargo's build folder are gone.
set -euo pipefail

mpiexec=$1
source=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CARGO_TARGET_DIR=$work/target

git init --quiet --initial-branch=main clone
git -C clone pull --quiet "$source" HEAD
url=file://$work/clone

cargo install --git "$url" --root installed adio-benchmarks

cargo new --vcs none project
cp "$source/examples/columns.rs" project/src/main.rs
cargo add --manifest-path project/Cargo.toml --git "$url" adio
cargo install --path project --root installed

rm -rf clone target
timeout 120 "$mpiexec" -n 2 installed/bin/coll_perf
timeout 120 "$mpiexec" -n 2 installed/bin/project
echo "Both work."
