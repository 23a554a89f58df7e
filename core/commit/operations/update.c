/* Update: moves changed rows to new fragments, or rewrites columns in place; it may insert too. */
#include "core/commit/checks/admit.h"
#include "core/commit/draft.h"
#include "core/commit/edits/columns.h"
#include "core/commit/edits/join.h"
#include "core/commit/edits/mem_wal.h"
#include "core/commit/edits/new_fragments.h"
#include "core/commit/edits/rows.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"
#include "core/format/key_filter.h"
#include "core/history/transaction.h"
#include "core/schema/types.h"

#include <inttypes.h>

enum { shared_fragments_max = 128, shared_keys_max = 1000 };

static enum status check_earlier_members(struct draft *draft, const Pb__Update *update,
                                         struct error *err)
{
    for (size_t i = 0; update->inserted_rows != NULL && i < draft->members.count; i++) {
        struct arena *scratch = arena_new();
        bool may_meet =
            key_filters_may_meet(scratch, update->inserted_rows,
                                 draft->members.items[i].transaction->update->inserted_rows);
        arena_free(scratch);
        if (may_meet)
            return error_conflict(err, draft->version, true,
                                  "another update in version %" PRIu64
                                  " may have inserted rows with the same primary key",
                                  draft->version);
    }
    return STATUS_OK;
}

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
    TRY(check_earlier_members(draft, update, err));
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
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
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

/* Each update looks through the edits of those before it, so only small ones share. What is left
 * out here cannot be said of several updates in one transaction. */
static bool can_share(const Pb__Transaction *transaction)
{
    const Pb__Update *update = transaction->update;
    const Pb__KeyFilter *filter = update->inserted_rows;
    return update->base.n_unknown_fields == 0 && update->mode == UPDATE_ROWS &&
           update->n_fields_modified + update->n_written_rows + update->n_wal_progress == 0 &&
           update->in_wal_case == 0 &&
           (filter == NULL || (filter->exact != NULL && filter->bloom == NULL &&
                               filter->exact->n_hashes <= shared_keys_max)) &&
           update->n_updated_fragments + update->n_removed_fragment_ids <= shared_fragments_max;
}

/* Nothing, which stands for any key, unless every member has a filter. They have been compared
 * with each other, so they are of the same fields. */
static Pb__KeyFilter *join_filters(struct draft *draft)
{
    u64_list hashes = {0};
    for (size_t i = 0; i < draft->members.count; i++) {
        const Pb__KeyFilter *filter = draft->members.items[i].transaction->update->inserted_rows;
        if (filter == NULL)
            return NULL;
        for (size_t j = 0; j < filter->exact->n_hashes; j++)
            LIST_PUSH(draft->arena, &hashes, filter->exact->hashes[j]);
    }
    Pb__KeyFilter *joined =
        CLONE(draft->arena, draft->members.items[0].transaction->update->inserted_rows);
    joined->exact = wire_new(draft->arena, &pb__exact_keys__descriptor);
    joined->exact->hashes = hashes.items;
    joined->exact->n_hashes = hashes.count;
    return joined;
}

static void join_fields(struct draft *draft, Pb__Update *joined)
{
    rowset *modified = rowset_new(draft->arena), *changed = rowset_new(draft->arena);
    bool all_say = true; /* an empty list of changed fields stands for any */
    for (size_t i = 0; i < draft->members.count; i++) {
        const Pb__Update *update = draft->members.items[i].transaction->update;
        roaring_bitmap_add_many(modified, update->n_fields_modified, update->fields_modified);
        roaring_bitmap_add_many(changed, update->n_fields_changed, update->fields_changed);
        all_say &= update->n_fields_changed > 0 || update->n_new_fragments == 0;
    }
    joined->fields_modified = (uint32_t *)rowset_values(draft->arena, modified);
    joined->n_fields_modified = rowset_count(modified);
    joined->fields_changed = (uint32_t *)rowset_values(draft->arena, changed);
    joined->n_fields_changed = all_say ? rowset_count(changed) : 0;
}

static enum status join(struct draft *draft, struct error *err)
{
    Pb__Update *update = draft->transaction->update;
    struct row_changes changes;
    TRY(join_row_changes(draft, &changes, err));
    STORE_ROW_CHANGES(update, changes);
    update->new_fragments = NEW_ARRAY(draft->arena, Pb__Fragment *, draft->edits.count);
    for (size_t i = 0; i < draft->edits.count; i++) {
        if (draft->edits.items[i].before == NULL)
            update->new_fragments[update->n_new_fragments++] = draft->edits.items[i].after;
    }
    join_fields(draft, update);
    update->inserted_rows = join_filters(draft);
    return STATUS_OK;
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
        !key_filters_may_meet(race->arena, mine,
                              updates ? race->theirs->update->inserted_rows : NULL))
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
    .can_share = can_share,
    .join = join,
};
