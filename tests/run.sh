#!/usr/bin/env bash
# Installs what the tests need, builds with ASan and UBSan, and runs every test.
# With arguments, it runs pytest on those instead: tests/run.sh -k "disk and append"
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

configure build-asan -DCOMMITD_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG="-g -Og"
cmake --build build-asan --target lance-commitd disk_faults store_test disk_store_test
export COMMITD_BINARY=$root/build-asan/lance-commitd
# The simulation needs the speed, and a test under a limit on memory cannot have a sanitizer.
configure build-plain
cmake --build build-plain --target lance-commitd -- --quiet
export COMMITD_PLAIN_BINARY=$root/build-plain/lance-commitd

failed=0
if (($# == 0)); then
    cmake --build build-asan
    cmake --build build-plain --target simulation -- --quiet
    ctest --test-dir build-asan --parallel 2 --output-on-failure --no-tests=error \
        --label-exclude optimised || failed=1
    ctest --test-dir build-plain --parallel 2 --output-on-failure --no-tests=error \
        --label-regex optimised || failed=1
fi
[[ " $*" == *" tests/"* ]] || set -- tests/integration "$@"
# Tests spend much of their time waiting for a daemon or a store, so each core takes two.
pytest --numprocesses "$((2 * $(nproc) < 8 ? 2 * $(nproc) : 8))" --dist worksteal --durations 10 "$@" || failed=1
exit "$failed"
