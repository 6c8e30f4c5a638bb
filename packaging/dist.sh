#!/bin/bash
# dist.sh BUILT FOLDER: packs an installation from the folder of a cargo build into a tarball in FOLDER.
set -euo pipefail

built=$1
folder=$2
version=$("$built/adio" --version | cut -d' ' -f2)
# A build serves one family of MPI libraries, so the name says which.
host=$("$built/adio" info | sed -n 's/^Host MPI *//p')
if [[ $host == "Open MPI"* ]]; then family=openmpi; else family=mpich; fi
name=adio-$version-$family-$(uname -m)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
DESTDIR=$stage "$(dirname "$0")/install.sh" "$built" "/opt/$name" >/dev/null
mkdir -p "$folder"
tar -C "$stage/opt" --owner=0 --group=0 --sort=name -cz "$name" >"$folder/$name.tar.gz"

echo "Packed $folder/$name.tar.gz"
