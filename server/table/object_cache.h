/* A bounded cache of bytes by name. It never asks whether they are still current, so it suits
 * objects whose names are never given to other bytes: assignment state and deletion files. Any
 * thread. */
#pragma once

#include "server/table/versions.h"

enum { object_cache_bytes_default = 32 << 20 };

struct object_cache;

struct object_cache *object_cache_new(size_t bytes_max);
/* Accepts NULL. Objects that an arena still holds last until it is freed. */
void object_cache_free(struct object_cache *cache);

/* Supplies the wanted objects that it has, but for fresh ones, and adds the others to `missed`. */
void object_cache_supply(struct object_cache *cache, struct inputs *inputs, input_list *missed);
/* Takes those that have been fetched since. The caller has found them sound and part of a table. */
void object_cache_keep(struct object_cache *cache, const input_list *missed);
/* False if it is not there. The content lasts as long as `arena`. */
bool object_cache_get(struct object_cache *cache, struct arena *arena, const char *location,
                      struct bytes *content, int64_t *modified_ns);
/* Takes a copy of a sound object, in place of any that has the name. */
void object_cache_put(struct object_cache *cache, const char *location, struct bytes content,
                      int64_t modified_ns);

typedef enum status inputs_user(void *context, struct inputs *inputs, struct error *err);

/* Calls `use` until it is no longer pending, supplying what it wants; the inputs live in `arena`.
 * Objects are kept only if it succeeds, so that a damaged one is read again. Blocks on storage. */
MUST_USE enum status object_cache_run(struct object_cache *cache, const struct version_log *log,
                                      struct arena *arena, inputs_user *use, void *context,
                                      struct error *err);
