/* Reading and replacing the policy of a table or a namespace. */
#include "api/policy_json.h"
#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/catalog/listing.h"
#include "server/policy/policies.h"
#include "server/router/request.h"
#include "server/table/tables.h"
#include "server/upkeep/board.h"

#include <string.h>

enum { surveyed_per_page = 500 };

/* A name that a table has left still has a policy, which its next table must meet. Any other name
 * without a table is more likely a typing mistake, unless the caller says that a table is to come.
 */
static enum status find_table(struct request *request, struct table_entry *entry, struct error *err)
{
    struct store *store = request->service->store;
    TRY(catalog_resolve(store, request->arena, &request->id, entry, NULL, err));
    bool known = false;
    TRY(request_query_bool(request, "before_create", &known, err));
    known |= entry->declared;
    if (!known)
        TRY(listing_has_version(store, request->arena, entry->location, &known, err));
    if (!known)
        TRY(policies_has_former(store, request->arena, &request->id, &known, err));
    return known ? STATUS_OK
                 : error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table %s", request->id.text);
}

static json_t *with_findings(json_t *object, const char *key, const finding_list *findings)
{
    if (findings->count > 0)
        json_object_set_new(object, key, json_findings(findings));
    return object;
}

static enum status reply_policy(struct request *request, const struct table_entry *entry,
                                const finding_list *warnings, struct error *err)
{
    json_t *policy = NULL;
    TRY(policies_describe(request->service->store, request->arena, &request->id, entry, NULL,
                          &policy, err));
    json_int_t version = json_integer_value(json_object_get(policy, "version"));
    reply_header(request, "etag", arena_printf(request->arena, "\"%lld\"", version));
    return reply_json(request, 200, with_findings(policy, "warnings", warnings));
}

/* An empty body would remove every rule, so that must be asked for with {}. */
static enum status read_document(struct request *request, json_t **document, struct error *err)
{
    TRY(request_parse_body(request, request->arena, document, err));
    if (!json_is_object(*document))
        return error_set(err, STATUS_INVALID, "body: expected an object, such as {} for no rules");
    const char *tag = request_header(request, "if-match");
    if (tag == NULL || text_equal(tag, "*"))
        return STATUS_OK;

    size_t length = strlen(tag), quotes = length > 2 && tag[0] == '"' && tag[length - 1] == '"';
    uint64_t version;
    if (!text_to_u64(tag + quotes, length - 2 * quotes, &version) || version > INT64_MAX)
        return error_set(err, STATUS_INVALID,
                         "If-Match: expected the policy's ETag, such as \"3\"");
    json_object_set_new(*document, "version", json_u64(version));
    return STATUS_OK;
}

static enum status refuse(struct request *request, const struct policy_change *change,
                          const struct error *err)
{
    return reply_error(request, err,
                       with_findings(json_object(), "violations", &change->violations));
}

/* Adds the table to `found` if it would break the proposed rules, or cannot be looked at. */
static enum status survey_table(struct request *request, const struct object_id *id,
                                const struct policy_proposal *proposal, json_t *found,
                                struct error *err)
{
    struct arena *scratch = arena_new();
    struct table_state state;
    const struct policy *policy = NULL;
    enum status status = tables_read(request->service->tables, scratch, id, NULL, &state, err);
    if (status == STATUS_OK && state.head != NULL)
        status = policies_resolve_proposed(request->service->store, scratch, id, &state.entry,
                                           proposal, &policy, err);
    finding_list faults = policy == NULL || status != STATUS_OK
                              ? (finding_list){0}
                              : policy_faults(scratch, policy, state.head);
    if (faults.count > 0 || status != STATUS_OK)
        json_array_append_new(found,
                              json_pack("{s:o, s:o, s:o*}", "table", json_text(id->text),
                                        "violations", json_findings(&faults), "error",
                                        status == STATUS_OK ? NULL : json_text(err->message)));
    arena_free(scratch);
    return status == STATUS_UNAVAILABLE ? status : STATUS_OK;
}

static enum status survey_namespace(struct request *request, const struct policy_proposal *proposal,
                                    json_t *reply, struct error *err)
{
    const char *token = request_query(request, "page_token");
    struct object_id after;
    struct listing page = {.after = token == NULL ? NULL : &after,
                           .limit = surveyed_per_page,
                           .recursive = true,
                           .only_created = true};
    if (token != NULL &&
        (object_id_parse(request->arena, token, NULL, &after, err) != STATUS_OK ||
         after.count <= request->id.count ||
         !text_equal(object_id_prefix(request->arena, &after, request->id.count).text,
                     request->id.text)))
        return error_set(err, STATUS_INVALID,
                         "page_token: expected the one from the previous page");
    TRY(listing_tables(request->service->store, request->arena, &request->id, &page, err));
    for (size_t i = 0; i < page.found.count; i++)
        TRY(survey_table(request, &page.found.items[i], proposal, json_object_get(reply, "tables"),
                         err));
    if (page.more)
        json_object_set_new(reply, "page_token",
                            json_text(page.found.items[page.found.count - 1].text));
    return STATUS_OK;
}

/* Answers with the policy as it would be, and with the tables that would break it. */
static enum status try_policy(struct request *request, const struct table_entry *entry,
                              struct error *err)
{
    struct store *store = request->service->store;
    struct policy_change change = {.dry_run = true};
    TRY(read_document(request, &change.document, err));
    struct json_reader reader;
    struct json_at body = json_root(&reader, request->arena, change.document, err);
    json_t *assumed = policies_read_assumed(json_member(&body, "assuming")), *reply = NULL;
    TRY(json_status(&body));
    json_object_del(change.document, "assuming");
    change.assumed = assumed;
    if (policies_change(store, request->arena, &request->id, entry, &change, err) != STATUS_OK)
        return refuse(request, &change, err);

    struct policy_proposal proposal = {assumed, change.document};
    TRY(policies_describe(store, request->arena, &request->id, entry, &proposal, &reply, err));
    json_give(request->arena, with_findings(reply, "warnings", &change.warnings));
    json_object_update_new(reply, json_pack("{s:b, s:[]}", "dry_run", true, "tables"));
    if (entry != NULL) {
        TRY(survey_table(request, &request->id, &proposal, json_object_get(reply, "tables"), err));
    } else {
        json_object_set_new(assumed, request->id.text, policy_json_rules(change.document));
        TRY(survey_namespace(request, &(struct policy_proposal){.namespaces = assumed}, reply,
                             err));
    }
    return reply_json(request, 200, json_incref(reply));
}

static enum status replace_policy(struct request *request, const struct table_entry *entry,
                                  struct error *err)
{
    const struct service *service = request->service;
    bool dry_run = false;
    TRY(request_query_bool(request, "dry_run", &dry_run, err));
    if (dry_run)
        return try_policy(request, entry, err);

    struct policy_change change = {.caller = request->caller};
    struct audit_event event = {.object = request->id.text,
                                .is_table = entry != NULL,
                                .action = "set_policy",
                                .caller = request->caller,
                                .request_id = request->request_id};
    if (read_document(request, &change.document, err) != STATUS_OK ||
        policies_change(service->store, request->arena, &request->id, entry, &change, err) !=
            STATUS_OK) {
        event.refusal = err;
        event.findings = &change.violations;
        audit_record(service->audit, &event);
        return refuse(request, &change, err);
    }
    board_doubt(service->board, &request->id, entry != NULL);
    event.findings = &change.warnings;
    struct bytes rules = json_render(request->arena, policy_json_rules(change.document));
    event.detail = arena_strndup(request->arena, (const char *)rules.data, rules.len - 1);
    audit_record(service->audit, &event);
    if (audit_flush(service->audit, err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, request->request_id, "the policy of %s is now %s",
                 request->id.text, event.detail);
    if (reply_policy(request, entry, &change.warnings, err) == STATUS_OK)
        return STATUS_OK;
    /* "Unavailable" would say that nothing has changed. */
    error_wrap(err, STATUS_OUTCOME_UNKNOWN, "the policy was stored, but could not be read back");
    err->retryable = true;
    return STATUS_OUTCOME_UNKNOWN;
}

static enum status get_table_policy(struct request *request, struct error *err)
{
    struct table_entry entry;
    TRY(find_table(request, &entry, err));
    return reply_policy(request, &entry, &(finding_list){0}, err);
}

static enum status put_table_policy(struct request *request, struct error *err)
{
    struct table_entry entry;
    TRY(find_table(request, &entry, err));
    return replace_policy(request, &entry, err);
}

/* A namespace's policy belongs to its name: it can be set before the first table makes the
 * namespace, and it outlasts a drop. */
static enum status get_namespace_policy(struct request *request, struct error *err)
{
    return reply_policy(request, NULL, &(finding_list){0}, err);
}

static enum status put_namespace_policy(struct request *request, struct error *err)
{
    return replace_policy(request, NULL, err);
}

const struct route policy_routes[] = {
    {"GET", "/v1/table/{id}/policy", SCOPE_TABLE, ROLE_READ, get_table_policy,
     .query = "before_create"},
    {"PUT", "/v1/table/{id}/policy", SCOPE_TABLE, ROLE_ADMIN, put_table_policy,
     .query = "dry_run before_create"},
    {"GET", "/v1/namespace/{id}/policy", SCOPE_NAMESPACE, ROLE_READ, get_namespace_policy,
     .query = ""},
    {"PUT", "/v1/namespace/{id}/policy", SCOPE_NAMESPACE, ROLE_ADMIN, put_namespace_policy,
     .query = "dry_run page_token"},
    {0},
};
