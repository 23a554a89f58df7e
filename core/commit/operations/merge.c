/* Merge: adds or casts columns, with new files for the existing fragments. */
#include "core/commit/checks/judge.h"
#include "core/commit/conflict.h"
#include "core/commit/draft.h"
#include "core/commit/edits/columns.h"
#include "core/commit/edits/next_schema.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"
#include "core/schema/types.h"

#include <inttypes.h>

/* Sorts the request's fragments and checks that they are exactly those that it read. */
static enum status check_merge_list(struct draft *draft, Pb__Merge *merge, struct map *by_id,
                                    struct error *err)
{
    const struct manifest *base;
    TRY(draft_base(draft, &base, err));
    for (size_t i = 0; i < merge->n_fragments; i++) {
        Pb__Fragment *requested = merge->fragments[i], *seen;
        struct bytes key = map_key_u64(&requested->id);
        TRY(draft_fragment(draft, base, requested->id, &seen, err));
        if (seen == NULL || map_get(by_id, key) != NULL)
            return error_set(err, STATUS_INVALID,
                             "fragment %" PRIu64 " is listed twice or is not in version %" PRIu64
                             "; a merge adds no rows",
                             requested->id, base->version);
        bool rows_differ = requested->physical_rows != 0 && seen->physical_rows != 0 &&
                           requested->physical_rows != seen->physical_rows &&
                           manifest_is_trusted(base);
        if (rows_differ || !fragment_same_deletions(requested, seen))
            return error_set(err, STATUS_INVALID,
                             "fragment %" PRIu64 " has other %s than in version %" PRIu64
                             "; a merge keeps every row and deletion",
                             requested->id, rows_differ ? "physical_rows" : "deletions",
                             base->version);
        map_put(draft->arena, by_id, key, requested);
    }
    struct fragment_cursor cursor = fragments_from(&base->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        uint64_t id = entry->id;
        if (map_get(by_id, map_key_u64(&id)) == NULL)
            return error_set(err, STATUS_INVALID,
                             "fragment %" PRIu64 " of version %" PRIu64
                             " is missing; a merge keeps every fragment",
                             id, base->version);
    }
    return STATUS_OK;
}

/* A column that stays under a new id has been cast, and every fragment needs its new values. */
static enum status check_cast_values(struct draft *draft, const Pb__Fragment *before,
                                     const Pb__Fragment *after, struct error *err)
{
    const struct schema *earlier = draft->head->schema;
    const Pb__DataFile **was = fragment_holders(draft->arena, before, earlier);
    const Pb__DataFile **is = fragment_holders(draft->arena, after, draft->schema);
    for (size_t i = 0; i < earlier->count; i++) {
        const struct field *cast = schema_by_path(draft->schema, earlier->fields[i]->path);
        if (was[i] != NULL && cast != NULL && is[cast->position] == NULL)
            return error_in_field(err, STATUS_FILE_MISMATCH, cast->path,
                                  "it has a new id, but fragment %" PRIu64
                                  " has no file for that and would lose its values",
                                  before->id);
    }
    return STATUS_OK;
}

static enum status merge_fragment(struct draft *draft, const struct fragment_entry *entry,
                                  const struct map *by_id, Pb__Fragment **out,
                                  struct schema_effect *effect, struct error *err)
{
    Pb__Fragment *current;
    TRY(fragment_decode(draft->arena, entry, &current, err));
    Pb__Fragment *fragment = *out = CLONE(draft->arena, current);
    const Pb__Fragment *requested = map_get(by_id, map_key_u64(&current->id));
    if (requested != NULL)
        TRY(columns_add_files(draft, fragment, requested, err));
    if (effect->rewrites)
        TRY(check_cast_values(draft, current, fragment, err));
    bool dropped = columns_drop_dead_files(draft, fragment);
    if (fragment_moved_fields(draft->arena, current, fragment, draft->schema) != NULL)
        TRY(lineage_touch(draft, fragment, NULL, err));
    else if (!dropped)
        return STATUS_OK;
    const bool *moved = fragment_moved_fields(draft->arena, current, fragment, draft->head->schema);
    effect->rewrites |= moved != NULL;
    draft_edit(draft, current, fragment);
    return STATUS_OK;
}

/* Another type means another id, and with no files that would put nulls in place of the values. */
static enum status check_no_cast(struct draft *draft, struct error *err)
{
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const struct field *earlier = schema_by_path(draft->head->schema, field->path);
        if (earlier != NULL &&
            !field_same_type(draft->arena, earlier, field, draft_is_semantic(draft)))
            return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                                  "the table has type %s, but the commit has %s and no files with "
                                  "the cast values; give them in \"fragments\", or drop the "
                                  "column first",
                                  earlier->pb->logical_type, field->pb->logical_type);
    }
    return STATUS_OK;
}

/* A schema without ids is written by hand, and one that lacks a column is more likely to be
 * incomplete or out of date than to ask for a drop. */
static enum status check_no_drop_by_name(struct draft *draft, struct error *err)
{
    const struct commit_request *request = draft->request;
    bool by_name = false;
    for (size_t i = 0; request->id_given != NULL && i < request->schema->count; i++)
        by_name |= !request->id_given[i];
    for (size_t i = 0; by_name && i < draft->head->schema->count;) {
        const struct field *field = draft->head->schema->fields[i];
        bool stays = schema_by_id(draft->schema, field->id) != NULL;
        if (!stays && schema_by_path(draft->schema, field->path) == NULL)
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                                  "the table has it, but the merge's schema does not; list every "
                                  "column, and drop one with a project");
        i = stays ? i + 1 : field->end;
    }
    return STATUS_OK;
}

static enum status apply_merge(struct draft *draft, struct error *err)
{
    Pb__Merge *merge = draft->transaction->merge;
    TRY(next_schema_take(draft, &merge->schema, &merge->n_schema, err));
    if (draft->request->schema_metadata != NULL)
        ENTRIES_STORE(&draft->header, schema_metadata, *draft->request->schema_metadata);
    else if (merge->n_schema_metadata > 0)
        ENTRIES_STORE(&draft->header, schema_metadata, ENTRIES(merge, schema_metadata));
    struct schema_effect effect = judge_schema_effect(draft);
    TRY(conflict_check(draft, effect, err));
    TRY(judge_schema(draft, err));
    TRY(check_no_drop_by_name(draft, err));

    struct map by_id = {0};
    if (draft->request->keeps_fragments)
        TRY(check_no_cast(draft, err));
    else
        TRY(check_merge_list(draft, merge, &by_id, err));
    merge->n_fragments = draft->head->fragments.totals.count;
    merge->fragments = NEW_ARRAY(draft->arena, Pb__Fragment *, merge->n_fragments);
    struct fragment_cursor cursor = fragments_from(&draft->head->fragments, 0);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < merge->n_fragments; i++)
        GATHER(pending, merge_fragment(draft, fragments_next(&cursor), &by_id, &merge->fragments[i],
                                       &effect, err));
    TRY(pending);
    TRY(conflict_check(draft, effect, err));
    merge->preserves_nullability = !effect.tightens;
    return indices_follow_edits(draft, err);
}

static const char *if_this_does_more_than_add_columns(const struct race *race)
{
    return race->effect.rewrites || race->effect.tightens
               ? "changed the rows, and this merge does more than add nullable columns"
               : NULL;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(APPEND) | AFTER(DELETE), RETRY, if_this_does_more_than_add_columns},
    {AFTER(UPDATE_CONFIG), RETRY, if_schema_metadata_is_edited},
    {AFTER(UPDATE) | AFTER(REWRITE) | AFTER(MERGE) | AFTER(REPLACEMENT) | AFTER(OVERLAY), RETRY,
     always},
    {AFTER(OVERWRITE) | AFTER(PROJECT) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_merge = {
    .needs_alter = true,
    .effects = EFFECT_CHANGES_SCHEMA | EFFECT_ADDS_COLUMNS,
    .needs_read_version = true,
    .conflicts = conflicts,
    .apply = apply_merge,
};
