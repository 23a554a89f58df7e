/* Update: moves changed rows to new fragments, or rewrites columns in place; it may insert too. */
#include "core/commit/checks/admit.h"
#include "core/commit/draft.h"
#include "core/commit/edits/columns.h"
#include "core/commit/edits/mem_wal.h"
#include "core/commit/edits/new_fragments.h"
#include "core/commit/edits/rows.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"
#include "core/schema/types.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static enum status check_update(struct draft *draft, Pb__Update *update, struct error *err)
{
    /* A dry run may only ask whether its schema would do. */
    if (draft->request->lacks_rows && !draft->request->dry_run)
        return error_set(
            err, STATUS_INVALID,
            "an update needs \"updated_fragments\", \"new_fragments\", "
            "\"removed_fragment_ids\" or \"deleted_rows\"; the daemon computes no values");
    if (update->mode != UPDATE_ROWS && update->mode != UPDATE_COLUMNS)
        return error_set(err, STATUS_UNSUPPORTED, "update mode %" PRId32 " is unknown",
                         update->mode);
    TRY(rows_check_written(draft, update, err));
    for (size_t i = 0; i < update->n_fields_modified; i++) {
        const struct change *ended = draft_field_ended(draft, (int32_t)update->fields_modified[i]);
        if (ended != NULL)
            return error_conflict(err, ended->version, true,
                                  "version %" PRIu64 " (%s) dropped the field with id %" PRIu32
                                  ", which this update writes",
                                  ended->version, change_operation_name(ended),
                                  update->fields_modified[i]);
    }
    return admit_declared_input(draft, false, err);
}

/* Completes fields_modified, by which later commits see that columns were rewritten. */
static void list_modified(struct draft *draft, Pb__Update *update)
{
    const struct schema *schema = draft->schema;
    bool *listed = columns_find_listed(draft->arena, schema, update);
    LIST(uint32_t) ids = {update->fields_modified, update->n_fields_modified, 0};
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        const bool *moved = edit->after == NULL ? NULL
                                                : fragment_moved_fields(draft->arena, edit->before,
                                                                        edit->after, schema);
        for (size_t j = 0; moved != NULL && j < schema->count; j++) {
            if (moved[j] && !listed[j] && field_is_one_column(schema->fields[j])) {
                LIST_PUSH(draft->arena, &ids, (uint32_t)schema->fields[j]->id);
                listed[j] = true;
            }
        }
    }
    update->fields_modified = ids.items;
    update->n_fields_modified = ids.count;
}

static enum status apply_update(struct draft *draft, struct error *err)
{
    Pb__Update *update = draft->transaction->update;
    TRY(check_update(draft, update, err));
    struct row_changes changes = ROW_CHANGES(update);
    enum status pending = STATUS_OK;
    GATHER(pending, rows_change(draft, &changes, err));
    GATHER(pending, admit_fragments(draft, update->new_fragments, update->n_new_fragments, err));
    TRY(pending);
    STORE_ROW_CHANGES(update, changes);
    list_modified(draft, update);

    const rowset *sources = transaction_touched(draft->arena, draft->transaction);
    TRY(new_fragments_number(draft, update->new_fragments, &update->n_new_fragments, err));
    bool *only_moved = NEW_ARRAY(draft->arena, bool, update->n_new_fragments);
    TRY(lineage_move(draft, update->new_fragments, update->n_new_fragments, only_moved, err));
    rowset *targets = rowset_new(draft->arena);
    for (size_t i = 0; i < update->n_new_fragments; i++) {
        if (only_moved[i])
            roaring_bitmap_add(targets, (uint32_t)update->new_fragments[i]->id);
    }
    if (update->mode == UPDATE_ROWS && update->n_fields_changed > 0 && rowset_count(targets) > 0)
        TRY(indices_extend(draft, sources, targets, update->fields_changed,
                           update->n_fields_changed, err));
    TRY(mem_wal_advance(draft, err));
    return indices_follow_edits(draft, err);
}

static bool filters_may_meet(const Pb__KeyFilter *a, const Pb__KeyFilter *b, struct arena *arena)
{
    if (b == NULL || a->n_field_ids != b->n_field_ids ||
        (a->n_field_ids > 0 &&
         memcmp(a->field_ids, b->field_ids, a->n_field_ids * sizeof(int32_t)) != 0))
        return true;
    if (a->exact != NULL && b->exact != NULL) {
        uint64_t *sorted =
            arena_copy(arena, a->exact->hashes, a->exact->n_hashes * sizeof(*sorted));
        qsort(sorted, a->exact->n_hashes, sizeof(*sorted), compare_u64);
        for (size_t i = 0; i < b->exact->n_hashes; i++) {
            if (bsearch(&b->exact->hashes[i], sorted, a->exact->n_hashes, sizeof(*sorted),
                        compare_u64))
                return true;
        }
        return false;
    }
    if (a->bloom == NULL || b->bloom == NULL || a->bloom->bitmap.len != b->bloom->bitmap.len ||
        a->bloom->items != b->bloom->items || a->bloom->probability != b->bloom->probability)
        return true;
    for (size_t i = 0; i < a->bloom->bitmap.len; i++) {
        if (a->bloom->bitmap.data[i] & b->bloom->bitmap.data[i])
            return true;
    }
    return false;
}

/* Such as a backfill, which would otherwise keep a merge-insert from ever landing. */
static bool only_rewrites_other_columns(const struct race *race, const Pb__KeyFilter *keys)
{
    const Pb__Update *update = race->theirs->update;
    bool apart =
        update->n_new_fragments == 0 && update->n_fields_modified > 0 && keys->n_field_ids > 0;
    for (size_t i = 0; apart && i < keys->n_field_ids; i++) {
        const struct field *key = schema_by_id(race->schema, keys->field_ids[i]);
        apart = key != NULL && key->child_count == 0;
        for (size_t j = 0; apart && j < update->n_fields_modified; j++) {
            const struct field *field = schema_by_id(race->schema, update->fields_modified[j]);
            apart =
                field != NULL && (key->position < field->position || key->position >= field->end);
        }
    }
    return apart;
}

static const char *if_it_may_have_inserted_the_same_keys(const struct race *race)
{
    const Pb__KeyFilter *mine = race->mine->update->inserted_rows;
    bool updates = race->change->operation == OPERATION_UPDATE;
    if (mine == NULL || (updates && only_rewrites_other_columns(race, mine)) ||
        !filters_may_meet(mine, updates ? race->theirs->update->inserted_rows : NULL, race->arena))
        return NULL;
    return "may have inserted rows with the same primary key";
}

static const struct conflict_rule conflicts[] = {
    {AFTER(APPEND) | AFTER(UPDATE), RETRY, if_it_may_have_inserted_the_same_keys},
    {AFTER(DELETE) | AFTER(UPDATE), RETRY, if_rows_cannot_be_rebased},
    {AFTER(REWRITE) | AFTER(REPLACEMENT), RETRY, if_rows_cannot_be_followed},
    {AFTER(PROJECT), RETRY, if_it_made_a_column_required},
    {AFTER(MERGE) | AFTER(OVERLAY), RETRY, always},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_update = {
    .effects = EFFECT_DELETES_ROWS | EFFECT_REMOVES_FRAGMENTS | EFFECT_REWRITES_COLUMNS,
    .needs_read_version = true,
    .conflicts = conflicts,
    .apply = apply_update,
    .check_staged = mem_wal_check_staged,
};
