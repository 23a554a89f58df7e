/* Configuration, metadata and base paths. */
#include "core/commit/conflict.h"
#include "core/commit/operations/apply.h"
#include "core/format/map_update.h"
#include "core/schema/validate.h"

#include <inttypes.h>

/* Turns changes to columns named by path into changes by id, which is how Lance stores them. */
static enum status resolve_paths(struct draft *draft, Pb__UpdateConfig *update, struct error *err)
{
    const column_edit_list *edits = &draft->request->column_edits;
    const struct manifest *base;
    if (edits->count == 0)
        return STATUS_OK;
    TRY(draft_base(draft, &base, err));
    LIST(Pb__FieldMapUpdate *) all = {update->field_metadata, update->n_field_metadata, 0};
    for (size_t i = 0; i < edits->count; i++) {
        const struct field *field;
        if (schema_lookup(draft->arena, base->schema, edits->items[i].path, &field, err) !=
            STATUS_OK)
            return err->status = STATUS_COLUMN_NOT_FOUND;
        Pb__FieldMapUpdate *by_id = wire_new(draft->arena, &pb__field_map_update__descriptor);
        by_id->field_id = field->id;
        by_id->update = edits->items[i].metadata;
        LIST_PUSH(draft->arena, &all, by_id);
    }
    update->field_metadata = all.items;
    update->n_field_metadata = all.count;
    return conflict_check(draft, (struct schema_effect){0}, err);
}

enum status apply_update_config(struct draft *draft, struct error *err)
{
    struct arena *arena = draft->arena;
    Pb__UpdateConfig *update = draft->transaction->update_config;
    TRY(resolve_paths(draft, update, err));
    MAP_UPDATE(arena, &draft->header, config, update->config, err);
    MAP_UPDATE(arena, &draft->header, table_metadata, update->table_metadata, err);
    MAP_UPDATE(arena, &draft->header, schema_metadata, update->schema_metadata, err);
    if (update->n_field_metadata == 0)
        return STATUS_OK;

    Pb__Field **fields = schema_copy_fields(arena, draft->schema);
    bool *changed = NEW_ARRAY(arena, bool, draft->schema->count);
    for (size_t i = 0; i < update->n_field_metadata; i++) {
        const Pb__FieldMapUpdate *change = update->field_metadata[i];
        const struct field *field = schema_by_id(draft->schema, change->field_id);
        if (field == NULL)
            return error_set(err, STATUS_COLUMN_NOT_FOUND,
                             "the table has no field with id %" PRId32, change->field_id);
        if (changed[field->position])
            return error_in_field(err, STATUS_INVALID, field->path, "its metadata is given twice");
        changed[field->position] = true;
        MAP_UPDATE(arena, fields[field->position], metadata, change->update, err);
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
    LIST(Pb__BasePath *) all = {header->base_paths, header->n_base_paths, 0};
    for (size_t i = 0; i < count; i++) {
        Pb__BasePath *base = bases[i];
        uint32_t next_id = 1;
        for (size_t j = 0; j < all.count; j++) {
            const Pb__BasePath *other = all.items[j];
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
        LIST_PUSH(draft->arena, &all, base);
    }
    header->base_paths = all.items;
    header->n_base_paths = all.count;
    return STATUS_OK;
}

enum status apply_update_bases(struct draft *draft, struct error *err)
{
    const Pb__UpdateBases *update = draft->transaction->update_bases;
    return apply_new_bases(draft, update->new_bases, update->n_new_bases, err);
}
