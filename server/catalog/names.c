#include "server/catalog/names.h"

#include "server/base/system.h"
#include "server/catalog/layout.h"

#include <inttypes.h>
#include <string.h>

enum { patient_attempts = 8 };

const char *location_stored(struct store *store, const char *location)
{
    const char *rest = text_after(location, store_warehouse(store));
    return rest != NULL && *rest == '/' ? rest + 1 : location;
}

const char *location_absolute(struct store *store, struct arena *arena, const char *stored)
{
    if (*stored == '/' || strstr(stored, "://") != NULL)
        return stored;
    return arena_printf(arena, "%s/%s", store_warehouse(store), stored);
}

const char *location_uid(struct store *store, struct arena *arena, const char *location,
                         uint64_t drops)
{
    const char *source =
        arena_printf(arena, "%" PRIu64 ":%s", drops, location_stored(store, location));
    uint8_t digest[32];
    system_sha256(bytes_of_text(source), digest);
    return bytes_hex(arena, (struct bytes){digest, 16});
}

const char *names_folder(struct store *store, struct arena *arena, const struct object_id *parent)
{
    return object_id_under(arena, layout_names(store, arena), parent);
}

static const char *folder_of(struct store *store, struct arena *arena, const struct object_id *id)
{
    return arena_printf(arena, "%s.lance", names_folder(store, arena, id));
}

const char *name_own_location(struct store *store, struct arena *arena, const struct object_id *id)
{
    return arena_printf(arena, "%s.lance", object_id_under(arena, store_warehouse(store), id));
}

const char *name_fresh_location(struct store *store, struct arena *arena,
                                const struct object_id *id)
{
    return arena_printf(arena, "%s@%.16s.lance", object_id_under(arena, store_warehouse(store), id),
                        document_token(arena));
}

void name_vacate(struct store *store, struct arena *arena, struct name *name, const char *location)
{
    *name = (struct name){
        .id = name->id,
        .generation = name->generation,
        .entry = {.location = location, .uid = location_uid(store, arena, location, 0)},
    };
}

json_t *intent_to_json(const struct intent *intent)
{
    if (intent->generation == 0)
        return json_null();
    return json_pack("{s:s, s:o, s:s}", "name", intent->id.text, "generation",
                     json_u64(intent->generation), "token", intent->token);
}

struct intent intent_from_json(struct json_at at)
{
    struct intent intent = {0};
    if (at.value == NULL)
        return intent;
    const char *name = json_read_text(json_need(&at, "name"));
    intent.generation = json_read_u64(json_need(&at, "generation"), UINT64_MAX);
    intent.token = json_read_text(json_need(&at, "token"));
    struct error flaw;
    if (name != NULL &&
        object_id_parse(at.reader->arena, name, NULL, &intent.id, &flaw) != STATUS_OK)
        json_refuse(&at, "%s", flaw.message);
    return intent;
}

enum status intent_fate(struct store *store, struct arena *arena, const struct intent *intent,
                        enum intent_fate *out, text_list *watches, struct error *err)
{
    *out = INTENT_FAILED;
    if (intent->generation == 0)
        return STATUS_OK;
    const char *folder = folder_of(store, arena, &intent->id);
    struct record record;
    TRY(record_read_at(store, arena, folder, intent->generation, &record, watches, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, &record, err);
    const char *token = json_read_text(json_member(&root, "token"));
    if (record.generation == 0)
        *out = INTENT_PENDING;
    else if (token != NULL && text_equal(token, intent->token))
        *out = INTENT_DONE;
    return document_close(&root, folder);
}

static enum status decode(struct store *store, struct arena *arena, const struct record *record,
                          struct name *name, struct error *err)
{
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, record, err);
    struct json_at properties = json_member(&root, "properties");
    const char *location = json_read_text(json_need(&root, "location"));
    name->entry.uid = json_read_text(json_need(&root, "uid"));
    name->entry.declared = json_read_bool(json_member(&root, "declared"), false);
    name->entry.withdrawn = json_read_bool(json_member(&root, "withdrawn"), false);
    name->properties = json_members(&properties);
    name->fenced = json_read_bool(json_member(&root, "contested"), false);
    name->move = intent_from_json(json_member(&root, "move"));
    const char *vacancy =
        name->move.generation > 0 ? json_read_text(json_need(&root, "vacancy")) : NULL;
    TRY(document_close(&root, folder_of(store, arena, &name->id)));
    name->entry.location = location_absolute(store, arena, location);
    name->vacancy = vacancy == NULL ? NULL : location_absolute(store, arena, vacancy);
    return STATUS_OK;
}

static enum status interpret(struct store *store, struct arena *arena, const struct object_id *id,
                             const struct record *record, struct name *out, text_list *watches,
                             struct error *err)
{
    *out = (struct name){.id = *id, .generation = record->generation};
    if (record->generation == 0) {
        name_vacate(store, arena, out, name_own_location(store, arena, id));
        return STATUS_OK;
    }
    TRY(decode(store, arena, record, out, err));
    enum intent_fate fate;
    TRY(intent_fate(store, arena, &out->move, &fate, watches, err));
    if (fate == INTENT_DONE)
        name_vacate(store, arena, out, out->vacancy);
    else if (fate == INTENT_FAILED)
        out->move = (struct intent){0};
    return STATUS_OK;
}

enum status name_read(struct store *store, struct arena *arena, const struct object_id *id,
                      struct name *out, text_list *watches, struct error *err)
{
    if (id->count == 0)
        return error_set(err, STATUS_INVALID, "the root namespace is not a table");
    struct record record;
    TRY(record_read(store, arena, folder_of(store, arena, id), &record, watches, err));
    return interpret(store, arena, id, &record, out, watches, err);
}

enum status names_read(struct store *store, struct arena *arena, const struct object_id *ids,
                       size_t count, struct name *out, struct error *err)
{
    const char **folders = NEW_ARRAY(arena, const char *, count);
    struct record *records = NEW_ARRAY(arena, struct record, count);
    for (size_t i = 0; i < count; i++)
        folders[i] = folder_of(store, arena, &ids[i]);
    TRY(record_read_many(store, arena, folders, count, records, NULL, err));
    for (size_t i = 0; i < count; i++)
        TRY(interpret(store, arena, &ids[i], &records[i], &out[i], NULL, err));
    return STATUS_OK;
}

enum status name_write(struct store *store, struct arena *arena, struct name *name,
                       const char *token, struct error *err)
{
    json_t *body =
        json_pack("{s:o, s:s, s:b, s:O*}", "location",
                  json_text(location_stored(store, name->entry.location)), "uid", name->entry.uid,
                  "declared", name->entry.declared, "properties", name->properties);
    if (name->entry.withdrawn)
        json_object_set_new(body, "withdrawn", json_true());
    if (name->fenced)
        json_object_set_new(body, "contested", json_true());
    if (name->move.generation > 0) {
        json_object_set_new(body, "move", intent_to_json(&name->move));
        json_object_set_new(body, "vacancy", json_text(location_stored(store, name->vacancy)));
    }
    TRY(document_write(store, arena, folder_of(store, arena, &name->id), name->generation, token,
                       body, err));
    name->generation++;
    return STATUS_OK;
}

enum status intent_give_way(struct store *store, struct arena *arena, const struct intent *intent,
                            unsigned attempt, struct error *err)
{
    if (attempt >= patient_attempts) {
        struct name name = {0};
        TRY(name_read(store, arena, &intent->id, &name, NULL, err));
        if (name.generation + 1 == intent->generation)
            TRY(name_write(store, arena, &name, NULL, err));
    }
    error_set(err, STATUS_CONFLICT, "another change to this table is under way; try again");
    err->retryable = true;
    return STATUS_CONFLICT;
}
