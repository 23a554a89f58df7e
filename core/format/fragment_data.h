/* Which data file holds which field of a fragment. Any thread. */
#pragma once

#include "core/format/fragments.h"
#include "core/schema/schema.h"

/* Whether both name the same object. Either may be NULL. */
bool data_file_same(const Pb__DataFile *a, const Pb__DataFile *b);
/* The fragment's entry for the same object as `file`, or NULL. */
Pb__DataFile *fragment_find_file(const Pb__Fragment *fragment, const Pb__DataFile *file);
/* Whether any of the file's columns belongs to a field of `schema`. */
bool data_file_is_live(const Pb__DataFile *file, const struct schema *schema);

/* For each position in `schema`, the file that holds that field's values, or NULL. A parent has
 * the file of its first descendant that has one. */
const Pb__DataFile **fragment_holders(struct arena *arena, const Pb__Fragment *fragment,
                                      const struct schema *schema);
/* For each position in `schema`, whether `after` takes that field, or one below it, from another
 * file than `before` does. NULL if that holds for none. */
const bool *fragment_moved_fields(struct arena *arena, const Pb__Fragment *before,
                                  const Pb__Fragment *after, const struct schema *schema);
bool fragment_same_deletions(const Pb__Fragment *a, const Pb__Fragment *b);
