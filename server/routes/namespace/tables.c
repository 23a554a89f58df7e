/* The routes that give tables their names and take them away. */
#include "server/catalog/namespaces.h"
#include "server/policy/policies.h"
#include "server/routes/namespace/protocol.h"

static json_t *table_to_json(const struct lifecycle_change *change)
{
    return json_pack("{s:o, s:o}", "location", json_text(change->entry.location), "properties",
                     protocol_properties_json(change->properties));
}

static enum status handle_declare(struct request *request, struct error *err)
{
    struct audited_change *change = audited_begin(request, "declare_table", &request->id, true);
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, NULL, &reader, &body, err));
    change->lifecycle.location = json_read_text(json_member(&body, "location"));
    /* Lance clients repeat the id here, and have no other way to create a table. Any other caller
     * can commit to the declared name, and keeps the promise that a name is declared once. */
    change->lifecycle.may_repeat = json_member(&body, "id").value != NULL;
    change->lifecycle.properties = protocol_properties(json_member(&body, "properties"));
    bool vend = json_read_bool(json_member(&body, "vend_credentials"), true);
    TRY(json_status(&body));
    if (change->lifecycle.location != NULL)
        TRY(request_require(request, ROLE_ADMIN, &request->id, true, err));

    if (lifecycle_declare(&change->lifecycle, err) != STATUS_OK)
        return audited_refuse(change, err);
    change->detail = change->lifecycle.entry.location;
    json_t *reply = table_to_json(&change->lifecycle);
    if (protocol_add_access(request, change->lifecycle.entry.location, NULL, vend, reply, err) ==
        STATUS_OK)
        return audited_reply(change, reply);
    audited_end(change, STATUS_OK, NULL);
    json_decref(reply);
    return error_wrap(err, err->status, "the table has been declared, so describe it next");
}

static enum status handle_register(struct request *request, struct error *err)
{
    static const char *const modes[] = {"Create", "Overwrite", NULL};
    struct audited_change *change = audited_begin(request, "register_table", &request->id, true);
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "location mode properties", &reader, &body, err));
    change->detail = change->lifecycle.location = json_read_text(json_need(&body, "location"));
    change->lifecycle.overwrite = protocol_choice(json_member(&body, "mode"), modes) == 1;
    change->lifecycle.properties = protocol_properties(json_member(&body, "properties"));
    TRY(json_status(&body));

    if (lifecycle_register(&change->lifecycle, err) != STATUS_OK)
        return audited_refuse(change, err);
    return audited_reply(change, table_to_json(&change->lifecycle));
}

static json_t *id_to_json(const struct object_id *id)
{
    json_t *parts = json_array();
    for (size_t i = 0; i < id->count; i++)
        json_array_append_new(parts, json_text(id->parts[i]));
    return parts;
}

static enum status remove_name(struct request *request, const char *action,
                               enum status (*remove)(struct lifecycle_change *, struct error *),
                               struct error *err)
{
    struct audited_change *change = audited_begin(request, action, &request->id, true);
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "table_uid", &reader, &body, err));
    change->lifecycle.uid = json_read_text(json_member(&body, "table_uid"));
    TRY(json_status(&body));
    if (remove(&change->lifecycle, err) != STATUS_OK)
        return audited_refuse(change, err);

    change->detail = change->lifecycle.entry.location;
    json_t *reply = table_to_json(&change->lifecycle);
    json_object_set_new(reply, "id", id_to_json(&request->id));
    if (change->lifecycle.kept_until_ns != 0)
        json_object_set_new(reply, "kept_until", json_time(change->lifecycle.kept_until_ns));
    return audited_reply(change, reply);
}

static enum status handle_deregister(struct request *request, struct error *err)
{
    return remove_name(request, "deregister_table", lifecycle_deregister, err);
}

/* It reads no version, so it answers for a damaged table too. */
static enum status try_drop(struct request *request, struct error *err)
{
    struct store *store = request->service->store;
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "table_uid assuming", &reader, &body, err));
    struct policy_proposal proposal = {.namespaces =
                                           policies_read_assumed(json_member(&body, "assuming"))};
    TRY(json_status(&body));
    struct table_entry entry;
    TRY(catalog_resolve(store, request->arena, &request->id, &entry, NULL, err));
    bool exists = entry.declared;
    if (!exists)
        TRY(listing_has_version(store, request->arena, entry.location, &exists, err));
    if (!exists)
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table \"%s\"", request->id.text);

    const struct policy *policy;
    finding_list violations = {0}, warnings = {0};
    TRY(policies_resolve_proposed(store, request->arena, &request->id, &entry, &proposal, &policy,
                                  err));
    if (policy_check_action(request->arena, policy, ACTION_DROP, NULL, &violations, &warnings,
                            err) != STATUS_OK)
        return reply_error(request, err,
                           json_pack("{s:o}", "violations", json_findings(&violations)));
    return reply_json(request, 200,
                      json_pack("{s:b, s:o, s:o, s:s, s:o}", "dry_run", true, "id",
                                id_to_json(&request->id), "location", json_text(entry.location),
                                "table_uid", entry.uid, "warnings", json_findings(&warnings)));
}

static enum status handle_drop(struct request *request, struct error *err)
{
    bool dry_run = false;
    TRY(request_query_bool(request, "dry_run", &dry_run, err));
    if (dry_run)
        return try_drop(request, err);
    return remove_name(request, "drop_table", lifecycle_drop, err);
}

static enum status read_new_id(struct request *request, struct object_id *out, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "new_table_name new_namespace_id", &reader, &body, err));
    const char *name = json_read_text(json_need(&body, "new_table_name"));
    struct json_at parts = json_member(&body, "new_namespace_id");
    struct object_id parent = object_id_prefix(request->arena, &request->id,
                                               parts.value == NULL ? request->id.count - 1 : 0);
    for (size_t i = 0; i < json_count(&parts); i++) {
        const char *part = json_read_text(json_item(&parts, i));
        if (part != NULL)
            TRY(object_id_child(request->arena, &parent, part, &parent, err));
    }
    TRY(json_status(&body));
    TRY(object_id_child(request->arena, &parent, name, out, err));
    TRY(request_require(request, ROLE_ALTER, out, true, err));
    struct namespace_state state;
    return parts.value == NULL
               ? STATUS_OK
               : namespace_need(request->service->store, request->arena, &parent, &state, err);
}

static enum status handle_rename(struct request *request, struct error *err)
{
    struct audited_change *change = audited_begin(request, "rename_table", &request->id, true);
    struct object_id *new_id = &change->lifecycle.new_id;
    TRY(read_new_id(request, new_id, err));
    change->detail = arena_printf(request->arena, "to %s", new_id->text);
    if (lifecycle_rename(&change->lifecycle, err) != STATUS_OK)
        return audited_refuse(change, err);

    /* Whoever follows only the new name sees where its table came from. */
    struct audited_change *arrival = audited_begin(request, "rename_table", new_id, true);
    arrival->detail = arena_printf(request->arena, "from %s", request->id.text);
    audited_end(arrival, STATUS_OK, NULL);
    return audited_reply(change, json_object());
}

const struct route table_name_routes[] = {
    {"POST", "/v1/table/{id}/declare", SCOPE_TABLE, ROLE_ALTER, handle_declare, .query = NULL},
    {"POST", "/v1/table/{id}/register", SCOPE_TABLE, ROLE_ADMIN, handle_register, .query = ""},
    {"POST", "/v1/table/{id}/deregister", SCOPE_TABLE, ROLE_ALTER, handle_deregister, .query = ""},
    {"POST", "/v1/table/{id}/drop", SCOPE_TABLE, ROLE_ALTER, handle_drop, .query = "dry_run"},
    {"POST", "/v1/table/{id}/rename", SCOPE_TABLE, ROLE_ALTER, handle_rename, .query = ""},
    {0},
};
