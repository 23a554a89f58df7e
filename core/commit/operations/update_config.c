/* Update config: the table's configuration, and the metadata of the table, its schema and its
 * fields. */
#include "core/commit/conflict.h"
#include "core/commit/draft.h"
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

static enum status apply_update_config(struct draft *draft, struct error *err)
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

static const char *if_it_edited_the_same_metadata(const struct race *race)
{
    const Pb__UpdateConfig *mine = race->mine->update_config, *theirs = race->theirs->update_config;
    if (mine->schema_metadata != NULL && theirs->schema_metadata != NULL)
        return "changed the schema's metadata too";
    rowset *fields = rowset_new(race->arena);
    for (size_t i = 0; i < theirs->n_field_metadata; i++)
        roaring_bitmap_add(fields, (uint32_t)theirs->field_metadata[i]->field_id);
    for (size_t i = 0; i < mine->n_field_metadata; i++) {
        if (roaring_bitmap_contains(fields, (uint32_t)mine->field_metadata[i]->field_id))
            return "changed the same field's metadata";
    }
    return race_common_key(race, mine->table_metadata, theirs->table_metadata);
}

static const struct conflict_rule conflicts[] = {
    {AFTER(OVERWRITE) | AFTER(UPDATE_CONFIG), GIVE_UP, if_it_set_the_same_config_key},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, if_one_replaces_metadata_the_other_edits},
    {AFTER(UPDATE_CONFIG), GIVE_UP, if_it_edited_the_same_metadata},
    {AFTER(MERGE) | AFTER(PROJECT), RETRY, if_schema_metadata_is_edited},
    {0},
};

const struct operation_type operation_type_update_config = {
    .needs_alter = true,
    .effects = EFFECT_CHANGES_CONFIG | EFFECT_EDITS_METADATA,
    .conflicts = conflicts,
    .apply = apply_update_config,
};
