/* One function for each operation: it turns the head, in the draft, into the next version, and
 * leaves the draft's transaction as it is to be stored. Each runs after the conflict matrix and
 * before the judge. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

typedef enum status apply_function(struct draft *draft, struct error *err);

/* apply_new.c */
apply_function apply_append, apply_overwrite, apply_reserve;
/* Numbers admitted fragments and adds them, dropping empty ones from the list. An id below the
 * table's counter is kept as a reserved one. */
MUST_USE enum status apply_new_fragments(struct draft *draft, Pb__Fragment **fragments,
                                         size_t *count, struct error *err);

/* apply_rows.c */
apply_function apply_delete, apply_update;
/* The first column that the update gives another file, by `moved`, without owning up to it in
 * fields_modified; or NULL. `deletes` is whether it also deletes rows of that fragment. */
const struct field *apply_find_unlisted(struct draft *draft, const bool *moved, bool deletes);

/* apply_columns.c */
apply_function apply_merge, apply_replacement;
/* Fragment `id`, which the request wants to change, as the head and earlier members leave it. */
MUST_USE enum status apply_find_target(struct draft *draft, uint64_t id, Pb__Fragment **out,
                                       struct error *err);
/* Adds to `fragment`, a copy of the head's, the files that only `requested` has; they supersede
 * the same fields' older columns. Refuses a request that saw other data than the head has. */
MUST_USE enum status apply_graft(struct draft *draft, Pb__Fragment *fragment,
                                 const Pb__Fragment *requested, struct error *err);
/* Removes the files that hold no field of the draft's schema, and says whether there were any. */
bool apply_drop_dead_files(struct draft *draft, Pb__Fragment *fragment);

/* apply_rewrite.c */
apply_function apply_rewrite;
/* Checks that a group replaces fragments as the head has them with as many rows as are live. */
MUST_USE enum status apply_check_group(struct draft *draft, Pb__RewriteGroup *group,
                                       struct error *err);

/* apply_index.c */
apply_function apply_create_index, apply_drop_index;

/* apply_schema.c */
apply_function apply_project, apply_upgrade;
/* Turns the draft into a semantic-types table, or lists the obstacles. */
MUST_USE enum status apply_semantic_types(struct draft *draft, struct error *err);

/* apply_config.c */
apply_function apply_update_config, apply_update_bases;
MUST_USE enum status apply_new_bases(struct draft *draft, Pb__BasePath **bases, size_t count,
                                     struct error *err);

/* apply_copy.c */
apply_function apply_restore, apply_clone;
/* The version that a restore goes back to. */
MUST_USE enum status apply_restore_target(struct draft *draft, const struct manifest **out,
                                          struct error *err);
/* Starts the draft as a copy of `source`. */
void apply_copy_of(struct draft *draft, const struct manifest *source);
