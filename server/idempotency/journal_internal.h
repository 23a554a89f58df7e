/* The inside of a journal, for its own files and the checkpointer only. */
#pragma once

#include "core/base/map.h"
#include "server/idempotency/journal.h"

#include <pthread.h>
#include <stdatomic.h>

enum { JOURNAL_FORMAT = 1, scope_bytes = 16 };

/* A stored checkpoint. Its keys stay in storage; memory holds 8 bytes of each. */
struct segment {
    struct segment *next;
    char name[48];
    bool disowned;
    int64_t newest_ns;    /* the latest time of its keys, by the wall clock */
    int64_t least_age_ns; /* of its keys, when it was written */
    int64_t written_ns;   /* by our monotonic clock; it may have been earlier, and never later */
    size_t count;
    uint64_t hashes[]; /* ascending */
};

/* Keys that no checkpoint has yet. */
struct unsaved {
    struct unsaved *next;
    struct arena *arena;
    struct map by_scope;
    LIST(Pb__KeyRecord *) keys;
};

struct journal {
    atomic_size_t references;
    struct store *store;
    int64_t window_ns;
    /* Held for as long as checkpoints are being read or written, and taken before `lock`. */
    pthread_mutex_t storage_lock;
    pthread_mutex_t lock; /* for the rest */
    Pb__JournalSegment state;
    char transaction_file[96];
    int64_t gap_noted_ns; /* as `written_ns` is */
    /* The newest version that the audit log has been given, and that it has stored. */
    uint64_t reported, audited;
    bool has_news;
    struct segment *segments; /* newest first */
    struct unsaved *unsaved;  /* newest first; only the first takes more */
    bool first_is_frozen;
    bool is_waiting; /* these two are the checkpointer's */
    struct journal *next_waiting;
    char folder[];
};

/* A key expires once both clocks say that the window has passed, so no step of the wall clock can
 * end it early. `time_ns` is by the wall clock, and `age_ns` was measured on monotonic ones. */
bool journal_has_expired(const struct journal *journal, int64_t time_ns, int64_t age_ns);
void journal_set_state(struct journal *journal, const Pb__JournalSegment *state);
void unsaved_free(struct unsaved *unsaved);
/* STATUS_NOT_FOUND if another daemon has merged it away. */
MUST_USE enum status segment_read(const struct journal *journal, struct arena *arena,
                                  const char *name, Pb__JournalSegment **out, struct error *err);
