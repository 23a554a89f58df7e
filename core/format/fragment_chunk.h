/* The inside of a fragment list, for fragments.c and fragments_build.c only. */
#pragma once

#include "core/format/fragments.h"

#include <stdatomic.h>

/* One allocation: this header, the entries, then the bytes that they point into. */
struct fragment_chunk {
    atomic_size_t references;
    struct fragment_totals totals;
    struct bytes encoded; /* each fragment as field 2 of a Manifest: tag, length, message */
    size_t count;
    struct fragment_entry entries[];
};
