/* Project: drops, renames or reorders columns, or changes their nullability. It writes no data. */
#include "core/commit/checks/judge.h"
#include "core/commit/conflict.h"
#include "core/commit/draft.h"
#include "core/commit/edits/columns.h"
#include "core/commit/edits/next_schema.h"
#include "core/commit/indices.h"

static enum status edit_columns(struct draft *draft, struct error *err)
{
    const struct schema *schema = draft->head->schema;
    Pb__Field **fields = schema_copy_fields(draft->arena, schema);
    bool *dropped = NEW_ARRAY(draft->arena, bool, schema->count);
    for (size_t i = 0; i < draft->request->column_edits.count; i++) {
        const struct column_edit *edit = &draft->request->column_edits.items[i];
        const struct field *field;
        if (schema_lookup(draft->arena, schema, edit->path, &field, err) != STATUS_OK)
            return err->status = STATUS_COLUMN_NOT_FOUND;
        for (size_t j = field->position; edit->drop && j < field->end; j++)
            dropped[j] = true;
        if (edit->rename != NULL)
            fields[field->position]->name = (char *)edit->rename;
        if (edit->nullable != CHOICE_DEFAULT)
            fields[field->position]->nullable = edit->nullable == CHOICE_YES;
    }
    size_t count = 0;
    for (size_t i = 0; i < schema->count; i++) {
        if (!dropped[i])
            fields[count++] = fields[i];
    }
    if (count == 0)
        return error_set(err, STATUS_INVALID, "a table must keep at least one column");
    return draft_set_schema(draft, fields, count, err);
}

static enum status drop_dead_files(struct draft *draft, struct error *err)
{
    struct fragment_cursor cursor = fragments_from(&draft->head->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        Pb__Fragment *current;
        TRY(fragment_decode(draft->arena, entry, &current, err));
        Pb__Fragment fragment = *current;
        if (columns_drop_dead_files(draft, &fragment))
            draft_edit(draft, current, CLONE(draft->arena, &fragment));
    }
    return STATUS_OK;
}

/* A whole schema drops by leaving out, so it must say which columns its author could see. */
static enum status check_drops_are_meant(const struct draft *draft, struct error *err)
{
    const struct schema *before = draft->head->schema;
    for (size_t i = 0; draft->read_version == 0 && i < before->count; i++) {
        if (schema_by_id(draft->schema, before->fields[i]->id) == NULL)
            return error_in_field(err, STATUS_INVALID, before->fields[i]->path,
                                  "the schema leaves it out; to drop it, send the version that the "
                                  "schema was made from as read_version, or name it in \"drop\"");
    }
    return STATUS_OK;
}

/* An overwrite gives ids new meanings, and a schema from before it would swap columns' values. */
static enum status check_swaps_are_meant(const struct draft *draft, struct error *err)
{
    for (size_t i = 0; draft->read_version == 0 && i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const struct field *holder = schema_by_path(draft->head->schema, field->path);
        if (holder != NULL && holder->id != field->id)
            return error_in_field(err, STATUS_INVALID, field->path,
                                  "the schema gives its name to another field; if that is meant, "
                                  "send the version that the schema was made from as read_version");
    }
    return STATUS_OK;
}

static enum status apply_project(struct draft *draft, struct error *err)
{
    Pb__Project *project = draft->transaction->project;
    if (draft->request->column_edits.count > 0) {
        TRY(edit_columns(draft, err));
    } else {
        TRY(next_schema_take(draft, &project->schema, &project->n_schema, err));
        TRY(judge_schema(draft, err));
        TRY(check_drops_are_meant(draft, err));
        TRY(check_swaps_are_meant(draft, err));
    }
    if (draft->request->schema_metadata != NULL)
        ENTRIES_STORE(&draft->header, schema_metadata, *draft->request->schema_metadata);
    struct schema_effect effect = judge_schema_effect(draft);
    TRY(conflict_check(draft, effect, err));
    project->schema = draft->header.fields;
    project->n_schema = draft->header.n_fields;
    project->preserves_nullability = !effect.tightens;
    if (draft->schema->count < draft->head->schema->count)
        TRY(drop_dead_files(draft, err));
    return indices_follow_edits(draft, err);
}

static const char *if_this_makes_a_column_required(const struct race *race)
{
    return race->effect.tightens ? "wrote values that were not checked for nulls" : NULL;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(APPEND) | AFTER(UPDATE) | AFTER(REPLACEMENT) | AFTER(OVERLAY), RETRY,
     if_this_makes_a_column_required},
    {AFTER(UPDATE_CONFIG), RETRY, if_schema_metadata_is_edited},
    {AFTER(MERGE) | AFTER(PROJECT), RETRY, always},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_project = {
    .needs_alter = true,
    .effects = EFFECT_CHANGES_SCHEMA,
    .conflicts = conflicts,
    .apply = apply_project,
};
