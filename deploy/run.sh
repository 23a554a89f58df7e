#!/usr/bin/env bash
# Installs what is missing, builds build/lance-commitd, and serves ./warehouse on 127.0.0.1:2333.
# Arguments go to `lance-commitd serve`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Standard output is the daemon's alone, so that a script can wait for its "listening on" line.
{
    "$root/deploy/install-packages.sh" "$root"/deploy/packages{,-first-steps}.txt
    [[ -f $root/build/build.ninja ]] || cmake -S "$root" -B "$root/build" -G Ninja
    cmake --build "$root/build" --target lance-commitd
} >&2

# A variable, so that --warehouse beats it. It must not beat a configuration file.
if [[ " $* " != *" --config"* && " $* " != *" --ephemeral"* && -z ${LANCE_COMMITD_CONFIG:-} ]]; then
    export LANCE_COMMITD_WAREHOUSE=${LANCE_COMMITD_WAREHOUSE:-./warehouse}
fi
exec "$root/build/lance-commitd" serve "$@"
