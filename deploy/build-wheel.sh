#!/usr/bin/env bash
# Usage: build-wheel.sh [BUILD [OUTPUT]]
#
# Builds the self-contained wheel lance-commitd, and prints its path. A tarball of the same files
# and the wheel of the Python client go beside it, in OUTPUT (default: dist). BUILD is a CMake build
# folder (default: build-wheel). One that is already configured is used with the options that it has.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${1:-$root/build-wheel}") output=$(realpath -m "${2:-$root/dist}")
tools=$(realpath -m "${COMMITD_ENVS:-$root/.venv}")/wheel
requirements=$root/deploy/wheel/requirements.txt
umask 022

{
    if ! command -v dpkg-query >/dev/null; then
        echo "The wheel takes its libraries and their licences from Debian's packages." \
            "Build it on Debian 12, for example in a container."
        exit 1
    fi
    "$root/deploy/install-packages.sh" "$root/deploy/packages.txt" <(echo python3-venv)
    if ! cmp --silent "$requirements" "$tools/requirements.txt"; then
        /usr/bin/python3 -m venv --clear "$tools"
        "$tools/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
        cp "$requirements" "$tools"
    fi
    [[ -f $build/build.ninja ]] || cmake -S "$root" -B "$build" -G Ninja \
        -DCMAKE_C_FLAGS="-fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffile-prefix-map=$root=."
    cmake --build "$build" --target lance-commitd-portable
} >&2
PATH=$tools/bin:$PATH exec python "$root/deploy/wheel/pack.py" "$build/lance-commitd-portable" "$output"
