#!/usr/bin/env bash
# Tests what docs/engines.md says of Daft, lance-ray and DuckDB, and docs/migrating.md of DynamoDB.
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../setup.sh"
cd "$root"

python_environment engines engines/requirements.txt
"$envs/engines/bin/pip" install --quiet --disable-pip-version-check "./api/python"
configure build-bench
cmake --build build-bench --target lance-commitd
export COMMITD_BINARY=$root/build-bench/lance-commitd

# The engines can reach nothing but loopback there, and can leave no process behind.
isolated_pytest() {
    unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
        sh -c 'ip link set lo up && "$@"' sh "$envs/engines/bin/python" -m pytest tests/engines "$@"
}

isolated_pytest -k "not lance_ray"
older=$envs/engines/older-pylance
[[ -d $older ]] || "$envs/engines/bin/pip" install --quiet --no-deps --target "$older" pylance==14.0.0
PYTHONPATH=$older isolated_pytest -k lance_ray
