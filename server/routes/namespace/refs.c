/* The routes for tags and branches. */
#include "server/catalog/refs.h"
#include "server/base/pool.h"
#include "server/catalog/horizons.h"
#include "server/catalog/locations.h"
#include "server/routes/namespace/protocol.h"

#include <inttypes.h>

static json_t *tag_to_json(const struct ref *tag)
{
    return json_pack("{s:o, s:o, s:s*}", "version", json_u64(tag->version), "manifestSize",
                     json_u64(tag->manifest_size), "branch", tag->branch);
}

static json_t *branch_to_json(const struct ref *branch)
{
    json_t *metadata = json_object_get(branch->file, "metadata");
    return json_pack("{s:o, s:o, s:I, s:s*, s:O*}", "parentVersion", json_u64(branch->version),
                     "manifestSize", json_u64(branch->manifest_size), "createAt",
                     json_integer_value(json_object_get(branch->file, "createAt")), "parentBranch",
                     branch->branch, "metadata", json_is_object(metadata) ? metadata : NULL);
}

static enum status list_refs(struct request *request, enum ref_kind kind, struct error *err)
{
    struct page page;
    struct table_state state;
    ref_list refs;
    TRY(protocol_page(request, NULL, &page, err));
    TRY(protocol_table(request, NULL, &state, err));
    TRY(refs_list(state.log.store, request->arena, state.entry.location, kind, page.token,
                  page.limit + 1, &refs, err));
    json_t *items = json_object();
    for (size_t i = 0; i < MIN(refs.count, page.limit); i++) {
        const struct ref *ref = &refs.items[i];
        json_object_set_new(items, ref->name,
                            kind == REF_TAG ? tag_to_json(ref) : branch_to_json(ref));
    }
    return protocol_reply_page(request, kind == REF_TAG ? "tags" : "branches", items,
                               refs.count > page.limit ? refs.items[page.limit - 1].name : NULL);
}

static enum status handle_list_tags(struct request *request, struct error *err)
{
    return list_refs(request, REF_TAG, err);
}

static enum status handle_list_branches(struct request *request, struct error *err)
{
    return list_refs(request, REF_BRANCH, err);
}

/* The table, and the reference that the body names. */
static enum status read_named(struct request *request, enum ref_kind kind,
                              struct table_state *state, struct ref *out, struct error *err)
{
    const char *key = kind == REF_TAG ? "tag" : "name";
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, key, &reader, &body, err));
    const char *name = json_read_text(json_need(&body, key));
    TRY(json_status(&body));
    TRY(protocol_table(request, NULL, state, err));
    out->name = name;
    return refs_get(state->log.store, request->arena, state->entry.location, kind, name, out, err);
}

static enum status handle_tag_version(struct request *request, struct error *err)
{
    struct table_state state;
    struct ref tag = {0};
    TRY(read_named(request, REF_TAG, &state, &tag, err));
    return reply_json(
        request, 200,
        json_pack("{s:o, s:s*}", "version", json_u64(tag.version), "branch", tag.branch));
}

/* Finds the version that `ref` is to stand on, the head for 0, and fills in the rest. */
static enum status read_target(struct request *request, struct ref *ref, struct table_state *state,
                               const struct manifest **out, struct error *err)
{
    TRY(protocol_table(request, ref->branch, state, err));
    TRY(protocol_version(request, state, ref->version, out, err));
    ref->version = (*out)->version;
    ref->manifest_size = (*out)->file_size;
    return STATUS_OK;
}

static const char *describe(struct arena *arena, const struct ref *ref)
{
    return arena_printf(arena, "%s at version %" PRIu64 " of %s", ref->name, ref->version,
                        ref->branch == NULL ? "main" : ref->branch);
}

static enum status write_tag_pinned(struct request *request, const struct table_state *state,
                                    const struct ref *tag, const struct manifest *manifest,
                                    bool replace, struct error *err)
{
    struct store *store = state->log.store;
    const char *pin;
    struct stored_horizon now;
    TRY(horizons_pin(store, request->arena, state->entry.uid, &pin, &now, err));
    enum status status = horizon_check_version(&now.horizon, tag->branch, manifest, err);
    if (status == STATUS_OK)
        status = refs_write_tag(store, request->arena, state->entry.location, tag, replace, err);
    horizons_unpin(store, pin, status);
    return status;
}

static enum status write_tag(struct request *request, bool replace, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "tag version branch", &reader, &body, err));
    struct ref tag = {.name = json_read_text(json_need(&body, "tag"))};
    tag.branch = protocol_branch(json_member(&body, "branch"));
    tag.version = (uint64_t)json_read_i64(json_need(&body, "version"), 1, INT64_MAX);
    TRY(json_status(&body));

    struct audited_change *change =
        audited_begin(request, replace ? "update_tag" : "create_tag", &request->id, true);
    change->detail = describe(request->arena, &tag);
    struct table_state state;
    const struct manifest *manifest = NULL;
    if (read_target(request, &tag, &state, &manifest, err) != STATUS_OK ||
        write_tag_pinned(request, &state, &tag, manifest, replace, err) != STATUS_OK)
        return audited_refuse(change, err);
    return audited_reply(change, json_object());
}

static enum status handle_create_tag(struct request *request, struct error *err)
{
    return write_tag(request, false, err);
}

static enum status handle_update_tag(struct request *request, struct error *err)
{
    return write_tag(request, true, err);
}

static enum status handle_delete_tag(struct request *request, struct error *err)
{
    struct audited_change *change = audited_begin(request, "delete_tag", &request->id, true);
    struct table_state state;
    struct ref tag = {0};
    if (read_named(request, REF_TAG, &state, &tag, err) != STATUS_OK ||
        refs_delete(state.log.store, request->arena, state.entry.location, REF_TAG, tag.name,
                    err) != STATUS_OK)
        return audited_refuse(change, err);
    change->detail = describe(request->arena, &tag);
    return audited_reply(change, json_object());
}

static struct commit_job *clone_job(struct request *request, const struct ref *branch,
                                    const struct table_state *parent, const struct manifest *source)
{
    struct commit_job *job = job_for_request(request, branch->name);
    request_begin(request->arena, &job->request, OPERATION_CLONE);
    job->request.clone_source = source;
    job->request.table_uid = parent->entry.uid;
    job->request.v1_manifest_names = parent->log.naming == NAMING_V1;
    Pb__Clone *clone = job->request.transaction->clone;
    clone->is_shallow = true;
    clone->ref_version = source->version;
    clone->ref_path = arena_strdup(request->arena, parent->log.location);
    clone->as_branch_case = PB__CLONE__AS_BRANCH_BRANCH_NAME;
    clone->branch_name = arena_strdup(request->arena, branch->name);
    if (branch->branch != NULL) {
        clone->by_name_case = PB__CLONE__BY_NAME_REF_NAME;
        clone->ref_name = arena_strdup(request->arena, branch->branch);
    }
    return job;
}

/* Succeeds if the branch holds nothing but the clone that `wanted` asks for, as after a creation
 * that was cut short. */
static enum status check_same_clone(struct request *request, const Pb__Clone *wanted,
                                    struct error *err)
{
    struct table_state state;
    struct version first;
    TRY(protocol_table(request, wanted->branch_name, &state, err));
    TRY(versions_read_one(&state.log, request->arena, state.head, state.head->version, &first,
                          err));
    const Pb__Transaction *found = first.transaction;
    if (found != NULL && operation_of(found) == OPERATION_CLONE &&
        found->clone->ref_version == wanted->ref_version &&
        text_equal(found->clone->ref_path, wanted->ref_path))
        return STATUS_OK;
    return error_set(err, STATUS_BRANCH_EXISTS, "the branch \"%s\" already exists",
                     wanted->branch_name);
}

/* A branch whose first version is being committed. */
struct new_branch {
    struct request *request;
    struct ref ref;
    const char *table;
};

static bool found_a_version(const struct commit_job *job)
{
    return job->error.status == STATUS_TABLE_EXISTS || job->error.status == STATUS_BRANCH_EXISTS;
}

static enum status record_branch(const struct commit_job *job, struct error *err)
{
    const struct new_branch *branch = job->context;
    struct request *request = branch->request;
    if (found_a_version(job))
        TRY(check_same_clone(request, job->request.transaction->clone, err));
    enum status status = refs_write_branch(request->service->store, request->arena, branch->table,
                                           &branch->ref, err);
    if (status == STATUS_UNAVAILABLE || status == STATUS_OUTCOME_UNKNOWN)
        return error_wrap(err, status, "the branch was started but not recorded; try again");
    return status;
}

static void finish_branch(void *argument)
{
    const struct commit_job *job = argument;
    struct request *request = ((struct new_branch *)job->context)->request;
    struct error err;
    if (record_branch(job, &err) == STATUS_OK)
        reply_json(request, 200, json_object());
    else
        reply_error(request, &err, NULL);
}

static void finish_clone(struct commit_job *job)
{
    struct request *request = ((struct new_branch *)job->context)->request;
    if (found_a_version(job) || !job_reply_if_refused(request, job))
        pool_submit(request->service->pool, finish_branch, job);
}

/* As in Lance, the first version comes before the reference. */
static enum status handle_create_branch(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "name from_branch from_version", &reader, &body, err));
    struct ref branch = {.name = json_read_text(json_need(&body, "name"))};
    branch.branch = protocol_branch(json_member(&body, "from_branch"));
    branch.version = json_read_u64(json_member(&body, "from_version"), INT64_MAX);
    TRY(json_status(&body));
    TRY(refs_check_branch_name(branch.name, err));
    struct table_state parent;
    const struct manifest *source = NULL;
    TRY(read_target(request, &branch, &parent, &source, err));

    struct new_branch *pending = NEW(request->arena, struct new_branch);
    *pending = (struct new_branch){request, branch, parent.entry.location};
    return job_submit(request, clone_job(request, &branch, &parent, source), finish_clone, pending);
}

static enum status delete_branch(struct audited_change *change, struct error *err)
{
    struct request *request = change->request;
    struct arena *arena = request->arena;
    struct table_state state = {0};
    struct ref branch = {0};
    enum status status = read_named(request, REF_BRANCH, &state, &branch, err);
    change->detail = branch.name;
    /* A creation that was cut short leaves versions without a reference. */
    if (status == STATUS_BRANCH_NOT_FOUND)
        status = protocol_table(request, branch.name, &(struct table_state){0}, err);
    TRY(status);
    struct store *store = state.log.store;
    const char *table = state.entry.location;
    TRY(refs_check_unused(store, arena, table, branch.name, NULL, err));
    TRY(audited_guard_versions(change, &state, err));

    /* The branch a/data lies in the same folder as the data files of the branch a. */
    ref_list branches;
    text_list others = {0};
    TRY(refs_list(store, arena, table, REF_BRANCH, NULL, 0, &branches, err));
    for (size_t i = 0; i < branches.count; i++)
        LIST_PUSH(arena, &others, refs_branch_location(arena, table, branches.items[i].name));
    TRY(refs_delete(store, arena, table, REF_BRANCH, branch.name, err));
    return location_clear(store, arena, refs_branch_location(arena, table, branch.name), &others,
                          err);
}

static enum status handle_delete_branch(struct request *request, struct error *err)
{
    struct audited_change *change = audited_begin(request, "delete_branch", &request->id, true);
    if (delete_branch(change, err) != STATUS_OK)
        return audited_refuse(change, err);
    return audited_reply(change, json_object());
}

const struct route ref_routes[] = {
    {"POST", "/v1/table/{id}/tags/list", SCOPE_TABLE, ROLE_READ, handle_list_tags,
     .query = "page_token limit"},
    {"POST", "/v1/table/{id}/tags/version", SCOPE_TABLE, ROLE_READ, handle_tag_version,
     .query = ""},
    {"POST", "/v1/table/{id}/tags/create", SCOPE_TABLE, ROLE_WRITE, handle_create_tag, .query = ""},
    {"POST", "/v1/table/{id}/tags/update", SCOPE_TABLE, ROLE_WRITE, handle_update_tag, .query = ""},
    {"POST", "/v1/table/{id}/tags/delete", SCOPE_TABLE, ROLE_WRITE, handle_delete_tag, .query = ""},
    {"POST", "/v1/table/{id}/branches/list", SCOPE_TABLE, ROLE_READ, handle_list_branches,
     .query = "page_token limit"},
    {"POST", "/v1/table/{id}/branches/create", SCOPE_TABLE, ROLE_WRITE, handle_create_branch,
     .query = ""},
    {"POST", "/v1/table/{id}/branches/delete", SCOPE_TABLE, ROLE_ALTER, handle_delete_branch,
     .query = ""},
    {0},
};
