#!/usr/bin/env bash
# Builds with ThreadSanitizer, and runs the tests in which the daemon's threads meet.
# With --short it runs the few that CI has time for. Other arguments go to pytest instead.
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

configure build-tsan -DCOMMITD_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-g1
cmake --build build-tsan --target lance-commitd disk_faults -- --quiet
export COMMITD_BINARY=$root/build-tsan/lance-commitd
export TSAN_OPTIONS=suppressions=$root/tests/tsan.suppressions

if (($# == 0)); then
    set -- --numprocesses 2 tests/integration/*/test_{grouping,cluster,audit,overload,cleanup_races}.py
elif [[ $1 == --short ]]; then
    set -- --numprocesses 2 -k "not s3 and not soak and not 64_clients" \
        tests/integration/*/test_{grouping,prefetch,exactly_once,cluster}.py
fi
pytest "$@"
