#!/bin/bash
# install.sh BUILT PREFIX: fills $DESTDIR/PREFIX from the folder of a cargo build.
set -euo pipefail
umask 022

source=$(dirname "$0")/..
built=$1
# A shell may pass PREFIX=~/adio to make as it stands.
prefix=$(realpath --canonicalize-missing --no-symlinks -- "${2/#\~\//${HOME:-}/}")
root=${DESTDIR:-}$prefix
version=$("$built/adio" --version | cut -d' ' -f2)
soname=$(objdump -p "$built/libadio_mpi.so" | awk '$1 == "SONAME" { print $2 }')

# fill TEMPLATE FILE
fill() {
    local text
    text=$(<"$source/packaging/$1")
    text=${text//@VERSION@/"$version"}
    install -D -m 644 <(printf '%s\n' "${text//@PREFIX@/"$prefix"}") "$root/$2"
}

install -D -t "$root/bin" "$built/adio" "$built/coll_perf"
install -D "$built/libadio_mpi.so" "$root/lib/libadio_mpi.so.$version"
ln -sf "libadio_mpi.so.$version" "$root/lib/${soname:?the library has no soname}"
ln -sf "$soname" "$root/lib/libadio_mpi.so"
install -d "$root/lib/adio"
install -D -m 644 -t "$root/include" "$source"/{bindings/mpi-io,adio/plugin}/include/*.h
install -d "$root/share/doc"
cp -RT --no-preserve=mode "$source/docs" "$root/share/doc/adio"
install -D -m 644 -t "$root/share/man/man3" "$source"/packaging/*.3
"$built/adio" generate "$root/share"
fill adio.pc.in lib/pkgconfig/adio.pc
fill modulefile.in "share/modulefiles/adio/$version"

echo "Installed adio $version in $root"
