/* Tags and branches, as Lance keeps them under a table's _refs/. Results live in the arena. Any
 * thread. */
#pragma once

#include "api/json.h"
#include "server/store/store.h"

enum ref_kind { REF_TAG, REF_BRANCH };

struct ref {
    const char *name;
    /* The version that a tag names, or that a branch starts from. `branch` is NULL for main. */
    const char *branch;
    uint64_t version;
    uint64_t manifest_size;
    json_t *file; /* all that is stored */
};

typedef LIST(struct ref) ref_list;

/* STATUS_INVALID unless Lance would accept the name for a branch. */
MUST_USE enum status refs_check_branch_name(const char *name, struct error *err);
/* Where a branch (NULL for main) keeps its versions and files. */
const char *refs_branch_location(struct arena *arena, const char *table, const char *branch);
/* What a tag names; `*branch` is NULL for main. STATUS_TAG_NOT_FOUND if there is none. */
MUST_USE enum status refs_resolve_tag(struct store *store, struct arena *arena, const char *table,
                                      const char *tag, const char **branch, uint64_t *version,
                                      struct error *err);

/* STATUS_TAG_NOT_FOUND or STATUS_BRANCH_NOT_FOUND if there is none. */
MUST_USE enum status refs_get(struct store *store, struct arena *arena, const char *table,
                              enum ref_kind kind, const char *name, struct ref *out,
                              struct error *err);
/* The first `limit` (0 for all) whose names come after `after` (or NULL), by name. */
MUST_USE enum status refs_list(struct store *store, struct arena *arena, const char *table,
                               enum ref_kind kind, const char *after, size_t limit, ref_list *out,
                               struct error *err);
/* Creates the tag, or with `replace` moves an existing one. `tag->file` is not used. */
MUST_USE enum status refs_write_tag(struct store *store, struct arena *arena, const char *table,
                                    const struct ref *tag, bool replace, struct error *err);
/* Records a branch whose first version exists. `branch->file` is not used. */
MUST_USE enum status refs_write_branch(struct store *store, struct arena *arena, const char *table,
                                       const struct ref *branch, struct error *err);
/* Removes the reference alone. */
MUST_USE enum status refs_delete(struct store *store, struct arena *arena, const char *table,
                                 enum ref_kind kind, const char *name, struct error *err);
/* STATUS_INVALID, naming it, if a tag is on or a branch starts from one of the `versions` of
 * `branch`. They are ascending; NULL stands for all. */
MUST_USE enum status refs_check_unused(struct store *store, struct arena *arena, const char *table,
                                       const char *branch, const u64_list *versions,
                                       struct error *err);
