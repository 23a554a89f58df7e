/* What a name stands for and which version is newest, as seen at one moment, and how to find out
 * cheaply whether that still holds. A snapshot is a value that owns references; one thread each. */
#pragma once

#include "core/base/shared.h"
#include "server/catalog/catalog.h"
#include "server/catalog/horizons.h"
#include "server/table/landings.h"

/* What a name stands for. Immutable. */
struct binding {
    struct shared_arena *shared;
    struct table_entry entry;
    const struct policy *policy;
    struct stored_horizon cleanup;
    const char *location; /* of the branch */
    text_list watches;    /* it holds while these stay absent */
};

enum { head_tag_bytes = 96 };

struct snapshot {
    const struct binding *binding; /* NULL if nothing has been seen yet */
    const struct manifest *head;
    enum manifest_naming naming;
    uint64_t stamp;  /* of _versions/ */
    int64_t read_ns; /* when a reader last set out to test it, on the monotonic clock; or 0 */
    char head_tag[head_tag_bytes];
};

struct snapshot snapshot_copy(const struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);
struct version_log snapshot_log(struct store *store, const struct snapshot *snapshot);
struct landing_reader snapshot_landing_reader(struct store *store, struct arena *arena,
                                              const struct snapshot *snapshot, const char *branch);
void snapshot_set_head(struct snapshot *snapshot, const struct manifest *head, const char *tag);

/* The calls that test a snapshot, for the caller to run beside its own. */
struct probe {
    struct store_call *calls; /* with room for one more */
    size_t count;
};

struct probe snapshot_probe(struct arena *arena, const struct snapshot *snapshot);
/* Whether a finished probe of `earlier` shows that `later` was the table's state at some moment
 * since the probe began. It does if nothing had changed then but versions up to that of `later`,
 * which must descend from `earlier`. */
bool snapshot_probe_vouches(struct arena *arena, const struct probe *probe,
                            const struct snapshot *earlier, const struct snapshot *later);
/* Brings the snapshot up to date. `probe` has been run, or is NULL to run one here. */
MUST_USE enum status snapshot_refresh(struct store *store, const struct object_id *id,
                                      const char *branch, struct snapshot *snapshot,
                                      const struct probe *probe, struct error *err);
