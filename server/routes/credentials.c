#include "server/routes/credentials.h"

#include "api/snapshot_json.h"
#include "server/access/vending.h"
#include "server/audit/audit.h"
#include "server/base/system.h"

#include <inttypes.h>

static const char *describe_issue(struct arena *arena, const struct store_scope *scope,
                                  const struct store_keys *keys, const text_list *left_out)
{
    const char *text = arena_printf(
        arena, "%s until %.19sZ, as the session %s", scope->may_write ? "write" : "read",
        json_string_value(json_give(arena, json_time(keys->expires_ns))), keys->session_name);
    for (size_t i = 0; i < left_out->count; i++)
        text = arena_printf(arena, "%s; without the base path %.300s", text, left_out->items[i]);
    return text;
}

static enum status add_keys(struct request *request, const char *location,
                            const struct manifest *manifest, json_t *options, struct error *err)
{
    struct arena *arena = request->arena;
    struct store *store = request->service->store;
    struct vending_request wanted = {request_token(request), &request->id, location,
                                     manifest != NULL ? manifest->header : NULL};
    struct store_scope scope;
    struct store_keys keys;
    text_list left_out = {0};
    enum status status = vending_scope(store, arena, &wanted, &scope, &left_out, err);
    if (status == STATUS_OK)
        status = store_issue_keys(store, arena, &scope, &keys, err);
    if (status != STATUS_OK)
        error_wrap(err, status, "cannot issue keys for the table \"%s\"", request->id.text);
    audit_record(
        request->service->audit,
        &(struct audit_event){
            .object = request->id.text,
            .is_table = true,
            .action = "vend_credentials",
            .caller = request->caller,
            .request_id = request->request_id,
            .detail = status == STATUS_OK ? describe_issue(arena, &scope, &keys, &left_out) : NULL,
            .refusal = status == STATUS_OK ? NULL : err});
    TRY(status);

    json_object_set_new(options, "aws_access_key_id", json_text(keys.id));
    json_object_set_new(options, "aws_secret_access_key", json_text(keys.secret));
    json_object_set_new(options, "aws_session_token", json_text(keys.token));
    json_object_set_new(options, "expires_at_millis",
                        json_sprintf("%" PRId64, keys.expires_ns / NS_PER_MS));
    reply_header(request, "cache-control", "no-store");
    return STATUS_OK;
}

enum status credentials_add_options(struct request *request, const char *location,
                                    const struct manifest *manifest, bool vend, json_t *reply,
                                    struct error *err)
{
    struct store *store = request->service->store;
    json_t *options = json_give(
        request->arena, pairs_to_json(store_client_options(store, request->arena, location)));
    if (vend && store_issues_keys(store, location))
        TRY(add_keys(request, location, manifest, options, err));
    if (json_object_size(options) > 0)
        json_object_set(reply, "storage_options", options);
    return STATUS_OK;
}
