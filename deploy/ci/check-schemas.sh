#!/usr/bin/env bash
# Usage: check-schemas.sh BASE PROPOSED [OPTIONS OF PLAN]
#
# For a pull request that cannot reach the real daemon. Loads the folder BASE into a throwaway
# daemon, and plans the folder PROPOSED against that. Exits 0 if all of it could be applied, 1 if
# something would be refused, and 2 if it could not tell, as for a file with a mistake. A schema must
# pass the policies of both folders, so a change cannot loosen the rule that it breaks.
set -euo pipefail
base=${1:?give the folder of the base branch} proposed=${2:?give the folder of the change}
shift 2

scratch=$(mktemp -d)
mkfifo "$scratch/ready"
lance-commitd serve --ephemeral --load "$base" --listen 127.0.0.1:0 --log-level error \
    >"$scratch/ready" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon"; rm -r "$scratch"' EXIT
read -r _ _ url <"$scratch/ready" || exit 2

status=0
lance-commitd plan "$proposed" --all --drop-tables --current-policies --url "$url" "$@" || status=$?
exit "$((status == 3 ? 0 : status))"
