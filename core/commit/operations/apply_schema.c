/* Project and upgrade: changes to the schema that write no data. */
#include "core/commit/checks/bind.h"
#include "core/commit/checks/judge.h"
#include "core/commit/conflict.h"
#include "core/commit/indices.h"
#include "core/commit/operations/apply.h"
#include "core/commit/operations/next_schema.h"
#include "core/format/features.h"
#include "core/schema/semantic.h"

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
        if (apply_drop_dead_files(draft, &fragment))
            draft_edit(draft, current, CLONE(draft->arena, &fragment));
    }
    return STATUS_OK;
}

static void store_schema(const struct draft *draft, Pb__Project *project, bool tightens)
{
    project->schema = draft->header.fields;
    project->n_schema = draft->header.n_fields;
    project->preserves_nullability = !tightens;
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

enum status apply_project(struct draft *draft, struct error *err)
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
    store_schema(draft, project, effect.tightens);
    if (draft->schema->count < draft->head->schema->count)
        TRY(drop_dead_files(draft, err));
    return indices_follow_edits(draft, err);
}

static void add_obstacle(struct draft *draft, const char *field, const char *message)
{
    LIST_PUSH(draft->arena, &draft->result->violations,
              (struct finding){.message = message, .field = field});
}

static void find_format_obstacles(struct draft *draft)
{
    struct arena *arena = draft->arena;
    if (draft_data_version(draft) < DATA_2_1)
        add_obstacle(draft, NULL,
                     arena_printf(arena, "the data storage version is %s, not 2.1 or later",
                                  data_version_name(draft_data_version(draft))));
    for (enum data_version old = DATA_0_1; old < DATA_2_1; old++) {
        if (draft->origin->fragments.totals.data_versions & 1U << old)
            add_obstacle(
                draft, NULL,
                arena_printf(arena,
                             "some data files are of format %s; rewrite them as 2.1 or later",
                             data_version_name(old)));
    }
}

static enum status refuse_upgrade(struct draft *draft, struct error *err)
{
    const finding_list *obstacles = &draft->result->violations;
    error_set(err, STATUS_UPGRADE_BLOCKED, "the table cannot have semantic types: %s",
              obstacles->items[0].message);
    for (size_t i = 1; i < obstacles->count; i++)
        error_set(err, STATUS_UPGRADE_BLOCKED, "%s; %s", err->message, obstacles->items[i].message);
    return STATUS_UPGRADE_BLOCKED;
}

enum status apply_semantic_types(struct draft *draft, struct error *err)
{
    struct arena *arena = draft->arena;
    const struct schema *schema = draft->schema;
    Pb__Field **fields = schema_copy_fields(arena, schema);
    find_format_obstacles(draft);
    for (size_t i = 0; i < schema->count; i++) {
        const struct field *field = schema->fields[i];
        if (entries_find(ENTRIES(field->pb, metadata), KEY_OUTPUT_ENCODING) != NULL)
            add_obstacle(
                draft, field->path,
                arena_printf(
                    arena,
                    "field \"%s\" already has the metadata %s, which would take effect; remove it",
                    field->path, KEY_OUTPUT_ENCODING));
        if (semantic_spell(arena, field, true, fields[i], err) != STATUS_OK)
            add_obstacle(draft, field->path, arena_strdup(arena, err->message));
    }
    if (draft->result->violations.count > 0)
        return refuse_upgrade(draft, err);
    TRY(draft_set_schema(draft, fields, schema->count, err));

    /* Every file so far has the exact types of the old schema, so no fragment needs a note. */
    LIST(Pb__Layout *) usual = {0};
    for (size_t i = 0; i < schema->count; i++) {
        const char *layout = field_layout(arena, schema->fields[i]);
        if (!text_equal(layout, field_layout(arena, draft->schema->fields[i])))
            LIST_PUSH(arena, &usual, semantic_new_layout(arena, schema->fields[i]->id, layout));
    }
    draft->header.usual_layouts = usual.items;
    draft->header.n_usual_layouts = usual.count;
    draft->header.reader_flags |= FLAG_SEMANTIC_TYPES | GUARD_SEMANTIC_TYPES;
    draft->header.writer_flags |= FLAG_SEMANTIC_TYPES | GUARD_SEMANTIC_TYPES;
    return STATUS_OK;
}

enum status apply_upgrade(struct draft *draft, struct error *err)
{
    TRY(features_require(features_of(&draft->header) | FEATURE_SEMANTIC_TYPES,
                         draft->request->features, err));
    if (draft_is_semantic(draft)) {
        add_obstacle(draft, NULL, "it has them already");
        return refuse_upgrade(draft, err);
    }
    TRY(apply_semantic_types(draft, err));
    store_schema(draft, draft->transaction->project, false);
    draft_warn(draft, "after the upgrade no released Lance opens this table directly, and there is "
                      "no way back; read it through views");
    return STATUS_OK;
}
