#include "server/routes/namespace/protocol.h"

#include "core/format/features.h"
#include "server/base/system.h"
#include "server/catalog/refs.h"
#include "server/routes/credentials.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { page_limit_max = 1000 };

static void check_id(const struct request *request, struct json_at id)
{
    if (id.value == NULL || request_segment(request, "id") == NULL)
        return;
    bool same = json_count(&id) == request->id.count;
    for (size_t i = 0; same && i < request->id.count; i++) {
        const char *part = json_read_text(json_item(&id, i));
        same = part != NULL && text_equal(part, request->id.parts[i]);
    }
    if (!same)
        json_refuse(&id, "differs from the route's id, \"%s\"", request->id.text);
}

enum status protocol_body(struct request *request, const char *keys, struct json_reader *reader,
                          struct json_at *body, struct error *err)
{
    json_t *value = NULL;
    TRY(request_json(request, &value, err));
    *body = json_root(reader, request->arena, value, err);
    if (keys != NULL)
        json_only(body, arena_printf(request->arena, "id identity context %s", keys));
    check_id(request, json_member(body, "id"));
    return json_status(body);
}

static bool same_word(const char *given, const char *choice)
{
    for (;; given++, choice++) {
        given += *given == '_';
        if (tolower((unsigned char)*given) != tolower((unsigned char)*choice))
            return false;
        if (*given == '\0')
            return true;
    }
}

unsigned protocol_choice(struct json_at at, const char *const *choices)
{
    const char *given = json_read_text(at), *listed = "";
    if (given == NULL)
        return 0;
    for (unsigned i = 0; choices[i] != NULL; i++) {
        if (same_word(given, choices[i]))
            return i;
        listed = arena_printf(at.reader->arena, "%s%s%s", listed, i == 0 ? "" : ", ", choices[i]);
    }
    json_refuse(&at, "expected one of %s; found \"%.50s\"", listed, given);
    return 0;
}

json_t *protocol_properties(struct json_at at)
{
    json_t *properties = json_members(&at), *value;
    const char *key;
    json_object_foreach (properties, key, value)
        json_read_text(json_need(&at, key));
    return properties;
}

json_t *protocol_properties_json(json_t *properties)
{
    return properties == NULL ? json_object() : json_incref(properties);
}

static enum status accept_branch(const char *name, const char **out, struct error *err)
{
    *out = name == NULL || text_equal(name, "main") ? NULL : name;
    return *out == NULL ? STATUS_OK : refs_check_branch_name(name, err);
}

const char *protocol_branch(struct json_at at)
{
    const char *branch;
    struct error flaw;
    if (accept_branch(json_read_text(at), &branch, &flaw) != STATUS_OK)
        json_refuse(&at, "%s", flaw.message);
    return branch;
}

enum status protocol_query_branch(const struct request *request, const char **out,
                                  struct error *err)
{
    return accept_branch(request_query(request, "branch"), out, err);
}

enum status protocol_page(const struct request *request, const struct json_at *body,
                          struct page *out, struct error *err)
{
    uint64_t limit = 0;
    const char *token = request_query(request, "page_token");
    if (body != NULL) {
        limit = json_read_u64(json_member(body, "limit"), INT32_MAX);
        if (token == NULL)
            token = json_read_text(json_member(body, "page_token"));
        TRY(json_status(body));
    }
    TRY(request_query_u64(request, "limit", INT32_MAX, &limit, err));
    *out = (struct page){.limit = limit == 0 ? page_limit_max : MIN(limit, page_limit_max),
                         .token = token == NULL || *token == '\0' ? NULL : token};
    return STATUS_OK;
}

static bool visible(const void *context, const struct object_id *id, bool is_table)
{
    return is_table ? request_may(context, ROLE_READ, id, true) : request_may_see(context, id);
}

/* A page token is the last name of the page before; in the lists of all, its whole id. */
enum status protocol_listing(struct request *request, bool recursive, struct listing *out,
                             struct error *err)
{
    struct page page;
    bool declared = true;
    TRY(protocol_page(request, NULL, &page, err));
    TRY(request_query_bool(request, "include_declared", &declared, err));
    *out = (struct listing){.limit = page.limit,
                            .recursive = recursive,
                            .only_created = !declared,
                            .visible = visible,
                            .context = request};
    if (page.token == NULL)
        return STATUS_OK;
    struct object_id *after = NEW(request->arena, struct object_id);
    enum status status =
        recursive ? object_id_parse(request->arena, page.token, NULL, after, err)
                  : object_id_child(request->arena, &request->id, page.token, after, err);
    if (status != STATUS_OK || after->count == 0)
        return error_set(err, STATUS_INVALID, "page_token: not one that this list gave");
    out->after = after;
    return STATUS_OK;
}

enum status protocol_reply_page(struct request *request, const char *key, json_t *items,
                                const char *token)
{
    return reply_json(request, 200,
                      json_pack("{s:o, s:o*}", key, items, "page_token",
                                token == NULL ? NULL : json_text(token)));
}

enum status protocol_table(struct request *request, const char *branch, struct table_state *out,
                           struct error *err)
{
    TRY(tables_read(request->service->tables, request->arena, &request->id, branch, out, err));
    if (out->head != NULL || (branch == NULL && out->entry.declared))
        return STATUS_OK;
    if (branch == NULL)
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table \"%s\"", request->id.text);
    TRY(protocol_table(request, NULL, out, err));
    return error_set(err, STATUS_BRANCH_NOT_FOUND, "the table \"%s\" has no branch \"%s\"",
                     request->id.text, branch);
}

enum status protocol_version(struct request *request, const struct table_state *state,
                             uint64_t version, const struct manifest **out, struct error *err)
{
    if (state->head == NULL) {
        error_set(err, STATUS_VERSION_NOT_FOUND,
                  "the table \"%s\" is declared, but has no version yet", request->id.text);
        return STATUS_VERSION_NOT_FOUND;
    }
    *out = state->head;
    if (version == 0 || version == state->head->version)
        return STATUS_OK;
    struct version found = {0};
    TRY(versions_read_one(&state->log, request->arena, state->head, version, &found, err));
    *out = found.manifest;
    return STATUS_OK;
}

enum status protocol_snapshot(struct request *request, const char *branch, uint64_t version,
                              const struct manifest **out, struct error *err)
{
    struct table_state state;
    TRY(protocol_table(request, branch, &state, err));
    TRY(protocol_version(request, &state, version, out, err));
    /* These routes tell nothing that our own features change the meaning of. */
    return features_check_read((*out)->header, FEATURES_ALL, err);
}

enum status protocol_add_access(struct request *request, const char *location,
                                const struct manifest *manifest, bool vend, json_t *reply,
                                struct error *err)
{
    json_object_set_new(reply, "location", json_text(location));
    json_object_set_new(reply, "managed_versioning", json_true());
    return credentials_add_options(request, location, manifest, vend, reply, err);
}

const char *protocol_store_path(const char *location)
{
    const char *rest = text_after(location, "s3://");
    const char *slash = strchr(rest == NULL ? location : rest, '/');
    return slash == NULL ? "" : slash + 1;
}

json_t *protocol_version_json(struct arena *arena, const struct version_log *log,
                              const struct version_entry *version, const char *tag)
{
    const char *location = path_of_manifest(arena, log->location, log->naming, version->version);
    return json_pack("{s:o, s:o, s:o, s:I, s:o*}", "version", json_u64(version->version),
                     "manifest_path", json_text(protocol_store_path(location)), "manifest_size",
                     json_u64(version->size), "timestamp_millis",
                     (json_int_t)(version->modified_ns / NS_PER_MS), "e_tag",
                     tag == NULL ? NULL : json_text(tag));
}

json_t *protocol_transaction_id(uint64_t version)
{
    return json_sprintf("%" PRIu64, version);
}

static void reply_committed(struct commit_job *job)
{
    uint64_t version = job->result.version;
    if (!job_reply_if_refused(job->context, job))
        reply_json(job->context, 200,
                   json_pack("{s:o, s:o}", "version", json_u64(version), "transaction_id",
                             protocol_transaction_id(version)));
}

enum status protocol_commit(struct request *request, struct commit_job *job)
{
    return job_submit(request, job, reply_committed, request);
}
