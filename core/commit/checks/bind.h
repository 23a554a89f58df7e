/* Ties a data file's columns to the table's fields. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* The schema whose names the writer used: the one that it commits, or the one that it read. */
MUST_USE enum status bind_writers_schema(struct draft *draft, const struct schema **out,
                                         struct error *err);
/* Sets the file's fields and column indices from the names in its footer. */
MUST_USE enum status bind_by_name(struct draft *draft, Pb__DataFile *file,
                                  const struct footer *footer, struct error *err);
/* Checks that each listed column is what its field says: name, type, identity and nullability. One
 * without a field must have been dropped. Notes the file's layouts on a semantic-types table.
 * `is_relisted` is whether an overwrite takes the file from the head. */
MUST_USE enum status bind_check_columns(struct draft *draft, Pb__DataFile *file,
                                        const struct footer *footer, bool is_relisted,
                                        struct error *err);
/* Once each new file of a fragment has passed that: no field reads as null although `file` has an
 * unlisted column of its name. */
MUST_USE enum status bind_check_none_left_out(struct draft *draft, const Pb__Fragment *fragment,
                                              const Pb__DataFile *file, const struct footer *footer,
                                              struct error *err);
