#!/usr/bin/env bash
# Usage: install-packages.sh LIST... | --update
# Installs the Debian packages that the lists name and the machine lacks, as root or through sudo.
# With --update, it only refreshes apt's index.
set -euo pipefail

apt_get() {
    local as_root=()
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo; have root run: apt-get $*" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@"
}

if [[ $1 == --update ]]; then
    apt_get update
    exit
fi

mapfile -t wanted < <(grep -hv '^\s*\(#\|$\)' "$@")
if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    state=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $state == installed* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}"
apt_get update || true # one unreachable source need not hold up the others
apt_get install --yes --no-install-recommends "${missing[@]}"
