#include "core/commit/edits/semantic_types.h"

#include "core/format/features.h"
#include "core/schema/semantic.h"
#include "core/schema/types.h"

#include <assert.h>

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

enum status semantic_types_enable(struct draft *draft, struct error *err)
{
    assert(draft->origin != NULL);
    struct arena *arena = draft->arena;
    const struct schema *schema = draft->schema;
    Pb__Field **fields = schema_copy_fields(arena, schema);
    if (draft_is_semantic(draft)) {
        add_obstacle(draft, NULL, "it has them already");
        return refuse_upgrade(draft, err);
    }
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
