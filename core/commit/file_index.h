/* Finds a data file in a table without going through all its fragments. It is a filter: it may
 * remember files that have gone, and a hit is confirmed in the manifest. One thread at a time. */
#pragma once

#include "core/format/manifest.h"

struct file_index;

struct file_index *file_index_new(void);
void file_index_free(struct file_index *index);
/* Makes it hold the files of `manifest`, given that it holds those of `earlier` (or NULL). */
void file_index_advance(struct file_index *index, const struct manifest *earlier,
                        const struct manifest *manifest);
size_t file_index_memory(const struct file_index *index);

/* The fragment of `manifest`, the table at `table`, that has the file at `location`; or NULL. */
MUST_USE enum status file_index_find(struct arena *arena, const struct file_index *index,
                                     const struct manifest *manifest, const char *table,
                                     const char *location, const struct fragment_entry **out,
                                     struct error *err);
