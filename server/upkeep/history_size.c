#include "server/upkeep/history_size.h"

#include "core/policy/rules.h"
#include "server/maintenance/cleanup_plan.h"

#include <inttypes.h>

enum {
    files_listed_max = 250000,
    /* Below this, a new table's few manifests would already outweigh its rows. */
    history_bytes_min = 64 << 10,
};

static void add_object(struct arena *arena, const struct table_state *state,
                       const struct references *needed, const struct store_entry *object,
                       struct history_size *out)
{
    const char *in_versions = text_after(object->name, "_versions/"), *owner;
    uint64_t version;
    enum manifest_naming naming;
    if (in_versions != NULL && path_parse_manifest_name(in_versions, &version, &naming)) {
        out->versions++;
        out->history_bytes += version < state->head->version ? object->size : 0;
        return;
    }
    enum object_kind kind = object_classify(arena, object->name, &owner);
    if (kind == OBJECT_OTHER)
        return;
    const char *root = state->log.location;
    if ((kind == OBJECT_BLOB && needed->any_blob) ||
        references_has(needed, arena_printf(arena, "%s/%s", root, owner)))
        out->head_bytes += kind == OBJECT_TRANSACTION ? 0 : object->size;
    else
        out->history_bytes += object->size;
}

static enum status measure(struct arena *arena, const struct table_state *state,
                           struct history_size *out, struct error *err)
{
    struct references needed = {.arena = arena};
    struct inputs inputs = {.arena = arena};
    enum status status;
    while ((status = references_add(&needed, &inputs, state->log.location, state->head, NULL,
                                    err)) == STATUS_NEEDS_INPUTS)
        versions_fetch(&state->log, state->head, &inputs);
    TRY(status);
    struct store_call list = {.verb = STORE_LIST,
                              .location = state->log.location,
                              .limit = files_listed_max,
                              .recursive = true,
                              .details = true};
    TRY(store_do(state->log.store, arena, &list, err));
    *out = (struct history_size){.is_complete = !list.more};
    for (size_t i = 0; i < list.entries.count; i++)
        add_object(arena, state, &needed, &list.entries.items[i], out);
    return STATUS_OK;
}

enum status history_size_of(const struct table_state *state, struct history_size *out,
                            struct error *err)
{
    struct arena *arena = arena_new();
    enum status status = measure(arena, state, out, err);
    arena_free(arena);
    return status;
}

const char *history_size_advice(struct arena *arena, const struct history_size *size,
                                uint64_t data_bytes, const struct policy *policy)
{
    data_bytes = MAX(data_bytes, size->head_bytes);
    if (size->history_bytes <= MAX(data_bytes, history_bytes_min))
        return NULL;
    const char *remedy =
        "Set the policy {\"retention\": {\"older_than\": \"1h\", \"grace\": \"1h\"}} to have the "
        "daemon remove versions an hour after they were replaced. They cannot be restored then.";
    if (policy != NULL && policy->retention != NULL)
        remedy = rule_warns(policy, RULE_RETENTION)
                     ? "The policy's retention rule only warns. Enforce it to have the daemon "
                       "remove old versions."
                     : "To keep less, lower older_than, grace or keep_versions in the policy's "
                       "retention rule, or delete old tags.";
    return arena_printf(arena,
                        "History takes %" PRIu64 " bytes, more than the table's %" PRIu64
                        " bytes of data. %s",
                        size->history_bytes, data_bytes, remedy);
}
