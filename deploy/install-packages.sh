#!/usr/bin/env bash
# Usage: install-packages.sh LIST... | --update
# Installs the Debian packages that the lists name and the machine lacks, as root or through sudo.
# A list has one name a line; the word "optional" may follow it. Where the system has no
# libh2o-dev, Debian 12's is unpacked into build-h2o. With --update, it only refreshes apt's index.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if [[ $(uname) != Linux ]]; then
    echo "lance-commitd runs on Linux only. Use the container: see docs/installation.md." >&2
    exit 1
fi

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

mapfile -t lines < <(grep -hv '^\s*\(#\|$\)' "$@")
if ! command -v apt-get >/dev/null; then
    echo "This system has no apt, so install the equivalents of these yourself: ${lines[*]% *}" >&2
    exit 0
fi

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

is_available() {
    [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

missing=()
for line in "${lines[@]}"; do
    [[ $line != libh2o-dev || ! -d $root/build-h2o ]] || line=libwslay1 # which h2o needs
    is_installed "${line% *}" || missing+=("$line")
done
((${#missing[@]} > 0)) || exit 0

apt_get update || true # one unreachable source need not hold up the others
wanted=() unavailable=() without_h2o=
for line in "${missing[@]}"; do
    if is_available "${line% *}"; then
        wanted+=("${line% *}")
    elif [[ $line == libh2o-dev ]]; then
        wanted+=(libwslay1) without_h2o=1
    elif [[ $line == *" optional" ]]; then
        echo "This system has no package ${line% *}; going on without it."
    else
        unavailable+=("$line")
    fi
done
if ((${#unavailable[@]} > 0)); then
    echo "These packages are needed, and apt does not know them here: ${unavailable[*]}" >&2
    exit 1
fi
[[ -z $without_h2o ]] || "$root/deploy/h2o/fetch.sh" "$root/build-h2o"
((${#wanted[@]} > 0)) || exit 0
echo "Installing ${wanted[*]}"
apt_get install --yes --no-install-recommends "${wanted[@]}"
