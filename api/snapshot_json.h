/* A version of a table in JSON, for the reading routes. Results live in the arena; one thread. */
#pragma once

#include "api/json.h"
#include "core/commit/view.h"
#include "core/history/change.h"

json_t *u64s_to_json(const uint64_t *values, size_t count);
json_t *features_to_json(unsigned features);
/* From keys and values in turn. */
json_t *pairs_to_json(text_list pairs);

/* Each field's output encoding, by position; NULL unless the table has semantic types. */
const char **snapshot_encodings(struct arena *arena, const struct schema *schema,
                                unsigned features);
/* The version, its features and its schema. `overrides`, or NULL, is the text of a JSON object
 * from field path to output encoding. The caller owns `*out`. */
MUST_USE enum status snapshot_outline(struct arena *arena, const struct manifest *manifest,
                                      const char *overrides, json_t **out, struct error *err);
/* Adds the rest of a snapshot, but for its fragments, to an outline. */
void snapshot_add_details(struct arena *arena, const struct manifest *manifest, json_t *outline);
/* Adds the views to an outline. `fields`, or NULL, is the text of a JSON array of field paths. */
MUST_USE enum status snapshot_add_views(struct arena *arena, const struct manifest *manifest,
                                        struct view_options options, const char *fields,
                                        json_t *outline, struct error *err);

/* An entry of the history. `before` is the version that precedes it, or NULL. */
json_t *history_entry_to_json(struct arena *arena, const struct manifest *manifest,
                              const Pb__Transaction *transaction, const struct manifest *before);
json_t *schema_changes_to_json(struct arena *arena, const struct manifest *before,
                               const struct manifest *after, bool ids_hold);
