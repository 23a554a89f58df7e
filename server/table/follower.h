/* What a committer knows of its table beyond the head: the files in use, the recent versions and
 * the journal. It follows the table version by version, whoever wrote them. Used by the table's
 * committer only; all zeros is a follower that knows nothing. */
#pragma once

#include "core/commit/file_index.h"
#include "server/idempotency/checkpointer.h"
#include "server/table/key_hint.h"
#include "server/table/recent.h"
#include "server/table/snapshot.h"

struct follower {
    struct snapshot tip; /* where it stands */
    struct file_index *files;
    struct recent *recent;
    struct journal *journal;
    struct key_hint key_hint;
    bool replaced_keys; /* the stored journal had keys, but was not this table's as it is now */
    uint64_t resets;    /* counts the times that it found another table and started over */
};

/* The daemon around a follower, and its table's name. */
struct follower_context {
    struct store *store;
    struct audit *audit;
    struct checkpointer *checkpointer;
    int64_t window_ns;
    const struct object_id *id;
    const char *branch;
};

void follower_release(struct follower *follower);
size_t follower_memory(const struct follower *follower);
/* Whether it stands at the snapshot's head. */
bool follower_is_at(const struct follower *follower, const struct snapshot *snapshot);

/* Reads the versions between its tip and the snapshot's head. */
MUST_USE enum status follower_follow(struct follower *follower,
                                     const struct follower_context *context,
                                     const struct snapshot *snapshot, struct error *err);
/* Takes the version that we have just published on its tip, which is the snapshot's head. */
void follower_record(struct follower *follower, const struct follower_context *context,
                     const struct snapshot *snapshot, const Pb__Transaction *transaction);
