/* The routes for namespaces, and the lists of tables. */
#include "server/catalog/namespaces.h"
#include "server/catalog/document.h"
#include "server/routes/namespace/protocol.h"

enum create_mode { MODE_CREATE, MODE_EXIST_OK, MODE_OVERWRITE };
enum { removals_per_page = 256 };

/* Whoever may read one table may find the way to it. */
static enum status need_visible(struct request *request, struct error *err)
{
    if (request->id.count > 0 && !request_may_see(request, &request->id))
        TRY(request_require(request, ROLE_READ, &request->id, false, err));
    struct namespace_state state;
    return namespace_need(request->service->store, request->arena, &request->id, &state, err);
}

static enum status reply_listing(struct request *request, const char *key,
                                 const struct listing *listing)
{
    const char *delimiter = request_query(request, "delimiter"), *token = NULL;
    json_t *names = json_array();
    for (size_t i = 0; i < listing->found.count; i++) {
        const struct object_id *id = &listing->found.items[i];
        const char *name = token = id->parts[id->count - 1];
        if (listing->recursive) {
            token = id->text;
            name = delimiter == NULL ? token : object_id_join(request->arena, id, delimiter);
        }
        json_array_append_new(names, json_text(name));
    }
    return protocol_reply_page(request, key, names, listing->more ? token : NULL);
}

static enum status handle_list_namespaces(struct request *request, struct error *err)
{
    struct listing listing;
    TRY(need_visible(request, err));
    TRY(protocol_listing(request, false, &listing, err));
    TRY(namespace_list(request->service->store, request->arena, &request->id, &listing, err));
    return reply_listing(request, "namespaces", &listing);
}

static enum status handle_list_all_namespaces(struct request *request, struct error *err)
{
    struct listing listing;
    TRY(protocol_listing(request, true, &listing, err));
    TRY(namespace_list(request->service->store, request->arena, &(struct object_id){.text = "$"},
                       &listing, err));
    return reply_listing(request, "namespaces", &listing);
}

static enum status handle_list_tables(struct request *request, struct error *err)
{
    struct listing listing;
    TRY(need_visible(request, err));
    TRY(protocol_listing(request, false, &listing, err));
    TRY(listing_tables(request->service->store, request->arena, &request->id, &listing, err));
    return reply_listing(request, "tables", &listing);
}

static enum status handle_list_all_tables(struct request *request, struct error *err)
{
    struct listing listing;
    TRY(protocol_listing(request, true, &listing, err));
    TRY(listing_tables(request->service->store, request->arena, &(struct object_id){.text = "$"},
                       &listing, err));
    return reply_listing(request, "tables", &listing);
}

static enum status read_requested(struct request *request, struct namespace_state *state,
                                  struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "", &reader, &body, err));
    return namespace_need(request->service->store, request->arena, &request->id, state, err);
}

static enum status reply_properties(struct request *request, json_t *properties)
{
    return reply_json(request, 200,
                      json_pack("{s:o}", "properties", protocol_properties_json(properties)));
}

static enum status handle_describe(struct request *request, struct error *err)
{
    struct namespace_state state = {0};
    TRY(read_requested(request, &state, err));
    return reply_properties(request, state.properties);
}

static enum status handle_exists(struct request *request, struct error *err)
{
    struct namespace_state state;
    TRY(read_requested(request, &state, err));
    return reply_json(request, 200, json_object());
}

/* With `judge_only`, only asks whether the table may be dropped. */
static enum status drop_table(struct audited_change *whole, const struct object_id *id,
                              bool judge_only, struct error *err)
{
    struct audited_change *change = audited_begin(whole->request, "drop_table", id, true);
    struct lifecycle_change *drop = &change->lifecycle;
    TRY(request_require(whole->request, ROLE_ALTER, id, true, err));
    TRY(catalog_resolve(drop->store, drop->arena, id, &drop->entry, NULL, err));
    change->detail = drop->entry.location;
    enum status status = judge_only ? drop->judge(drop, STEP_DROP, id, &drop->entry, err)
                                    : lifecycle_drop(drop, err);
    if (status == STATUS_TABLE_NOT_FOUND) /* someone else was quicker */
        return STATUS_OK;
    if (status == STATUS_OK)
        return judge_only ? status : audited_end(change, status, err);
    whole->findings = change->findings;
    return error_wrap(err, status, "table \"%s\"", id->text);
}

static enum status drop_tables(struct audited_change *whole, bool judge_only, struct error *err)
{
    struct request *request = whole->request;
    for (struct listing page = {.more = true}; page.more;) {
        const id_list before = page.found;
        page = (struct listing){.after = before.count > 0 ? &before.items[before.count - 1] : NULL,
                                .limit = removals_per_page,
                                .recursive = true};
        TRY(listing_tables(request->service->store, request->arena, &whole->id, &page, err));
        for (size_t i = 0; i < page.found.count; i++)
            TRY(drop_table(whole, &page.found.items[i], judge_only, err));
    }
    return STATUS_OK;
}

static enum status drop_children(struct request *request, const struct object_id *id,
                                 struct error *err)
{
    struct store *store = request->service->store;
    struct listing children = {.limit = SIZE_MAX};
    TRY(namespace_list(store, request->arena, id, &children, err));
    for (size_t i = 0; i < children.found.count; i++) {
        const struct object_id *child = &children.found.items[i];
        struct namespace_state state;
        TRY(namespace_read(store, request->arena, child, &state, err));
        TRY(drop_children(request, child, err));
        state = (struct namespace_state){.generation = state.generation};
        TRY(namespace_write(store, request->arena, child, &state, err));
    }
    return STATUS_OK;
}

/* Nothing is dropped unless policy lets every table go. */
static enum status empty_out(struct audited_change *change, struct error *err)
{
    TRY(drop_tables(change, true, err));
    TRY(drop_tables(change, false, err));
    return drop_children(change->request, &change->id, err);
}

/* Sets `*kept` if the namespace stays as it is, with its properties in `*properties`. */
static enum status try_create(struct audited_change *change, enum create_mode mode,
                              json_t **properties, bool *kept, struct error *err)
{
    struct store *store = change->request->service->store;
    struct arena *arena = change->request->arena;
    const struct object_id *id = &change->id;
    struct namespace_state state;
    TRY(namespace_read(store, arena, id, &state, err));
    *kept = state.exists && mode == MODE_EXIST_OK;
    if (*kept) {
        *properties = state.properties;
        return STATUS_OK;
    }
    if (state.exists && (mode == MODE_CREATE || id->count == 0))
        return error_set(err, STATUS_NAMESPACE_EXISTS, "the namespace \"%s\" already exists",
                         id->text);
    struct object_id parent = object_id_prefix(arena, id, id->count - 1);
    struct namespace_state parent_state;
    TRY(state.exists ? empty_out(change, err)
                     : namespace_need(store, arena, &parent, &parent_state, err));
    state = (struct namespace_state){true, *properties, state.generation};
    return namespace_write(store, arena, id, &state, err);
}

static enum status handle_create(struct request *request, struct error *err)
{
    static const char *const modes[] = {"Create", "ExistOk", "Overwrite", NULL};
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "mode properties", &reader, &body, err));
    enum create_mode mode = protocol_choice(json_member(&body, "mode"), modes);
    json_t *properties = protocol_properties(json_member(&body, "properties"));
    TRY(json_status(&body));

    struct audited_change *change = audited_begin(request, "create_namespace", &request->id, false);
    enum status status;
    bool kept = false;
    unsigned attempt = 0;
    do
        status = try_create(change, mode, &properties, &kept, err);
    while (document_retry(status, attempt++));
    if (status != STATUS_OK)
        return audited_refuse(change, err);
    if (!kept)
        audited_end(change, STATUS_OK, NULL);
    return reply_properties(request, properties);
}

static enum status try_drop(struct audited_change *change, bool cascade, json_t **properties,
                            struct error *err)
{
    struct store *store = change->request->service->store;
    struct arena *arena = change->request->arena;
    if (change->id.count == 0)
        return error_set(err, STATUS_INVALID, "the root namespace cannot be dropped");
    struct namespace_state state;
    TRY(namespace_need(store, arena, &change->id, &state, err));
    bool empty = true;
    TRY(cascade ? empty_out(change, err)
                : namespace_is_empty(store, arena, &change->id, &empty, err));
    if (!empty)
        return error_set(err, STATUS_NAMESPACE_NOT_EMPTY,
                         "the namespace \"%s\" holds tables or namespaces; drop them first, or "
                         "ask for the behavior Cascade",
                         change->id.text);
    *properties = state.properties;
    state = (struct namespace_state){.generation = state.generation};
    return namespace_write(store, arena, &change->id, &state, err);
}

static enum status handle_drop(struct request *request, struct error *err)
{
    static const char *const modes[] = {"Fail", "Skip", NULL};
    static const char *const behaviors[] = {"Restrict", "Cascade", NULL};
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(request, "mode behavior", &reader, &body, err));
    bool skip = protocol_choice(json_member(&body, "mode"), modes) == 1;
    bool cascade = protocol_choice(json_member(&body, "behavior"), behaviors) == 1;
    TRY(json_status(&body));

    struct audited_change *change = audited_begin(request, "drop_namespace", &request->id, false);
    json_t *properties = NULL;
    enum status status;
    unsigned attempt = 0;
    do
        status = try_drop(change, cascade, &properties, err);
    while (document_retry(status, attempt++));
    /* The protocol's prose says 204, but its clients cannot read a reply without a body. */
    if (status == STATUS_NAMESPACE_NOT_FOUND && skip)
        return reply_properties(request, NULL);
    if (status != STATUS_OK)
        return audited_refuse(change, err);
    audited_end(change, STATUS_OK, NULL);
    return reply_properties(request, properties);
}

const struct route namespace_routes[] = {
    {"POST", "/v1/namespace/{id}/create", SCOPE_NAMESPACE, ROLE_ALTER, handle_create, .query = ""},
    {"POST", "/v1/namespace/{id}/describe", SCOPE_NAMESPACE, ROLE_READ, handle_describe,
     .query = ""},
    {"POST", "/v1/namespace/{id}/exists", SCOPE_NAMESPACE, ROLE_READ, handle_exists, .query = ""},
    {"POST", "/v1/namespace/{id}/drop", SCOPE_NAMESPACE, ROLE_ALTER, handle_drop, .query = ""},
    {"GET", "/v1/namespace/{id}/list", SCOPE_CALLER, ROLE_READ, handle_list_namespaces,
     .query = "page_token limit"},
    {"GET", "/v1/namespace/{id}/table/list", SCOPE_CALLER, ROLE_READ, handle_list_tables,
     .query = "page_token limit include_declared"},
    {"GET", "/v1/namespace", SCOPE_CALLER, ROLE_READ, handle_list_all_namespaces,
     .query = "delimiter page_token limit"},
    {"GET", "/v1/table", SCOPE_CALLER, ROLE_READ, handle_list_all_tables,
     .query = "delimiter page_token limit include_declared"},
    {0},
};
