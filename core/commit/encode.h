/* Turns a judged draft into a transaction and a manifest. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* The record of the request at hand. */
Pb__Member *encode_member(struct draft *draft);
/* Makes the draft's transaction one operation that holds all its members' edits. */
MUST_USE enum status encode_join(struct draft *draft, struct error *err);
/* Adds the transaction file to the side objects. The draft's arena holds the manifest. */
MUST_USE enum status encode_draft(struct draft *draft, const struct manifest **out,
                                  bytes_list *file, struct error *err);
