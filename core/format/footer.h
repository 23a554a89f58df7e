/* What a Lance data file says of itself. Any thread. */
#pragma once

#include "core/base/map.h"
#include "core/format/fragments.h"
#include "core/schema/schema.h"

enum { footer_tail_bytes = 8 << 10, footer_tail_bytes_max = 256 << 20 };

struct footer {
    enum data_version version;
    uint64_t rows;
    const struct schema *schema;
    /* The field that each column holds. In a 0.1 file every field counts as a column. */
    const struct field **columns;
    size_t column_count;
};

/* Reads the last bytes of a file of `file_size` bytes, borrowing nothing from them. Returns
 * STATUS_NEEDS_INPUTS, with `*tail_needed` set, if they are too few, and STATUS_FILE_MISMATCH for
 * what is no Lance file. Files with the same schema share it through `schemas`, a map in `arena`.
 */
MUST_USE enum status footer_parse(struct arena *arena, struct map *schemas, struct bytes tail,
                                  uint64_t file_size, const struct footer **out,
                                  uint64_t *tail_needed, struct error *err);
