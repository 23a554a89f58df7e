/* Reading and replacing the policy of a table or a namespace. */
#include "api/policy_json.h"
#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/catalog/listing.h"
#include "server/policy/policies.h"
#include "server/router/request.h"

#include <string.h>

/* A name that a table has left still has a policy, which its next table must meet. Any other name
 * without a table is more likely a typing mistake. */
static enum status find_table(struct request *request, struct table_entry *entry, struct error *err)
{
    struct store *store = request->service->store;
    TRY(catalog_resolve(store, request->arena, &request->id, entry, NULL, err));
    bool known = entry->declared;
    if (!known)
        TRY(listing_has_version(store, request->arena, entry->location, &known, err));
    if (!known)
        TRY(policies_has_former(store, request->arena, &request->id, &known, err));
    return known ? STATUS_OK
                 : error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table %s", request->id.text);
}

static enum status reply_policy(struct request *request, const struct table_entry *entry,
                                struct error *err)
{
    json_t *policy = NULL;
    TRY(policies_describe(request->service->store, request->arena, &request->id, entry, &policy,
                          err));
    json_int_t version = json_integer_value(json_object_get(policy, "version"));
    reply_header(request, "etag", arena_printf(request->arena, "\"%lld\"", version));
    return reply_json(request, 200, policy);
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

static enum status replace_policy(struct request *request, const struct table_entry *entry,
                                  struct error *err)
{
    const struct service *service = request->service;
    struct audit_event event = {.object = request->id.text,
                                .is_table = entry != NULL,
                                .action = "set_policy",
                                .caller = request->caller,
                                .request_id = request->request_id};
    json_t *document = NULL;
    if (read_document(request, &document, err) != STATUS_OK ||
        policies_replace(service->store, request->arena, &request->id, entry, document,
                         request->caller, err) != STATUS_OK) {
        event.refusal = err;
        audit_record(service->audit, &event);
        return err->status;
    }
    struct bytes rules = json_render(request->arena, policy_json_rules(document));
    event.detail = arena_strndup(request->arena, (const char *)rules.data, rules.len - 1);
    audit_record(service->audit, &event);
    if (audit_flush(service->audit, err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, request->request_id, "the policy of %s is now %s",
                 request->id.text, event.detail);
    if (reply_policy(request, entry, err) == STATUS_OK)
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
    return reply_policy(request, &entry, err);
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
    return reply_policy(request, NULL, err);
}

static enum status put_namespace_policy(struct request *request, struct error *err)
{
    return replace_policy(request, NULL, err);
}

const struct route policy_routes[] = {
    {"GET", "/v1/table/{id}/policy", SCOPE_TABLE, ROLE_READ, get_table_policy, .query = ""},
    {"PUT", "/v1/table/{id}/policy", SCOPE_TABLE, ROLE_ADMIN, put_table_policy, .query = ""},
    {"GET", "/v1/namespace/{id}/policy", SCOPE_NAMESPACE, ROLE_READ, get_namespace_policy,
     .query = ""},
    {"PUT", "/v1/namespace/{id}/policy", SCOPE_NAMESPACE, ROLE_ADMIN, put_namespace_policy,
     .query = ""},
    {0},
};
