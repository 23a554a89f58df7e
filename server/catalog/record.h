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

/* All generations of a record but the newest. */
struct old_generations {
    text_list locations;
    int64_t oldest_ns; /* when the first of them was written */
};

MUST_USE enum status record_list_old(struct store *store, struct arena *arena, const char *folder,
                                     struct old_generations *out, struct error *err);
/* Deletes objects under _catalog/, in batches and in order of batch. To delete a generation revives
 * the cached answers that watch its name, so those must have been ended in another way. */
MUST_USE enum status records_delete(struct store *store, const text_list *locations,
                                    struct error *err);
