#!/usr/bin/env bash
# Usage: check-schemas.sh BASE PROPOSED
#
# Loads the schemas and policies in the folder BASE into a throwaway daemon, and asks whether each
# table could adopt its schema in the folder PROPOSED. Exits 1 if one could not, and 2 if it could
# not tell. The policies are those of BASE, so a change cannot loosen the rule that it breaks.
set -euo pipefail
base=${1:?give the folder of the base branch} proposed=${2:?give the folder of the change}

scratch=$(mktemp -d)
mkfifo "$scratch/ready"
lance-commitd serve --ephemeral --load "$base" --listen 127.0.0.1:0 --log-level error \
    >"$scratch/ready" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon"; rm -r "$scratch"' EXIT
read -r _ _ url <"$scratch/ready" || exit 2

list() {
    find "$1" -name '*.schema.json' -not -path "$1*/.*" -printf '%P\n'
}

worst=0
while read -r file; do
    table=${file%.schema.json}
    table=${table//\//\$}
    echo "== $table"
    status=0
    if [[ -f $proposed/$file ]]; then
        lance-commitd check "$table" "$proposed/$file" --adopt --url "$url" || status=$?
    else
        # The warehouse is a throwaway, so the drop can simply be tried.
        curl --silent --show-error --fail-with-body -X POST "$url/v1/table/$table/drop" || status=1
        echo
    fi
    worst=$((status > worst ? status : worst))
done < <({ list "$base" && list "$proposed"; } | sort -u)
exit "$worst"
