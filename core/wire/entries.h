/* Protobuf maps with text keys: metadata and configuration. Of equal keys the last one counts.
 * Changes go to a fresh array in the arena, so shallow copies are safe. Any thread. */
#pragma once

#include "core/wire/wire.h"
#include "proto/table.pb-c.h"

/* The most keys that a commit may bring for one map; look-ups are linear. */
enum { entries_max = 4096 };

struct entries {
    Pb__Entry **items;
    size_t count;
};

/* A message's map as `struct entries`, and back. */
#define ENTRIES(message, map) ((struct entries){(message)->map, (message)->n_##map})
#define ENTRIES_STORE(message, map, ...)                                                           \
    do {                                                                                           \
        struct entries stored_ = (__VA_ARGS__);                                                    \
        (message)->map = stored_.items;                                                            \
        (message)->n_##map = stored_.count;                                                        \
    } while (0)

/* NULL if absent. */
const Pb__Entry *entries_find(struct entries entries, const char *key);
/* Empty if absent. */
struct bytes entries_value(struct entries entries, const char *key);
/* Whether the value is one of Lance's spellings of true. */
bool entries_true(struct entries entries, const char *key);
/* Borrows the key and the value. */
struct entries entries_with(struct arena *arena, struct entries entries, const char *key,
                            struct bytes value);
struct entries entries_without(struct arena *arena, struct entries entries, const char *key);
bool entries_equal(struct entries a, struct entries b);
