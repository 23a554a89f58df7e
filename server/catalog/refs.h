/* Tags and branches, as Lance keeps them under a table's _refs/. Any thread. */
#pragma once

#include "server/store/store.h"

/* STATUS_INVALID unless Lance would accept the name for a branch. */
MUST_USE enum status refs_check_branch_name(const char *name, struct error *err);
/* What a tag names; `*branch` is NULL for main. STATUS_TAG_NOT_FOUND if there is none. */
MUST_USE enum status refs_resolve_tag(struct store *store, struct arena *arena, const char *table,
                                      const char *tag, const char **branch, uint64_t *version,
                                      struct error *err);
