#!/usr/bin/env bash
# Usage: install-packages.sh LIST...
# Installs the Debian packages that the lists name and the machine lacks, as root or through sudo.
set -euo pipefail

mapfile -t wanted < <(grep -hv '^\s*\(#\|$\)' "$@")
if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
        missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

as_root=()
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "Run this as root, or have root run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    as_root=(sudo)
fi
echo "Installing ${missing[*]}"
# One unreachable source need not hold ours up; the next command fails if it does.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
