#include "server/routes/lookup.h"

#include "core/format/features.h"
#include "core/policy/rules.h"
#include "server/catalog/readers.h"
#include "server/catalog/refs.h"

#include <string.h>

enum status lookup_branch(const struct request *request, const char **branch, struct error *err)
{
    *branch = request_query(request, "branch");
    if (*branch != NULL && text_equal(*branch, "main"))
        *branch = NULL;
    return *branch == NULL ? STATUS_OK : refs_check_branch_name(*branch, err);
}

static enum status read_branch(struct request *request, const char *branch,
                               struct table_state *state, struct error *err)
{
    TRY(tables_read(request->service->tables, request->arena, &request->id, branch, state, err));
    if (state->head != NULL)
        return STATUS_OK;
    if (branch != NULL)
        return error_set(err, STATUS_BRANCH_NOT_FOUND, "\"%s\" has no branch \"%s\"",
                         request->id.text, branch);
    return error_set(err, STATUS_TABLE_NOT_FOUND, "the table \"%s\" %s", request->id.text,
                     state->entry.declared ? "is declared, but has no version yet"
                                           : "does not exist");
}

enum status lookup_table(struct request *request, struct table_state *state, struct error *err)
{
    const char *branch;
    TRY(lookup_branch(request, &branch, err));
    return read_branch(request, branch, state, err);
}

enum status lookup_version(struct request *request, const struct table_state *state,
                           uint64_t version, const struct manifest **out, struct error *err)
{
    *out = state->head;
    if (version == state->head->version)
        return STATUS_OK;
    struct version found;
    TRY(versions_read_one(&state->log, request->arena, state->head, version, &found, err));
    *out = found.manifest;
    return STATUS_OK;
}

void lookup_note_reader(const struct request *request, const struct table_state *state,
                        uint64_t version)
{
    const struct retention *retention = state->policy == NULL ? NULL : state->policy->retention;
    if (retention == NULL || retention->readers_ms == 0)
        return;
    /* The head stays for `older_than` from now in any case. */
    if (version == state->head->version && retention->older_than_ms >= retention->readers_ms)
        return;
    const char *branch = text_after(state->log.location + strlen(state->entry.location), "/tree/");
    readers_note(request->service->readers, state->log.store, state->entry.uid, branch, version,
                 retention->readers_ms);
}

/* A table's version never changes, so a request that names both needs no fresh look. */
static enum status lookup_named(struct request *request, uint64_t version,
                                struct table_state *state, struct error *err)
{
    const char *uid = request_query(request, "table_uid"), *branch;
    TRY(lookup_branch(request, &branch, err));
    if (uid != NULL && branch == NULL &&
        tables_recall(request->service->tables, request->arena, &request->id, uid, version, state))
        return STATUS_OK;
    TRY(read_branch(request, branch, state, err));
    if (uid != NULL && !text_equal(uid, state->entry.uid))
        return error_set(
            err, STATUS_TABLE_NOT_FOUND,
            "\"%s\" now stands for the table %s, not %.64s, which was dropped or renamed",
            request->id.text, state->entry.uid, uid);
    return STATUS_OK;
}

enum status lookup_snapshot(struct request *request, uint64_t version, struct table_state *state,
                            const struct manifest **out, struct error *err)
{
    const char *tag = request_query(request, "tag");
    bool numbered = version != 0 || request_query(request, "version") != NULL;
    if (tag != NULL && request_query(request, "version") != NULL)
        return error_set(err, STATUS_INVALID, "give either version or tag, not both");
    if (version == 0)
        TRY(request_query_u64(request, "version", INT64_MAX, &version, err));
    TRY(lookup_named(request, version, state, err));
    if (tag != NULL) {
        const char *branch;
        uint64_t tagged;
        TRY(refs_resolve_tag(state->log.store, request->arena, state->entry.location, tag, &branch,
                             &tagged, err));
        TRY(read_branch(request, branch, state, err));
        version = numbered ? version : tagged;
    }
    TRY(lookup_version(request, state, numbered || tag != NULL ? version : state->head->version,
                       out, err));
    if (tag == NULL) /* a tag keeps its version, and no later one */
        lookup_note_reader(request, state, (*out)->version);
    return features_check_read((*out)->header, request->features, err);
}
