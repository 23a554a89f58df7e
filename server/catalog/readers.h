/* The versions that readers have lately asked a daemon for, which retention spares. Each note is an
 * object under _catalog/tables/<uid>/ whose name holds a version and a time, so that every daemon's
 * cleanup sees it. Blocks on storage; any thread. */
#pragma once

#include "server/store/store.h"

/* Remembers the notes that this daemon has stored, so that few reads have to store one. */
struct readers *readers_new(void);
void readers_free(struct readers *readers);

/* Has `version` and all later ones spared for at least `period_ms`, and for up to half as long
 * again. `branch` is NULL for main. A failure is logged, and does not concern the read. */
void readers_note(struct readers *readers, struct store *store, const char *uid, const char *branch,
                  uint64_t version, uint64_t period_ms);
/* The oldest version to spare, or UINT64_MAX. With `tidy` it removes the notes that have lapsed. */
MUST_USE enum status readers_oldest(struct store *store, struct arena *arena, const char *uid,
                                    const char *branch, bool tidy, uint64_t *out,
                                    struct error *err);
