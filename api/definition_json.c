#include "api/definition_json.h"

#include "api/commit_json.h"
#include "api/schema_json.h"
#include "core/format/features.h"

#include <assert.h>

static void read_renames(const struct json_at *list, const struct field *const *fields,
                         size_t count, const char **renamed_from)
{
    assert(json_count(list) <= count); /* a blob gets children that it did not state */
    for (size_t i = 0; i < json_count(list); i++) {
        struct json_at item = json_item(list, i), children = json_member(&item, "children");
        renamed_from[fields[i]->position] = json_read_text(json_member(&item, "renamed_from"));
        read_renames(&children, fields[i]->children, fields[i]->child_count, renamed_from);
    }
}

enum status definition_from_json(struct arena *arena, json_t *document, struct definition *out,
                                 struct error *err)
{
    json_t *stated = json_object_get(document, "schema") != NULL
                         ? document
                         : json_give(arena, json_pack("{s:O}", "schema", document));
    *out = (struct definition){.body = json_give(arena, json_deep_copy(stated))};
    json_object_set_new(out->body, "operation", json_string("create"));
    schema_json_forget(json_object_get(out->body, "schema"), "renamed_from");
    TRY(commit_from_json(arena, out->body, &out->create, err));

    const struct schema *schema = out->create.schema;
    struct json_reader reader;
    struct json_at root = json_root(&reader, arena, json_object_get(stated, "schema"), err);
    struct json_at fields = json_member(&root, "fields");
    out->renamed_from = NEW_ARRAY(arena, const char *, schema->count);
    read_renames(&fields, schema->top, schema->top_count, out->renamed_from);
    return json_status(&root);
}

json_t *definition_to_json(const struct manifest *manifest, enum manifest_naming naming)
{
    const Pb__Manifest *header = manifest->header;
    json_t *schema = schema_to_json(manifest->schema, ENTRIES(header, schema_metadata), NULL);
    schema_json_forget(schema, "id");
    json_t *tracked = json_array();
    for (size_t i = 0; i < header->n_assignments; i++) {
        const struct field *field =
            schema_by_id(manifest->schema, header->assignments[i]->field_id);
        if (field != NULL)
            json_array_append_new(tracked, json_pack("{s:o, s:s}", "field", json_text(field->path),
                                                     "initial", "unassigned"));
    }
    json_t *definition =
        json_pack("{s:o, s:s, s:b, s:o, s:o}", "schema", schema, "data_storage_version",
                  data_version_name(manifest->data_version), "semantic_types",
                  (features_of(header) & FEATURE_SEMANTIC_TYPES) != 0, "config",
                  entries_to_json(ENTRIES(header, config)), "track", tracked);
    if (manifest_has_stable_row_ids(manifest))
        json_object_set_new(definition, "enable_stable_row_ids", json_true());
    if (naming == NAMING_V1)
        json_object_set_new(definition, "enable_v2_manifest_paths", json_false());
    return definition;
}
