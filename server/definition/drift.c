#include "server/definition/drift.h"

#include "api/schema_json.h"
#include "server/base/system.h"
#include "server/catalog/document.h"
#include "server/catalog/layout.h"

#include <stdlib.h>

enum { fingerprint_bytes = 16 };

/* `*applied` is borrowed, and NULL if nothing was. */
static enum status read_applied(struct store *store, struct arena *arena, const char *folder,
                                struct record *record, json_t **applied, struct error *err)
{
    TRY(record_read(store, arena, folder, record, NULL, err));
    struct json_reader reader;
    struct json_at root = document_open(&reader, arena, record, err);
    struct json_at definition = json_member(&root, "definition");
    *applied = json_members(&definition);
    return document_close(&root, folder);
}

enum status drift_record(struct store *store, struct arena *arena, const char *uid, json_t *current,
                         struct error *err)
{
    const char *folder = layout_applied(store, arena, uid);
    struct record record;
    json_t *applied = NULL;
    TRY(read_applied(store, arena, folder, &record, &applied, err));
    if (json_equal(applied, current))
        return STATUS_OK;
    return document_write(store, arena, folder, record.generation, NULL,
                          json_pack("{s:O}", "definition", current), err);
}

/* NULL for one that JSON cannot bring back, such as with a type from a later release. */
static const struct schema *schema_of(struct arena *arena, const json_t *definition)
{
    struct json_reader reader;
    struct error ignored;
    struct json_at root =
        json_root(&reader, arena, json_object_get(definition, "schema"), &ignored);
    return schema_from_json(&root).schema;
}

enum status drift_find(struct store *store, struct arena *arena, const char *uid, json_t *current,
                       json_t **out, struct error *err)
{
    struct record record;
    json_t *applied = NULL, *value;
    *out = NULL;
    TRY(read_applied(store, arena, layout_applied(store, arena, uid), &record, &applied, err));
    if (applied == NULL)
        return STATUS_OK;
    const struct schema *before = schema_of(arena, applied), *after = schema_of(arena, current);
    diff_list changes = before != NULL && after != NULL
                            ? schema_diff(arena, before, after, false, false)
                            : (diff_list){0};
    json_t *others = json_array();
    const char *key;
    json_object_foreach (current, key, value) {
        bool is_shown = text_equal(key, "schema") && changes.count > 0;
        if (!is_shown && !json_equal(value, json_object_get(applied, key)))
            json_array_append_new(others, json_sprintf("its \"%s\" changed", key));
    }
    *out = json_give(arena, json_pack("{s:o, s:o}", "schema_changes", schema_diff_to_json(&changes),
                                      "other_changes", others));
    return STATUS_OK;
}

const char *drift_fingerprint(struct arena *arena, const char *uid, const json_t *current)
{
    char *text = current == NULL ? NULL : json_dumps(current, JSON_COMPACT | JSON_SORT_KEYS);
    uint8_t digest[32];
    system_sha256(bytes_of_text(arena_printf(arena, "%s %s", uid, text == NULL ? "" : text)),
                  digest);
    free(text);
    return bytes_hex(arena, (struct bytes){digest, fingerprint_bytes});
}
