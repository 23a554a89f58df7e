/* Reading a table's _versions/ folder, with no cache. Any thread; results live in the arena. */
#pragma once

#include "core/format/paths.h"
#include "core/history/inputs.h"
#include "server/store/store.h"

struct version_log {
    struct store *store;
    const char *location; /* of the table or the branch */
    enum manifest_naming naming;
};

struct version_entry {
    uint64_t version, size;
    int64_t modified_ns;
};

typedef LIST(struct version_entry) version_list;

/* Adds the manifests in one page of a listing of _versions/, and sets `*naming` by them. */
MUST_USE enum status versions_in_listing(struct arena *arena, const struct store_call *list,
                                         enum manifest_naming *naming, version_list *versions,
                                         struct error *err);
/* Every version, oldest first; sizes and times come with `details`. Sets `log->naming`. */
MUST_USE enum status versions_list(struct version_log *log, struct arena *arena, bool details,
                                   version_list *out, struct error *err);

/* Up to `limit` versions below `before`, newest first. */
MUST_USE enum status versions_list_before(struct version_log *log, struct arena *arena,
                                          uint64_t before, size_t limit, version_list *out,
                                          struct error *err);
/* How many manifests the size of `like` (or NULL) to hold at a time. */
size_t versions_batch_size(const struct manifest *like);

/* Bounds the memory of all the manifests that the process is reading, or holds for requests. A read
 * that finds no room in time is STATUS_UNAVAILABLE. Call before any thread starts. */
void versions_set_budget(size_t bytes);
/* Counts what `arena` keeps of versions against that bound, until it is freed. */
void versions_charge(struct arena *arena, size_t bytes);
size_t versions_budget(void);

struct version {
    uint64_t number;
    bool make_durable;  /* see store.h */
    enum status status; /* STATUS_VERSION_NOT_FOUND, STATUS_DAMAGED, or the store's */
    const char *failure;
    const struct manifest *manifest;
    const Pb__Transaction *transaction; /* NULL if it is gone or unreadable */
    const char *tag;
    int64_t modified_ns;
};

/* Reads the versions whose `number` is set, in one batch. `like`, or NULL, is a manifest that
 * they may share fragments with. */
void versions_read(const struct version_log *log, struct arena *arena, const struct manifest *like,
                   struct version *versions, size_t count);
MUST_USE enum status versions_read_one(const struct version_log *log, struct arena *arena,
                                       const struct manifest *like, uint64_t number,
                                       struct version *out, struct error *err);

/* Fetches all that is wanted of `inputs`, for code in core/ that returned STATUS_NEEDS_INPUTS. */
void versions_fetch(const struct version_log *log, const struct manifest *like,
                    struct inputs *inputs);
