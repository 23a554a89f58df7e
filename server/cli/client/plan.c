#include "server/cli/client/plan.h"

#include "api/policy_json.h"
#include "core/base/map.h"
#include "server/base/system.h"
#include "server/cli/client/proposal.h"

#include <stdlib.h>

enum { fingerprint_bytes = 16 };

struct planning {
    struct plan *plan;
    struct remote *remote;
    struct map namespaces, tables; /* the folder's entries, by id */
    json_t *assuming;              /* the namespace policies that would have been set by now */
};

const char *plan_policy_path(struct remote *remote, const struct object_id *id, bool is_table)
{
    return remote_path(remote, is_table ? "table" : "namespace", id->text,
                       is_table ? "policy?before_create=true" : "policy");
}

static enum plan_verdict verdict_of(const struct answer *answer)
{
    return answer_ok(answer) ? PLAN_OK : answer->status == 400 ? PLAN_REFUSED : PLAN_UNKNOWN;
}

/* A new object with those of the assumed policies that lie above `id`. */
static json_t *assumed_above(const struct planning *planning, const struct object_id *id)
{
    json_t *above = json_object();
    for (size_t depth = 0; depth < id->count; depth++) {
        const char *owner = object_id_prefix(planning->remote->arena, id, depth).text;
        json_t *rules = json_object_get(planning->assuming, owner);
        if (rules != NULL)
            json_object_set(above, owner, rules);
    }
    return above;
}

/* `state` is what the item was planned on. */
static void add_item(struct planning *planning, struct plan_item item, json_t *state)
{
    struct arena *arena = planning->remote->arena;
    char *text =
        json_dumps(json_give(arena, json_pack("[i, O?, O?]", item.action, state, item.wanted)),
                   JSON_COMPACT | JSON_SORT_KEYS);
    uint8_t digest[32];
    system_sha256(bytes_of_text(text), digest);
    free(text);
    item.fingerprint = bytes_hex(arena, (struct bytes){digest, fingerprint_bytes});
    LIST_PUSH(arena, &planning->plan->items, item);
}

/* Sets `*changes` if the file's rules are to replace others. */
static int plan_policy(struct planning *planning, const struct folder_entry *entry, bool *changes)
{
    struct remote *remote = planning->remote;
    bool is_table = entry->definition != NULL;
    const char *path = plan_policy_path(remote, &entry->id, is_table);
    struct answer live = remote_call(remote, "GET", path, NULL);
    *changes = false;
    if (live.status == 403 && entry->policy == NULL) /* the token is for something below it */
        return 0;
    if (!answer_ok(&live))
        return proposal_unanswered(remote, &live);
    json_t *rules = json_give(remote->arena, policy_json_rules(live.body));
    struct plan_item item = {
        .id = entry->id, .is_table = is_table, .wanted = entry->policy, .live = live.body};
    if (entry->policy == NULL ? json_object_size(rules) == 0 : json_equal(rules, entry->policy))
        return 0;
    item.action = entry->policy == NULL ? PLAN_EXTRA_POLICY : PLAN_SET_POLICY;
    if (entry->policy != NULL) {
        json_t *document = json_give(remote->arena, json_copy(entry->policy));
        json_object_set_new(document, "assuming", assumed_above(planning, &entry->id));
        struct answer tried = proposal_try_policy(remote, path, document);
        item.reply = tried.body;
        item.verdict = verdict_of(&tried);
        *changes = true;
        /* The tables in the files are judged as they will be, each in its own item. */
        json_t *breaking = json_object_get(tried.body, "tables");
        for (size_t i = json_array_size(breaking); i-- > 0;) {
            const char *table =
                json_string_value(json_object_get(json_array_get(breaking, i), "table"));
            if (table != NULL && map_get(&planning->tables, bytes_of_text(table)) != NULL)
                json_array_remove(breaking, i);
        }
    }
    add_item(planning, item, json_object_get(live.body, "version"));
    return 0;
}

static int plan_namespace(struct planning *planning, const struct folder_entry *entry,
                          bool is_managed)
{
    struct remote *remote = planning->remote;
    struct answer found = remote_call(
        remote, "GET", remote_path(remote, "namespace", entry->id.text, "list?limit=1"), NULL);
    if (answer_has_reason(&found, status_reason(STATUS_NAMESPACE_NOT_FOUND)))
        add_item(planning, (struct plan_item){.action = PLAN_CREATE_NAMESPACE, .id = entry->id},
                 NULL);
    else if (!answer_ok(&found))
        return proposal_unanswered(remote, &found);
    bool changes = false;
    int failure = is_managed ? plan_policy(planning, entry, &changes) : 0;
    if (changes)
        json_object_set(planning->assuming, entry->id.text, entry->policy);
    return failure;
}

static bool has_items(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key)) > 0;
}

static int plan_table(struct planning *planning, const struct folder_entry *entry)
{
    struct remote *remote = planning->remote;
    bool policy_changes;
    int failure = plan_policy(planning, entry, &policy_changes);
    if (failure != 0)
        return failure;
    json_t *request = json_give(remote->arena, json_pack("{s:O, s:b}", "definition",
                                                         entry->definition, "allow_drop", true));
    struct answer answer = {.status = 200};
    if (planning->plan->current_policies)
        answer = proposal_try_definition(remote, entry->id.text, NULL, request);
    json_object_update_new(request,
                           json_pack("{s:o, s:O*}", "assuming", assumed_above(planning, &entry->id),
                                     "policy", policy_changes ? entry->policy : NULL));
    if (answer_ok(&answer))
        answer = proposal_try_definition(remote, entry->id.text, NULL, request);
    if (answer.status == 0)
        return proposal_unanswered(remote, &answer);

    struct plan_item item = {.action = json_is_false(json_object_get(answer.body, "exists"))
                                           ? PLAN_CREATE_TABLE
                                           : PLAN_CHANGE_TABLE,
                             .id = entry->id,
                             .is_table = true,
                             .wanted = entry->definition,
                             .reply = answer.body,
                             .verdict = verdict_of(&answer)};
    if (answer_ok(&answer) && !has_items(answer.body, "operations")) {
        const json_t *drift = json_object_get(answer.body, "drift");
        bool is_on_record = drift != NULL && !has_items(drift, "schema_changes") &&
                            !has_items(drift, "other_changes");
        if (is_on_record && !has_items(answer.body, "faults"))
            return 0;
        item.action = PLAN_SAME_TABLE;
    }
    add_item(planning, item, json_object_get(answer.body, "fingerprint"));
    return 0;
}

/* The folder speaks for all that lies below a namespace that it has a folder for. */
static bool is_covered(const struct planning *planning, const struct object_id *id,
                       bool covers_root)
{
    return covers_root ||
           (id->count > 1 && map_get(&planning->namespaces, bytes_of_text(id->parts[0])) != NULL);
}

static void plan_extra_table(struct planning *planning, const struct object_id *id)
{
    struct remote *remote = planning->remote;
    struct plan_item item = {.action = PLAN_EXTRA_TABLE, .id = *id, .is_table = true};
    if (planning->plan->drop_tables) {
        const char *path = remote_path(remote, "table", id->text, "drop?dry_run=true");
        struct answer answer = {.status = 200};
        if (planning->plan->current_policies)
            answer = remote_call(remote, "POST", path, json_object());
        if (answer_ok(&answer))
            answer = remote_call(remote, "POST", path,
                                 json_pack("{s:o}", "assuming", assumed_above(planning, id)));
        item.action = PLAN_DROP_TABLE;
        item.reply = answer.body;
        item.verdict = verdict_of(&answer);
    }
    add_item(planning, item, json_object_get(item.reply, "table_uid"));
}

static int plan_extras(struct planning *planning, bool are_tables, bool covers_root)
{
    struct remote *remote = planning->remote;
    const char *key = are_tables ? "tables" : "namespaces";
    struct answer all = remote_pages(
        remote, are_tables ? "/v1/table?include_declared=false" : "/v1/namespace", key, 0);
    if (!answer_ok(&all))
        return proposal_unanswered(remote, &all);
    int failure = 0;
    for (size_t i = 0; failure == 0 && i < json_array_size(json_object_get(all.body, key)); i++) {
        struct folder_entry entry = {0};
        bool changes;
        if (!proposal_read_id(remote, json_array_get(json_object_get(all.body, key), i), &entry.id))
            return EXIT_UNANSWERED;
        if (map_get(are_tables ? &planning->tables : &planning->namespaces,
                    bytes_of_text(entry.id.text)) != NULL ||
            !is_covered(planning, &entry.id, covers_root))
            continue;
        if (are_tables)
            plan_extra_table(planning, &entry.id);
        else
            failure = plan_policy(planning, &entry, &changes);
    }
    return failure;
}

int plan_make(struct plan *plan, const schema_folder *folder)
{
    struct arena *arena = plan->remote->arena;
    struct planning planning = {plan, plan->remote, .assuming = json_give(arena, json_object())};
    bool covers_root = plan->whole_warehouse || folder->items[0].policy != NULL;
    for (size_t i = 0; i < folder->count; i++) {
        struct folder_entry *entry = &folder->items[i];
        bool is_table = entry->definition != NULL;
        map_put(arena, is_table ? &planning.tables : &planning.namespaces,
                bytes_of_text(entry->id.text), entry);
        covers_root |= is_table && entry->id.count == 1;
        plan->tables += is_table;
    }
    int failure = 0;
    for (size_t i = 0; failure == 0 && i < folder->count; i++) {
        if (folder->items[i].definition == NULL)
            failure = plan_namespace(&planning, &folder->items[i], i > 0 || covers_root);
    }
    for (size_t i = 0; failure == 0 && i < folder->count; i++) {
        if (folder->items[i].definition != NULL)
            failure = plan_table(&planning, &folder->items[i]);
    }
    if (failure == 0)
        failure = plan_extras(&planning, false, covers_root);
    return failure != 0 ? failure : plan_extras(&planning, true, covers_root);
}

int plan_exit_code(const struct plan *plan)
{
    int code = 0;
    for (size_t i = 0; i < plan->items.count; i++) {
        const struct plan_item *item = &plan->items.items[i];
        if (item->verdict == PLAN_REFUSED)
            return EXIT_REFUSED;
        if (item->verdict == PLAN_UNKNOWN)
            code = EXIT_UNANSWERED;
        else if (code == 0 && item->action != PLAN_SAME_TABLE)
            code = EXIT_DIFFERENT;
    }
    return code;
}
