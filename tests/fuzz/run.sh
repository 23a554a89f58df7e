#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS [TARGET]...]
# Builds the libFuzzer targets with ASan and UBSan. Without arguments, each gets a short seeded
# run. With SECONDS, all run side by side for that long, and keep their corpus for the next time.
# A failing input is left in build-fuzz/found/.
set -euo pipefail
# shellcheck source=tests/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../setup.sh"
cd "$root"

configure build-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG=-gline-tables-only -DCOMMITD_SANITIZE=fuzzer-no-link,address,undefined
cmake --build build-fuzz --target fuzzers -- --quiet
cd build-fuzz
[[ seeds -nt $root/tests/fuzz/seeds.py ]] || LANCE_LOG=error python "$root/tests/fuzz/seeds.py" seeds
export FUZZ_TABLES=$PWD/seeds/tables
mkdir -p found

# Usage: fuzz TARGET OPTION...
fuzz() {
    local TIMEFORMAT='%0U s user, %0S s system' failed=0
    mkdir -p "corpus/$1"
    { time "./$1_fuzz" "${@:2}" -max_len=16384 -timeout=120 -malloc_limit_mb=512 \
        -artifact_prefix="found/$1-" -print_funcs=0 -print_final_stats=1 "corpus/$1" "seeds/$1"; } \
        >"$1.log" 2>&1 || failed=1
    ((failed == 0)) || tail -n 60 "$1.log"
    echo "$1: $(sed -n 's/^stat::number_of_executed_units: *//p' "$1.log") inputs, $(tail -n 1 "$1.log")"
    return "$failed"
}

targets=("${@:2}")
if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(basename -s _fuzz.c "$root"/tests/fuzz/*_fuzz.c)
fi
limit=(-seed=1 -runs=5000)
(($# == 0)) || limit=(-max_total_time="$1")

runs=()
for target in "${targets[@]}"; do
    fuzz "$target" "${limit[@]}" &
    runs+=($!)
done
failed=0
for run in "${runs[@]}"; do
    wait "$run" || failed=1
done
exit "$failed"
