/* Base paths: the places outside a table's folder where its files may lie. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Adds them to the draft, and numbers those without an id. */
MUST_USE enum status bases_add(struct draft *draft, Pb__BasePath **bases, size_t count,
                               struct error *err);
