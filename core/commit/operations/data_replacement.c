/* Data replacement: one new file for each of some fragments, in place of the same columns. */
#include "core/commit/checks/admit.h"
#include "core/commit/draft.h"
#include "core/commit/edits/columns.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"

#include <inttypes.h>

static enum status replace_file(struct draft *draft, Pb__Replacement *replacement,
                                struct error *err)
{
    Pb__Fragment *current, newer = PB__FRAGMENT__INIT;
    TRY(draft_target_fragment(draft, replacement->fragment_id, &current, err));
    TRY(draft_rows(draft, current, &newer.physical_rows, err));
    TRY(admit_file(draft, &newer, replacement->new_file, err));
    newer.files = &replacement->new_file;
    newer.n_files = 1;
    if (!data_file_is_live(replacement->new_file, draft->schema))
        return error_conflict(err, draft->head->version, false,
                              "the columns of file \"%.200s\" have been dropped",
                              replacement->new_file->path);
    Pb__Fragment *fragment = CLONE(draft->arena, current);
    TRY(columns_supersede(draft, fragment, &newer, err));
    draft_edit(draft, current, fragment);
    return transaction_repacks(draft->transaction) ? STATUS_OK
                                                   : lineage_touch(draft, fragment, NULL, err);
}

static enum status apply_replacement(struct draft *draft, struct error *err)
{
    const Pb__DataReplacement *replacement = draft->transaction->replacement;
    bool repacks = transaction_repacks(draft->transaction);
    if (repacks && draft->header.n_assignments > 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "repacking columns would mark their rows as assigned; compact a table "
                         "that tracks fields with a rewrite");
    TRY(admit_declared_input(draft, false, err));
    rowset *seen = rowset_new(draft->arena);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < replacement->n_replacements; i++) {
        Pb__Replacement *one = replacement->replacements[i];
        if (one->new_file == NULL || !roaring_bitmap_add_checked(seen, (uint32_t)one->fragment_id))
            return error_set(err, STATUS_INVALID, "fragment %" PRIu64 " needs exactly one new file",
                             one->fragment_id);
        GATHER(pending, replace_file(draft, one, err));
    }
    TRY(pending);
    return repacks ? STATUS_OK : indices_follow_edits(draft, err);
}

static const char *if_it_removed_what_this_replaces(const struct race *race)
{
    for (size_t i = 0; i < race->mine->replacement->n_replacements; i++) {
        const Pb__Replacement *mine = race->mine->replacement->replacements[i];
        if (change_removes(race->change, mine->fragment_id))
            return arena_printf(race->arena, "removed fragment %" PRIu64, mine->fragment_id);
        for (size_t j = 0; mine->new_file != NULL && j < mine->new_file->n_fields; j++) {
            if (change_lacks_field(race->change, mine->new_file->fields[j]))
                return "dropped a column that is being replaced";
        }
    }
    return NULL;
}

static const char *if_it_updated_what_this_replaces(const struct race *race)
{
    const Pb__Update *theirs = race->theirs->update;
    for (size_t i = 0; i < race->mine->replacement->n_replacements; i++) {
        const Pb__Replacement *mine = race->mine->replacement->replacements[i];
        if (change_touches(race->change, mine->fragment_id) &&
            (!transaction_writes_columns(race->theirs) || theirs->n_fields_modified == 0 ||
             race_file_may_hold(mine->new_file, (const int32_t *)theirs->fields_modified,
                                theirs->n_fields_modified)))
            return arena_printf(race->arena, "updated fragment %" PRIu64, mine->fragment_id);
    }
    return NULL;
}

static const char *if_it_replaced_the_same_column(const struct race *race)
{
    const Pb__DataReplacement *mine = race->mine->replacement, *theirs = race->theirs->replacement;
    for (size_t i = 0; i < theirs->n_replacements; i++) {
        const Pb__Replacement *other = theirs->replacements[i];
        for (size_t j = 0; other->new_file != NULL && j < mine->n_replacements; j++) {
            if (mine->replacements[j]->fragment_id == other->fragment_id &&
                race_file_may_hold(mine->replacements[j]->new_file, other->new_file->fields,
                                   other->new_file->n_fields))
                return arena_printf(race->arena, "replaced the same column of fragment %" PRIu64,
                                    other->fragment_id);
        }
    }
    return NULL;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(PROJECT), RETRY, if_it_made_a_column_required},
    {AFTER(DELETE) | AFTER(UPDATE) | AFTER(PROJECT), GIVE_UP, if_it_removed_what_this_replaces},
    {AFTER(UPDATE), RETRY, if_it_updated_what_this_replaces},
    {AFTER(CREATE_INDEX), RETRY, if_the_index_is_on_replaced_values},
    {AFTER(REWRITE), RETRY, if_it_touched_the_same_fragment},
    {AFTER(REPLACEMENT), RETRY, if_it_replaced_the_same_column},
    {AFTER(MERGE), RETRY, always},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_replacement = {
    .effects = EFFECT_REWRITES_COLUMNS,
    .needs_read_version = true,
    .conflicts = conflicts,
    .apply = apply_replacement,
};
