/* Configuration, metadata and base paths. */
#include "core/commit/apply.h"
#include "core/commit/conflict.h"
#include "core/schema/validate.h"

#include <inttypes.h>

static enum status update_map(struct arena *arena, struct entries *map, const Pb__MapUpdate *update,
                              struct error *err)
{
    if (update == NULL)
        return STATUS_OK;
    if (update->n_changes > entries_max)
        return error_set(err, STATUS_INVALID, "an update changes over %d keys of one map",
                         entries_max);
    if (update->replace)
        map->count = 0;
    for (size_t i = 0; i < update->n_changes; i++) {
        const Pb__MapChange *change = update->changes[i];
        *map = change->set_case != 0
                   ? entries_with(arena, *map, change->key, bytes_of_text(change->value))
                   : entries_without(arena, *map, change->key);
    }
    return STATUS_OK;
}

#define UPDATE_MAP(arena, message, map, update, err)                                               \
    do {                                                                                           \
        struct entries updated_ = ENTRIES(message, map);                                           \
        TRY(update_map(arena, &updated_, update, err));                                            \
        ENTRIES_STORE(message, map, updated_);                                                     \
    } while (0)

/* Turns changes to columns named by path into changes by id, which is how Lance stores them. */
static enum status resolve_paths(struct draft *draft, Pb__UpdateConfig *update, struct error *err)
{
    const column_edit_list *edits = &draft->request->column_edits;
    const struct manifest *base;
    if (edits->count == 0)
        return STATUS_OK;
    TRY(draft_base(draft, &base, err));
    for (size_t i = 0; i < edits->count; i++) {
        const struct field *field;
        if (schema_lookup(draft->arena, base->schema, edits->items[i].path, &field, err) !=
            STATUS_OK)
            return err->status = STATUS_COLUMN_NOT_FOUND;
        Pb__FieldMapUpdate *by_id = wire_new(draft->arena, &pb__field_map_update__descriptor);
        by_id->field_id = field->id;
        by_id->update = edits->items[i].metadata;
        WIRE_APPEND(draft->arena, update, field_metadata, by_id);
    }
    return conflict_check(draft, (struct schema_effect){0}, err);
}

enum status apply_update_config(struct draft *draft, struct error *err)
{
    struct arena *arena = draft->arena;
    Pb__UpdateConfig *update = draft->transaction->update_config;
    TRY(resolve_paths(draft, update, err));
    UPDATE_MAP(arena, &draft->header, config, update->config, err);
    UPDATE_MAP(arena, &draft->header, table_metadata, update->table_metadata, err);
    UPDATE_MAP(arena, &draft->header, schema_metadata, update->schema_metadata, err);
    if (update->n_field_metadata == 0)
        return STATUS_OK;

    Pb__Field **fields = schema_copy_fields(arena, draft->schema);
    for (size_t i = 0; i < update->n_field_metadata; i++) {
        const Pb__FieldMapUpdate *change = update->field_metadata[i];
        const struct field *field = schema_by_id(draft->schema, change->field_id);
        if (field == NULL)
            return error_set(err, STATUS_COLUMN_NOT_FOUND,
                             "the table has no field with id %" PRId32, change->field_id);
        UPDATE_MAP(arena, fields[field->position], metadata, change->update, err);
        field_derive(arena, fields[field->position]);
    }
    return draft_set_schema(draft, fields, draft->schema->count, err);
}

enum status apply_new_bases(struct draft *draft, Pb__BasePath **bases, size_t count,
                            struct error *err)
{
    Pb__Manifest *header = &draft->header;
    if (header->n_base_paths + count > entries_max)
        return error_set(err, STATUS_INVALID, "a table has at most %d base paths", entries_max);
    for (size_t i = 0; i < count; i++) {
        Pb__BasePath *base = bases[i];
        uint32_t next_id = 1;
        for (size_t j = 0; j < header->n_base_paths; j++) {
            const Pb__BasePath *other = header->base_paths[j];
            bool same_name = base->named_case != 0 && other->named_case != 0 &&
                             text_equal(base->name, other->name);
            if (same_name || text_equal(base->path, other->path) ||
                (base->id != 0 && base->id == other->id))
                return error_conflict(err, draft->version - 1, false,
                                      "base path %" PRIu32
                                      " (%.200s) has the same id, name or path",
                                      other->id, other->path);
            next_id = MAX(next_id, other->id + 1);
        }
        base->id = base->id != 0 ? base->id : next_id;
        WIRE_APPEND(draft->arena, header, base_paths, base);
    }
    return STATUS_OK;
}

enum status apply_update_bases(struct draft *draft, struct error *err)
{
    const Pb__UpdateBases *update = draft->transaction->update_bases;
    return apply_new_bases(draft, update->new_bases, update->n_new_bases, err);
}
