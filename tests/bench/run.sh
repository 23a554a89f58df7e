#!/usr/bin/env bash
# Builds an optimised daemon and runs the commit benchmark; --help lists its arguments.
# With the name of another script in this folder first, it runs that one.
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../setup.sh"
cd "$root"

{
    install_python "$envs/python" tests/bench/requirements.txt
    configure build-bench
    cmake --build build-bench --target lance-commitd bench_load bench_bare_disk
} >&2
export COMMITD_BINARY=$root/build-bench/lance-commitd

script=commits.py
if [[ ${1:-} == *.py ]]; then
    script=$1
    shift
fi
exec python "tests/bench/$script" "$@"
