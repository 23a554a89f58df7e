/* One simulated run, from an empty warehouse to the last checks. It needs a process of its own. */
#pragma once

#include "tests/simulation/world.h"

struct run_result {
    uint64_t commits, versions, digest;
};

/* Exits with EXIT_VIOLATION if something that always holds does not. */
struct run_result run_seed(uint64_t seed, enum sabotage sabotage);
