/* Works out what cleanup would remove from a table, and removes none of it. Blocks on storage. */
#pragma once

#include "core/history/horizon.h"
#include "core/history/retention.h"
#include "core/maintenance/object_kind.h"
#include "core/maintenance/references.h"
#include "server/maintenance/inventory.h"

#include <stdatomic.h>

struct doomed {
    const char *location;
    uint64_t size;
    enum object_kind kind;
    const char *folder; /* that is left empty, or NULL */
};

typedef LIST(struct doomed) doomed_list;

struct cleanup_plan {
    struct store *store;
    struct arena *arena; /* for the results */
    const char *table, *uid;
    struct retention retention;
    int64_t now_ns;
    const struct references *borrowed; /* what other tables need */
    const struct horizon *limit;       /* nothing is doomed unless it is behind this; or NULL */
    const atomic_bool *stopping;       /* or NULL */
    bool tidies_readers;               /* remove the notes of readers that have lapsed */

    struct inventory inventory;
    doomed_list versions, files;
    uint64_t kept_versions;
    int64_t head_time_ns;   /* the earliest time in a branch's newest manifest */
    struct horizon horizon; /* the least that covers what is doomed, with every branch in order */
};

/* Fills in the second paragraph. STATUS_BUSY if versions vanish meanwhile. */
MUST_USE enum status cleanup_plan_make(struct cleanup_plan *plan, struct error *err);
/* Adds what the versions with these `numbers` need. */
MUST_USE enum status cleanup_plan_add_references(const struct version_log *log,
                                                 const u64_list *numbers,
                                                 const atomic_bool *stopping,
                                                 struct references *references, struct error *err);
/* STATUS_BUSY once `stopping`, which may be NULL, is set. */
MUST_USE enum status cleanup_plan_check_stop(const atomic_bool *stopping, struct error *err);
