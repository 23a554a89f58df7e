#!/usr/bin/env bash
# Runs every linter on all code. With arguments, clang-tidy looks at those C files only.
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

sources() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

failed=()
check() {
    echo "== $1"
    "${@:2}" || failed+=("$1")
}

# Some warnings appear only with the optimiser, which the tests' build leaves off.
compile() {
    configure build-plain && cmake --build build-plain --target lance-commitd -- --quiet -k 0
}

tidy() {
    sources "${@:-*.c}" | xargs -P "$(nproc)" -n 4 clang-tidy -p build-plain --quiet 2>&1 |
        { grep -v '^[0-9]* warnings\? generated\.$' || true; }
}

biome() {
    if [[ -z ${COMMITD_NODE:-} ]]; then
        echo "No Node: the console is not linted."
        return
    fi
    "$COMMITD_NODE" "$NODE_PATH/@biomejs/biome/bin/biome" ci --error-on-warnings --colors=off
}

mapfile -t c_files < <(sources '*.c' '*.h')
mapfile -t scripts < <(sources '*.sh' .ci/run)
check clang-format clang-format --dry-run --Werror "${c_files[@]}"
check "ruff check" ruff check --quiet .
check "ruff format" ruff format --quiet --check --exclude '*.md' .
check shellcheck shellcheck --external-sources "${scripts[@]}"
[[ ! -d api/python ]] || check mypy env --chdir api/python mypy
check "optimised build" compile
check biome biome
check clang-tidy tidy "$@"

if ((${#failed[@]} > 0)); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
