/* Fragments in the form of pylance's FragmentMetadata.to_json(). Results live in the arena; one
 * thread. */
#pragma once

#include "api/json.h"
#include "proto/table.pb-c.h"

/* An array of integers from `min` up, or nothing. */
int32_t *ids_from_json(struct json_at at, int32_t min, size_t *count);
Pb__DataFile *data_file_from_json(const struct json_at *at);
/* An array of fragments, or nothing. With `need_ids`, each must say which it is. */
Pb__Fragment **fragments_from_json(struct json_at at, bool need_ids, size_t *count);
/* Adds a fragment for each name in an array of file names. */
void fragments_add_files(struct json_at at, Pb__Fragment ***fragments, size_t *count);

json_t *ids_to_json(const int32_t *ids, size_t count);
json_t *fragment_to_json(const Pb__Fragment *fragment);
