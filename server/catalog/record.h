/* Small documents under _catalog/ that change over time, on create-if-absent alone: a record is a
 * folder of numbered generations, and the highest one counts. Any thread. */
#pragma once

#include "server/store/store.h"

struct record {
    uint64_t generation; /* 0 if never written */
    struct bytes content;
};

/* Reads the newest generation. If `watches` is not NULL, adds the location that stays absent for
 * as long as this answer holds, so that a cache can check it beside its other calls. */
MUST_USE enum status record_read(struct store *store, struct arena *arena, const char *folder,
                                 struct record *out, text_list *watches, struct error *err);
/* The same for several records, in two batches. */
MUST_USE enum status record_read_many(struct store *store, struct arena *arena,
                                      const char *const *folders, size_t count, struct record *out,
                                      text_list *watches, struct error *err);
/* Reads one generation. If it has not been written, `out->generation` is 0 and it is watched. */
MUST_USE enum status record_read_at(struct store *store, struct arena *arena, const char *folder,
                                    uint64_t generation, struct record *out, text_list *watches,
                                    struct error *err);
/* Writes the generation after `previous`. STATUS_CONFLICT if someone else did first, unless they
 * wrote the very same bytes. */
MUST_USE enum status record_write(struct store *store, const char *folder, uint64_t previous,
                                  struct bytes content, struct error *err);
/* Where a generation is stored. */
char *record_location(struct arena *arena, const char *folder, uint64_t generation);
