/* The routes for dropped tables that keep_dropped has kept: listing, undoing and purging. */
#include "core/policy/rules.h"
#include "server/catalog/drops.h"
#include "server/policy/policies.h"
#include "server/routes/namespace/protocol.h"

#include <string.h>

static bool lies_below(struct arena *arena, const struct object_id *table,
                       const struct object_id *namespace_id)
{
    return table->count > namespace_id->count &&
           text_equal(object_id_prefix(arena, table, namespace_id->count).text, namespace_id->text);
}

static json_t *drop_to_json(const struct drop *drop)
{
    bool has_caller = drop->caller != NULL && *drop->caller != '\0';
    return json_pack("{s:o, s:s, s:o, s:o, s:o*, s:o}", "table", json_text(drop->intent.id.text),
                     "table_uid", drop->entry.uid, "location", json_text(drop->entry.location),
                     "dropped_at", json_time(drop->dropped_ns), "dropped_by",
                     has_caller ? json_text(drop->caller) : NULL, "kept_until",
                     json_time(drop->kept_until_ns));
}

/* A page ends between two names, and its token is the last of them. */
static enum status handle_list(struct request *request, struct error *err)
{
    struct store *store = request->service->store;
    struct page page;
    drop_list drops;
    TRY(protocol_page(request, NULL, &page, err));
    TRY(drops_list(store, request->arena, true, &drops, err));
    json_t *items = json_give(request->arena, json_array());
    const char *last = NULL, *token = NULL;
    for (size_t i = 0; i < drops.count && token == NULL; i++) {
        const struct object_id *id = &drops.items[i].intent.id;
        if ((page.token != NULL && strcmp(id->text, page.token) <= 0) ||
            !lies_below(request->arena, id, &request->id) ||
            !request_may(request, ROLE_READ, id, true))
            continue;
        enum drop_state state;
        struct claim claim;
        TRY(drop_read_state(store, request->arena, &drops.items[i], &state, &claim, err));
        if (state != DROP_KEPT)
            continue;
        if (last != NULL && json_array_size(items) >= page.limit && !text_equal(id->text, last))
            token = last;
        else
            json_array_append_new(items, drop_to_json(&drops.items[i]));
        last = id->text;
    }
    return protocol_reply_page(request, "tables", json_incref(items), token);
}

/* The kept drops of the route's name, newest first; with `uid`, only that table's. At least one. */
static enum status find_drops(struct request *request, const char *uid, drop_list *out,
                              struct error *err)
{
    drop_list all;
    TRY(drops_kept(request->service->store, request->arena, &request->id, &all, err));
    *out = (drop_list){0};
    for (size_t i = 0; i < all.count; i++) {
        if (uid == NULL || text_equal(uid, all.items[i].entry.uid))
            LIST_PUSH(request->arena, out, all.items[i]);
    }
    if (out->count > 0)
        return STATUS_OK;
    error_set(err, STATUS_TABLE_NOT_FOUND,
              "no dropped table \"%s\"%s is being kept; only a policy with keep_dropped keeps one, "
              "and only for its period",
              request->id.text, uid == NULL ? "" : " with that table_uid");
    return STATUS_TABLE_NOT_FOUND;
}

static enum status handle_undrop(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "table_uid new_table_name", &reader, &body, err));
    const char *uid = json_read_text(json_member(&body, "table_uid"));
    const char *name = json_read_text(json_member(&body, "new_table_name"));
    TRY(json_status(&body));
    struct object_id id = request->id, parent = object_id_prefix(request->arena, &id, id.count - 1);
    if (name != NULL) {
        TRY(object_id_child(request->arena, &parent, name, &id, err));
        TRY(request_require(request, ROLE_ALTER, &id, true, err));
    }

    struct audited_change *change = audited_begin(request, "undrop_table", &id, true);
    drop_list drops;
    if (find_drops(request, uid, &drops, err) != STATUS_OK)
        return audited_refuse(change, err);
    const struct drop *drop = change->lifecycle.drop = &drops.items[0];
    change->detail =
        arena_printf(request->arena, "%s, dropped as %s", drop->entry.location, request->id.text);
    if (lifecycle_undrop(&change->lifecycle, err) != STATUS_OK)
        return audited_refuse(change, err);
    return audited_reply(change,
                         json_pack("{s:o, s:s, s:o}", "table", json_text(id.text), "table_uid",
                                   drop->entry.uid, "location", json_text(drop->entry.location)));
}

/* To purge at once cuts the period short, so a locked one is up to the lock's admins. */
static enum status check_may_purge(struct request *request, const struct drop *drop,
                                   struct error *err)
{
    const struct policy *policy;
    TRY(policies_resolve(request->service->store, request->arena, &request->id, &drop->entry,
                         &policy, NULL, err));
    for (const struct policy *lock = policy == NULL ? NULL : policy->lock; lock != NULL;
         lock = lock->lock) {
        struct object_id owner;
        TRY(object_id_parse(request->arena, lock->owner.id, NULL, &owner, err));
        if (lock->keep_dropped_ms > 0)
            TRY(request_require(request, ROLE_ADMIN, &owner, false, err));
    }
    return STATUS_OK;
}

static enum status handle_purge(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "table_uid", &reader, &body, err));
    const char *uid = json_read_text(json_member(&body, "table_uid"));
    TRY(json_status(&body));

    struct audited_change *change = audited_begin(request, "purge_table", &request->id, true);
    drop_list drops;
    if (find_drops(request, uid, &drops, err) != STATUS_OK)
        return audited_refuse(change, err);
    TRY(check_may_purge(request, &drops.items[0], err));
    json_t *purged = json_give(request->arena, json_array());
    for (size_t i = 0; i < drops.count; i++) {
        change->detail = drops.items[i].entry.location;
        if (drop_purge(request->service->store, request->arena, &drops.items[i], err) != STATUS_OK)
            return audited_refuse(change, err);
        audited_end(change, STATUS_OK, NULL);
        json_array_append_new(purged, drop_to_json(&drops.items[i]));
    }
    return reply_json(request, 200, json_pack("{s:O}", "tables", purged));
}

const struct route dropped_routes[] = {
    {"GET", "/v1/namespace/{id}/dropped", SCOPE_CALLER, ROLE_READ, handle_list,
     .query = "page_token limit"},
    {"POST", "/v1/table/{id}/undrop", SCOPE_TABLE, ROLE_ALTER, handle_undrop, .query = ""},
    {"POST", "/v1/table/{id}/purge", SCOPE_TABLE, ROLE_ADMIN, handle_purge, .query = ""},
    {0},
};
