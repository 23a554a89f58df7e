/* Makes one change of those that several deletes or updates made to fragments. The draft's
 * thread. */
#pragma once

#include "core/commit/edits/rows.h"

/* Leaves the draft with one edit for each fragment, and with only the deletion files that those
 * use. `*changes` then lists the head's fragments among them. */
MUST_USE enum status join_row_changes(struct draft *draft, struct row_changes *changes,
                                      struct error *err);
