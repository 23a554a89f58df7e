/* Adds fragments of new rows to a draft. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Numbers admitted fragments and adds them, dropping empty ones from the list. An id below the
 * table's counter is kept as a reserved one. */
MUST_USE enum status new_fragments_number(struct draft *draft, Pb__Fragment **fragments,
                                          size_t *count, struct error *err);
/* Admits the fragments, numbers them and gives their rows fresh ids. */
MUST_USE enum status new_fragments_add(struct draft *draft, Pb__Fragment **fragments, size_t *count,
                                       struct error *err);
