#!/usr/bin/env bash
# Builds the wheels and tries them as users get them, outside the checkout.
#
# With --quick, they go into a new environment on this machine, which takes their dependencies from
# the tests' own. Without it, they also go into bare Debian 12 and Debian 13 roots, for an ordinary
# user and with no compiler. That needs root, and debootstrap makes the roots in build-roots/ from
# the mirror that apt uses. Other arguments go to pytest.
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

if [[ ${1:-} == --quick ]]; then
    shift
else
    ((EUID == 0)) || { echo "Run this as root, or give --quick." >&2 && exit 1; }
    deploy/install-packages.sh <(echo debootstrap)
    deploy/install-packages.sh --update
    # shellcheck disable=SC2016 # apt fills in $(REPO_URI)
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | sed -n 1p)
    export COMMITD_ROOTS=$root/build-roots
    mkdir -p "$COMMITD_ROOTS"
    for suite in bookworm trixie; do
        # What it mounts is gone with the namespace.
        unless_current "$COMMITD_ROOTS/$suite" "$suite" unshare --mount debootstrap \
            --variant=minbase --include=ca-certificates,python3-venv \
            "$suite" "$COMMITD_ROOTS/$suite" "$mirror" >/dev/null
    done
fi

configure build-plain
deploy/build-wheel.sh build-plain build-plain/dist
COMMITD_DIST=$root/build-plain/dist pytest tests/wheel "$@"
