/* Fields of semantic-types tables: their spelling, output encodings and file layouts. Any thread.
 */
#pragma once

#include "core/schema/types.h"

/* Rewrites `stored`, a copy of `field`, as a table spells it: with `semantic` the canonical name
 * and the implied output encoding, otherwise the exact type. */
MUST_USE enum status semantic_spell(struct arena *arena, const struct field *field, bool semantic,
                                    Pb__Field *stored, struct error *err);

/* Refuses an encoding that the field's type does not have, naming those that it has. */
MUST_USE enum status semantic_check_encoding(struct arena *arena, const struct field *field,
                                             const char *encoding, struct error *err);
/* What a read returns unless the caller overrides it. NULL if the type has no encodings. */
const char *semantic_encoding(struct arena *arena, const struct field *field);

/* The layout of the field in files that note none. */
const char *semantic_usual_layout(struct arena *arena, const Pb__Manifest *header,
                                  const struct field *field);
/* The layout noted for a field, or NULL. */
const char *semantic_noted_layout(Pb__Layout *const *layouts, size_t count, int32_t field_id);
Pb__Layout *semantic_new_layout(struct arena *arena, int32_t field_id, const char *layout);
