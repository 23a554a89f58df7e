/* The contents of deletion files. Any thread. */
#pragma once

#include "core/format/rowset.h"

enum deletion_type { DELETION_ARROW = 0, DELETION_BITMAP = 1 };

/* Reads an .arrow or a .bin file of a fragment with `physical_rows` rows (0 if unknown), which
 * also bounds the memory used. STATUS_INVALID if it is malformed or names a row outside the
 * fragment; the caller says which file it was. */
MUST_USE enum status deletion_decode(struct arena *arena, enum deletion_type type,
                                     struct bytes file, uint64_t physical_rows, rowset **out,
                                     struct error *err);
