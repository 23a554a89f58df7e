/* The table or warehouse that a command which works on storage itself was pointed at. */
#pragma once

#include "server/cli/options.h"
#include "server/store/store.h"

struct place {
    struct store_settings settings; /* `warehouse` may be left out */
    text_list roots;
    uint64_t timeout_ms;

    struct store *store;
    const char *table; /* its location, or NULL if the path is a warehouse */
    bool in_warehouse; /* false for a table for which none is known */
};

enum { place_option_count = 6 };

/* Fills in the first `place_option_count` options, which set the first paragraph. */
void place_options(struct place *place, struct cli_option *options);
/* A table's warehouse is the nearest folder above it with a _catalog, unless one was given. The
 * arena owns the store. */
MUST_USE enum status place_open(struct arena *arena, const char *path, bool read_only,
                                struct place *place, struct error *err);
