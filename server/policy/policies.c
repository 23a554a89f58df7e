/* Three kinds of record, under _catalog/policies/:
 *
 *   namespaces      every namespace's rules, together so that one watch covers any depth
 *   tables/<uid>    a table's own rules, which follow it through a rename
 *   names/<hash>    the rules and the schema of the last table that left a name
 *
 * A name's record needs no watch: it starts to count when the catalog gives the name a new uid.
 * Its rules then lie over the new table's own, until those are replaced under that name. */
#include "server/policy/policies.h"

#include "api/policy_json.h"
#include "core/policy/inherit.h"
#include "server/base/system.h"
#include "server/catalog/document.h"
#include "server/catalog/layout.h"

#include <assert.h>

struct document {
    const char *folder;
    uint64_t generation;
    json_t *json; /* the arena's; NULL if never written */
};

/* All that is stored about one table or namespace. */
struct stored {
    struct store *store;
    struct arena *arena;
    const struct object_id *id;
    const struct table_entry *entry; /* NULL for a namespace */
    struct document namespaces, table, name;
    struct policy_proposal proposal;
};

static enum status open_document(struct arena *arena, const char *folder,
                                 const struct record *record, struct document *out,
                                 struct error *err)
{
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, record, err);
    *out = (struct document){folder, record->generation, json_members(&root)};
    return document_close(&root, folder);
}

/* Takes the reference to `json`. */
static enum status write_after(const struct stored *stored, const struct document *previous,
                               json_t *json, struct error *err)
{
    return document_write(stored->store, stored->arena, previous->folder, previous->generation,
                          NULL, json, err);
}

static enum status read_name(struct stored *stored, struct error *err)
{
    uint8_t digest[32];
    system_sha256(bytes_of_text(stored->id->text), digest);
    const char *folder = layout_name_policy(stored->store, stored->arena,
                                            bytes_hex(stored->arena, (struct bytes){digest, 16}));
    struct record record;
    TRY(record_read(stored->store, stored->arena, folder, &record, NULL, err));
    return open_document(stored->arena, folder, &record, &stored->name, err);
}

static enum status read_all(struct stored *stored, text_list *watches, struct error *err)
{
    const char *folders[2] = {layout_namespace_policies(stored->store, stored->arena)};
    struct record records[2];
    if (stored->entry != NULL)
        folders[1] = layout_table_policy(stored->store, stored->arena, stored->entry->uid);
    TRY(record_read_many(stored->store, stored->arena, folders, stored->entry == NULL ? 1 : 2,
                         records, watches, err));
    TRY(open_document(stored->arena, folders[0], &records[0], &stored->namespaces, err));
    if (stored->entry == NULL)
        return STATUS_OK;
    TRY(open_document(stored->arena, folders[1], &records[1], &stored->table, err));
    return read_name(stored, err);
}

static const char *text_member(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text == NULL ? "" : text;
}

/* What an earlier table left to this name, or NULL. */
static json_t *former_of(const struct stored *stored)
{
    json_t *name = stored->name.json;
    if (name == NULL || !text_equal(text_member(name, "uid"), stored->entry->uid))
        return name;
    return json_object_get(name, "former"); /* this table came back, or never left */
}

static json_t *namespace_setting(const struct stored *stored, const char *id)
{
    return json_object_get(json_object_get(stored->namespaces.json, "namespaces"), id);
}

/* The object's own {"version", "rules", ...}, or NULL. */
static json_t *own_setting(const struct stored *stored)
{
    return stored->entry != NULL ? stored->table.json : namespace_setting(stored, stored->id->text);
}

static json_int_t own_version(const struct stored *stored)
{
    return json_integer_value(json_object_get(own_setting(stored), "version"));
}

static bool has_rules_from_name(const struct stored *stored)
{
    const json_t *former = former_of(stored);
    return json_object_size(json_object_get(former, "rules")) > 0 &&
           !text_equal(text_member(former, "uid"), text_member(stored->table.json, "supersedes"));
}

/* A new reference. */
static json_t *own_rules(const struct stored *stored)
{
    if (stored->proposal.own != NULL)
        return policy_json_rules(stored->proposal.own);
    json_t *rules = json_object();
    json_object_update(rules, json_object_get(own_setting(stored), "rules"));
    if (has_rules_from_name(stored))
        json_object_update(rules, json_object_get(former_of(stored), "rules"));
    return rules;
}

/* The rules that a namespace sets, borrowed; or NULL. */
static json_t *namespace_rules(const struct stored *stored, const char *id)
{
    json_t *proposed = json_object_get(stored->proposal.namespaces, id);
    return proposed != NULL ? proposed : json_object_get(namespace_setting(stored, id), "rules");
}

/* Makes `*policy`, which is in force above `owner`, the one in force there. */
static enum status descend(const struct stored *stored, json_t *rules, const char *owner,
                           bool is_table, struct policy **policy, struct error *err)
{
    struct json_reader reader;
    struct json_at root = json_root(&reader, stored->arena, rules, err);
    const struct policy *own = policy_from_json(
        &root, "", (struct rule_source){arena_strdup(stored->arena, owner), is_table});
    if (json_status(&root) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "the stored policy of %s", owner);
    *policy = policy_inherit(stored->arena, *policy, own);
    return STATUS_OK;
}

static enum status read_former_schema(const struct stored *stored, struct policy *policy,
                                      struct error *err)
{
    /* Whichever table it was: one that is renamed away and back is held to it too. */
    json_t *encoded = json_object_get(stored->name.json, "schema");
    if (encoded == NULL)
        return STATUS_OK;
    struct json_reader reader;
    struct json_at root = json_root(&reader, stored->arena, encoded, err);
    struct bytes bytes = json_read_bytes(root);
    Pb__Manifest *holder = NULL;
    if (json_status(&root) != STATUS_OK ||
        wire_unpack(stored->arena, &pb__manifest__descriptor, bytes, &holder, err) != STATUS_OK ||
        schema_build(stored->arena, holder->fields, holder->n_fields, &policy->former_schema,
                     err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "the schema in %s", stored->name.folder);
    return STATUS_OK;
}

/* What the object inherits; NULL for nothing. */
static enum status combine_above(const struct stored *stored, struct policy **out,
                                 struct error *err)
{
    *out = NULL;
    for (size_t depth = 0; depth < stored->id->count; depth++) {
        const char *id = object_id_prefix(stored->arena, stored->id, depth).text;
        json_t *rules = namespace_rules(stored, id);
        if (rules != NULL)
            TRY(descend(stored, rules, id, false, out, err));
    }
    return STATUS_OK;
}

static enum status combine(const struct stored *stored, struct policy **out, struct error *err)
{
    TRY(combine_above(stored, out, err));
    json_t *own = own_rules(stored);
    enum status status = descend(stored, own, stored->id->text, stored->entry != NULL, out, err);
    json_decref(own);
    return status;
}

static bool sets_any_rule(const struct policy *policy)
{
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        if (policy->sources[rule].id != NULL)
            return true;
    }
    return false;
}

enum status policies_resolve(struct store *store, struct arena *arena, const struct object_id *id,
                             const struct table_entry *entry, const struct policy **out,
                             text_list *watches, struct error *err)
{
    /* The caller may keep `arena` for long, and the records hold other tables' rules too. */
    struct stored stored = {.store = store, .arena = arena_new(), .id = id, .entry = entry};
    struct arena *scratch = stored.arena;
    text_list found = {0};
    struct policy *policy = NULL;
    enum status status = read_all(&stored, &found, err);
    stored.arena = arena;
    if (status == STATUS_OK)
        status = combine(&stored, &policy, err);
    if (status == STATUS_OK)
        status = read_former_schema(&stored, policy, err);
    if (status == STATUS_OK)
        *out = sets_any_rule(policy) ? policy : NULL;
    for (size_t i = 0; watches != NULL && i < found.count; i++)
        LIST_PUSH(arena, watches, arena_strdup(arena, found.items[i]));
    arena_free(scratch);
    return status;
}

enum status policies_resolve_proposed(struct store *store, struct arena *arena,
                                      const struct object_id *id, const struct table_entry *entry,
                                      const struct policy_proposal *proposal,
                                      const struct policy **out, struct error *err)
{
    struct stored stored = {
        .store = store, .arena = arena, .id = id, .entry = entry, .proposal = *proposal};
    struct policy *policy = NULL;
    TRY(read_all(&stored, NULL, err));
    TRY(combine(&stored, &policy, err));
    *out = policy;
    return read_former_schema(&stored, policy, err);
}

/* {"value", "set_at"} for a rule that `policy` has. */
static json_t *setting_json(const struct stored *stored, const json_t *own,
                            const struct policy *policy, enum rule rule)
{
    const char *set_at = policy->sources[rule].id;
    const json_t *rules =
        text_equal(set_at, stored->id->text) ? own : namespace_rules(stored, set_at);
    json_t *value = json_incref(json_object_get(rules, rule_name(rule)));
    if (rule == RULE_TRIAL) { /* the trials of several levels add up */
        json_decref(value);
        value = json_array();
        for (enum rule tried = 0; tried < RULE_COUNT; tried++) {
            if ((policy->on_trial & RULE_BIT(tried)) != 0)
                json_array_append_new(value, json_string(rule_name(tried)));
        }
    }
    return json_pack("{s:o, s:o}", "value", value, "set_at", json_text(set_at));
}

static json_t *effective_rules(const struct stored *stored, const json_t *own,
                               const struct policy *policy)
{
    json_t *effective = json_object();
    const struct policy *lock = policy->is_lock ? policy : policy->lock;
    for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
        if (policy->sources[rule].id == NULL)
            continue;
        json_t *setting = setting_json(stored, own, policy, rule);
        if (lock != NULL && lock->sources[rule].id != NULL && rule_kinds[rule].as_tight != NULL)
            json_object_set_new(setting, "locked_at", json_text(lock->owner.id));
        if ((policy->lock_adds & RULE_BIT(rule)) != 0)
            json_object_set_new(setting, "also", setting_json(stored, own, policy->lock, rule));
        json_object_set_new(effective, rule_name(rule), setting);
    }
    return effective;
}

static enum status describe(const struct stored *stored, json_t **out, struct error *err)
{
    struct policy *policy = NULL;
    TRY(combine(stored, &policy, err));
    const json_t *setting = own_setting(stored);
    *out = own_rules(stored);
    json_object_update_new(*out, json_pack("{s:I, s:O*, s:O*, s:o}", "version", own_version(stored),
                                           "updated_at", json_object_get(setting, "updated_at"),
                                           "updated_by", json_object_get(setting, "updated_by"),
                                           "effective", effective_rules(stored, *out, policy)));
    return STATUS_OK;
}

enum status policies_describe(struct store *store, struct arena *arena, const struct object_id *id,
                              const struct table_entry *entry,
                              const struct policy_proposal *proposal, json_t **out,
                              struct error *err)
{
    struct stored stored = {.store = store, .arena = arena, .id = id, .entry = entry};
    if (proposal != NULL)
        stored.proposal = *proposal;
    TRY(read_all(&stored, NULL, err));
    return describe(&stored, out, err);
}

/* Stores the object's next version. Takes the references to `rules` and `caller`. */
static enum status write_own(const struct stored *stored, json_t *rules, json_t *caller,
                             struct error *err)
{
    json_t *setting =
        json_pack("{s:I, s:o, s:o, s:o}", "version", own_version(stored) + 1, "rules", rules,
                  "updated_at", json_time(system_now_ns()), "updated_by", caller);
    if (stored->entry != NULL) {
        json_object_set(setting, "supersedes", json_object_get(former_of(stored), "uid"));
        return write_after(stored, &stored->table, setting, err);
    }
    json_t *all = json_object();
    json_object_update(all, json_object_get(stored->namespaces.json, "namespaces"));
    json_object_set_new(all, stored->id->text, setting);
    return write_after(stored, &stored->namespaces, json_pack("{s:o}", "namespaces", all), err);
}

enum status policies_change(struct store *store, struct arena *arena, const struct object_id *id,
                            const struct table_entry *entry, struct policy_change *change,
                            struct error *err)
{
    assert(change->dry_run || change->assumed == NULL);
    struct json_reader reader;
    struct json_at root = json_root(&reader, arena, change->document, err);
    const struct policy *own =
        policy_from_json(&root, POLICY_REPLY_KEYS, (struct rule_source){id->text, entry != NULL});
    struct json_at version = json_member(&root, "version");
    json_int_t expected = (json_int_t)json_read_u64(version, INT64_MAX);
    TRY(json_status(&root));

    struct stored stored = {.store = store,
                            .arena = arena,
                            .id = id,
                            .entry = entry,
                            .proposal.namespaces = change->assumed};
    enum status status = STATUS_CONFLICT;
    for (unsigned attempt = 0; attempt == 0 || document_retry(status, attempt); attempt++) {
        TRY(read_all(&stored, NULL, err));
        if (version.value != NULL && expected != own_version(&stored))
            return error_conflict(err, (uint64_t)own_version(&stored), false,
                                  "the policy of %s is at version %lld, not %lld; read it again "
                                  "and make the change anew",
                                  id->text, own_version(&stored), expected);
        struct policy *above = NULL;
        change->warnings = (finding_list){0};
        TRY(combine_above(&stored, &above, err));
        TRY(policy_check_setting(arena, above, own, &change->violations, &change->warnings, err));
        if (change->dry_run)
            return STATUS_OK;
        status =
            write_own(&stored, policy_json_rules(change->document), json_text(change->caller), err);
    }
    return status;
}

json_t *policies_read_assumed(struct json_at at)
{
    struct arena *arena = at.reader->arena;
    json_t *assumed = json_give(arena, json_object()), *members = json_members(&at), *rules;
    const char *key;
    json_object_foreach (members, key, rules) {
        struct json_at member = json_need(&at, key);
        struct object_id id;
        struct error flaw;
        if (object_id_parse(arena, key, NULL, &id, &flaw) != STATUS_OK)
            json_refuse(&member, "%s", flaw.message);
        policy_from_json(&member, POLICY_REPLY_KEYS, (struct rule_source){.id = key});
        json_object_set_new(assumed, key, policy_json_rules(rules));
    }
    return assumed;
}

static json_t *encode_schema(struct arena *arena, const struct schema *schema)
{
    Pb__Manifest holder = PB__MANIFEST__INIT;
    holder.fields = schema_copy_fields(arena, schema);
    holder.n_fields = schema->count;
    return json_base64(wire_pack(arena, &holder));
}

enum status policies_remember(struct store *store, struct arena *arena, const struct object_id *id,
                              const struct table_entry *entry, const struct schema *schema,
                              struct error *err)
{
    struct stored stored = {.store = store, .arena = arena, .id = id, .entry = entry};
    struct policy *policy = NULL;
    TRY(read_all(&stored, NULL, err));
    TRY(combine(&stored, &policy, err));
    if (!sets_any_rule(policy) && stored.name.json == NULL)
        return STATUS_OK;

    json_t *former = json_copy(former_of(&stored));
    json_object_del(former, "former");
    json_object_del(former, "schema");
    json_t *encoded = schema != NULL ? encode_schema(arena, schema)
                                     : json_incref(json_object_get(stored.name.json, "schema"));
    json_t *name =
        json_pack("{s:o, s:s, s:o, s:o*, s:o*}", "id", json_text(id->text), "uid", entry->uid,
                  "rules", own_rules(&stored), "schema", encoded, "former", former);
    return write_after(&stored, &stored.name, name, err);
}

enum status policies_adopt(struct store *store, struct arena *arena, const struct object_id *id,
                           const struct table_entry *entry, struct error *err)
{
    struct stored stored = {.store = store, .arena = arena, .id = id, .entry = entry};
    TRY(read_all(&stored, NULL, err));
    return has_rules_from_name(&stored) ? write_own(&stored, own_rules(&stored), json_null(), err)
                                        : STATUS_OK;
}

enum status policies_has_former(struct store *store, struct arena *arena,
                                const struct object_id *id, bool *out, struct error *err)
{
    struct stored stored = {.store = store, .arena = arena, .id = id};
    TRY(read_name(&stored, err));
    *out = stored.name.json != NULL;
    return STATUS_OK;
}

enum status policies_touch(struct store *store, struct arena *arena,
                           const struct table_entry *entry, struct error *err)
{
    const char *folder = layout_table_policy(store, arena, entry->uid);
    struct record record;
    struct document document;
    TRY(record_read(store, arena, folder, &record, NULL, err));
    TRY(open_document(arena, folder, &record, &document, err));
    enum status status =
        document_write(store, arena, folder, record.generation, NULL,
                       document.json == NULL ? json_object() : json_copy(document.json), err);
    return status == STATUS_CONFLICT ? STATUS_OK : status; /* the other write does as well */
}
