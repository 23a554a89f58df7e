/* What must outlast a table's versions: the idempotency keys that succeeded, and the features that
 * were on. It follows the versions in order and is checkpointed under _catalog/, off the commit's
 * path; whatever a crash loses is read again from the versions.
 *
 * The table's committer makes every call but those for a checkpoint, which one other thread may
 * make at the same time. */
#pragma once

#include "core/commit/request.h"
#include "core/history/change.h"
#include "proto/journal.pb-c.h"
#include "server/store/store.h"

struct journal;

/* A journal with nothing loaded. The caller owns one reference. */
struct journal *journal_new(struct store *store, const char *uid, const char *branch,
                            int64_t window_ns);
struct journal *journal_ref(struct journal *journal);
/* Accepts NULL. */
void journal_unref(struct journal *journal);
size_t journal_memory(struct journal *journal);

/* Where it stands, without keys. Changed only by the committer's own calls. */
const Pb__JournalSegment *journal_state(const struct journal *journal);
/* Whether storage has a checkpoint, after which no version may go unnoticed. */
bool journal_is_started(struct journal *journal);

/* Reads the checkpoints that it does not know yet, and moves on to the newest. */
MUST_USE enum status journal_load(struct journal *journal, struct error *err);
/* Sets aside what was loaded, which belongs to an earlier table at this location. */
void journal_disown(struct journal *journal);
/* Whether it has keys, or had before it was disowned. */
bool journal_has_keys(struct journal *journal);
/* Takes the next version, whose keys are known to be at least `age_ns` old. */
void journal_absorb(struct journal *journal, const struct change *change, int64_t age_ns);
/* The newest version that the audit log has been given or does not need. A checkpoint that was
 * written while that log failed leaves it behind the journal's own version. */
uint64_t journal_reported(struct journal *journal);
void journal_set_reported(struct journal *journal, uint64_t version);
/* Notes that the versions before this one vanished unread. */
void journal_note_gap(struct journal *journal, uint64_t version, int64_t modified_ns);

/* The earlier success with the request's key or transaction uuid, in `arena`; or NULL. */
MUST_USE enum status journal_find(struct journal *journal, struct arena *arena,
                                  const struct commit_request *request, const Pb__KeyRecord **out,
                                  struct error *err);
/* The caller's committed receipt with that key, with its version, in `arena`; or NULL. */
MUST_USE enum status journal_find_receipt(struct journal *journal, struct arena *arena,
                                          const char *caller, const char *key, Pb__Receipt **out,
                                          struct error *err);
/* Whether the request, which has no record, may have succeeded in a version that vanished unread.
 */
bool journal_doubts(const struct journal *journal, const struct commit_request *request,
                    int64_t newest_file_ns);

/* Writes a checkpoint for each journal that has news, in one batch; the status of each of
 * `outcomes` tells how it went. `flush_audit` runs once it is settled which versions they cover,
 * and returns whether the audit log has stored all that it was given. */
void journals_save(struct journal **journals, size_t count, bool (*flush_audit)(void *),
                   void *context, struct error *outcomes);
