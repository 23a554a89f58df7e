/* Checks new data files against their footers and the table. The draft's thread. */
#pragma once

#include "core/commit/draft.h"
#include "core/schema/compat.h"

/* Checks `file`, which is new to `fragment`, against the draft's schema. Unless the manifest is
 * staged, it also fills in what the request left open: the columns, the size and the fragment's
 * rows, and on a semantic-types table the file's layouts. */
MUST_USE enum status admit_file(struct draft *draft, Pb__Fragment *fragment, Pb__DataFile *file,
                                struct error *err);
/* Whether a file that the head's fragment lacks can be passed over: the head lets go of a file once
 * its columns have all been dropped or superseded, and a request may still list it. One that the
 * commit claims to write is a new file with the wrong ids instead. */
bool admit_is_spent(const struct draft *draft, const Pb__DataFile *file);
/* For an existing fragment, once its new files are admitted and in place: no field reads as null
 * although one of them has its column. */
MUST_USE enum status admit_check_added_files(struct draft *draft, const struct fragment_edit *edit,
                                             struct error *err);
/* Admits each file of each fragment. */
MUST_USE enum status admit_fragments(struct draft *draft, Pb__Fragment *const *fragments,
                                     size_t count, struct error *err);
/* Checks the schema that the request declares for its input, if it does. */
MUST_USE enum status admit_declared_input(struct draft *draft, bool whole_rows, struct error *err);

/* Whether a file has the size and the rows that are recorded for it. */
MUST_USE enum status admit_check_counts(const Pb__Fragment *fragment, const Pb__DataFile *file,
                                        const struct input *found, struct error *err);

/* A comparison with the draft's schema, under the request's conversions. */
struct comparison admit_comparison(struct draft *draft, const char *source);
