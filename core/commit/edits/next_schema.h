/* Works out the schema that a create, overwrite, merge or project asks for. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Takes the request's schema, or else the transaction's `*fields`. Gives ids to fields without
 * one, spells new fields as the table does, and makes the result the draft's and `*fields`. */
MUST_USE enum status next_schema_take(struct draft *draft, Pb__Field ***fields, size_t *count,
                                      struct error *err);
