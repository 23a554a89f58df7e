#!/usr/bin/env bash
# Builds build-deb/lance-commitd_VERSION_ARCH.deb, and prints its path.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
umask 022

{
    "$root/deploy/install-packages.sh" "$root/deploy/packages.txt" <(printf '%s\n' dpkg-dev file)
    cmake -S "$root" -B "$root/build-deb" -G Ninja -DCMAKE_INSTALL_PREFIX=/usr \
        -DCMAKE_C_FLAGS="$(dpkg-buildflags --get CPPFLAGS) $(dpkg-buildflags --get CFLAGS)" \
        -DCMAKE_EXE_LINKER_FLAGS="$(dpkg-buildflags --get LDFLAGS) -Wl,-z,now"
    rm -f "$root"/build-deb/*.deb
    cmake --build "$root/build-deb" --target package
} >&2
ls "$root"/build-deb/*.deb
