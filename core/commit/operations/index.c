/* Create index and drop index. */
#include "core/commit/draft.h"
#include "core/commit/indices.h"
#include "core/format/features.h"

#include <inttypes.h>

/* An index describes the version that it was built from; withdraw what has changed since. */
static enum status rebase_index(struct draft *draft, Pb__Index **index,
                                const struct rewritten_values *missed, struct error *err)
{
    for (size_t i = 0; i < (*index)->n_fields; i++) {
        const struct change *ended = draft_field_ended(draft, (*index)->fields[i]);
        if (ended != NULL)
            return error_conflict(err, ended->version, true,
                                  "version %" PRIu64
                                  " (%s) dropped or cast a column of the index \"%.100s\"",
                                  ended->version, change_operation_name(ended), (*index)->name);
    }
    return index_withdraw_stale(missed, index, err);
}

/* Segments with one name make up one index. */
static enum status check_same_field(const Pb__Index *index, const Pb__Index *other,
                                    struct error *err)
{
    if (index->n_fields > 0 && other->n_fields > 0 && other->fields[0] != index->fields[0])
        return error_set(
            err, STATUS_INVALID,
            "an index named \"%.100s\" exists on another field; list it in removed_indices",
            index->name);
    return STATUS_OK;
}

static enum status apply_create_index(struct draft *draft, struct error *err)
{
    Pb__CreateIndex *change = draft->transaction->create_index;
    const Pb__IndexSection *current = draft->head->indices;
    Pb__IndexSection added = {.indices = change->new_indices, .n_indices = change->n_new_indices};
    Pb__IndexSection removed = {.indices = change->removed_indices,
                                .n_indices = change->n_removed_indices};
    change->removed_indices = NEW_ARRAY(draft->arena, Pb__Index *, current->n_indices);
    change->n_removed_indices = 0;
    draft->indices.indices =
        NEW_ARRAY(draft->arena, Pb__Index *, current->n_indices + added.n_indices);
    draft->indices.n_indices = 0;
    struct index_list adding = INDEX_LIST(draft->arena, &added),
                      removing = INDEX_LIST(draft->arena, &removed);
    for (size_t i = 0; i < current->n_indices; i++) {
        Pb__Index *index = current->indices[i];
        if (index_by_uuid(&removing, index->uuid) != NULL)
            change->removed_indices[change->n_removed_indices++] = index;
        else if (index_by_uuid(&adding, index->uuid) == NULL)
            draft->indices.indices[draft->indices.n_indices++] = index;
    }
    if (change->n_removed_indices < removed.n_indices)
        return error_conflict(err, draft->head->version, true,
                              "an index in removed_indices is not part of the table");

    const struct manifest *base = draft->head;
    edit_list missed = {0};
    if (added.n_indices > 0)
        TRY(draft_base(draft, &base, err));
    TRY(fragments_diff(draft->arena, &base->fragments, &draft->head->fragments, &missed, err));
    struct rewritten_values rewritten = indices_find_rewritten(draft, &missed);
    struct index_list staying = INDEX_LIST(draft->arena, &draft->indices);
    for (size_t i = 0; i < added.n_indices; i++) {
        const Pb__Index *namesake = index_by_name(&staying, added.indices[i]->name);
        TRY(check_same_field(
            added.indices[i],
            namesake != NULL ? namesake : index_by_name(&adding, added.indices[i]->name), err));
        TRY(rebase_index(draft, &added.indices[i], &rewritten, err));
        draft->indices.indices[draft->indices.n_indices++] = added.indices[i];
        if (features_index_holds_addresses(added.indices[i]))
            draft->header.writer_flags |= FLAG_ADDRESS_INDICES;
    }
    return STATUS_OK;
}

static enum status apply_drop_index(struct draft *draft, struct error *err)
{
    Pb__CreateIndex *change = draft->transaction->create_index;
    change->removed_indices = NEW_ARRAY(draft->arena, Pb__Index *, draft->indices.n_indices);
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        Pb__Index *index = draft->indices.indices[i];
        if (text_equal(index->name, draft->request->index_name) && !index_is_system(index))
            change->removed_indices[change->n_removed_indices++] = index;
    }
    if (change->n_removed_indices == 0)
        return error_set(err, STATUS_INDEX_NOT_FOUND, "the table has no index named \"%.100s\"",
                         draft->request->index_name);
    return apply_create_index(draft, err);
}

static const char *if_it_built_the_same_index(const struct race *race)
{
    const Pb__CreateIndex *mine = race->mine->create_index, *theirs = race->theirs->create_index;
    struct index_list built =
        index_list_of(race->arena, theirs->new_indices, theirs->n_new_indices);
    for (size_t i = 0; i < mine->n_new_indices; i++) {
        const char *name = mine->new_indices[i]->name;
        if (index_by_name(&built, name) != NULL)
            return arena_printf(race->arena, "built the index \"%.100s\" too", name);
    }
    return NULL;
}

static const char *if_this_replaces_the_mem_wal(const struct race *race)
{
    const Pb__CreateIndex *mine = race->mine->create_index;
    struct index_list built = index_list_of(race->arena, mine->new_indices, mine->n_new_indices);
    return index_by_name(&built, WAL_INDEX_NAME) == NULL
               ? NULL
               : "recorded progress that this MemWAL lacks";
}

/* That segment would stay beside those that replace the others, perhaps with other settings. With
 * the same settings it may stay, or no long merge of segments would land on a busy table. */
static const char *if_it_extended_an_index_that_this_replaces(const struct race *race)
{
    const Pb__CreateIndex *mine = race->mine->create_index;
    const Pb__Rewrite *theirs = race->theirs->rewrite;
    struct index_list built = index_list_of(race->arena, mine->new_indices, mine->n_new_indices);
    for (size_t i = 0; mine->n_removed_indices > 0 && i < theirs->n_new_indices; i++) {
        const char *name = theirs->new_indices[i]->name;
        const Pb__Index *namesake = index_by_name(&built, name), *added = theirs->new_indices[i];
        bool merges_alike = namesake != NULL && mine->n_removed_indices > 1 &&
                            namesake->details != NULL &&
                            namesake->index_version == added->index_version &&
                            wire_equal(race->arena, namesake->details, added->details);
        if (mine->n_new_indices == 0 || (namesake != NULL && !merges_alike))
            return arena_printf(race->arena, "added a segment to the index \"%.100s\"", name);
    }
    return NULL;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(CREATE_INDEX), RETRY, if_it_built_the_same_index},
    {AFTER(REWRITE), RETRY, if_the_index_covers_rewritten_fragments},
    {AFTER(REWRITE), RETRY, if_it_extended_an_index_that_this_replaces},
    {AFTER(REPLACEMENT), RETRY, if_the_index_is_on_replaced_values},
    {AFTER(WAL_STATE), RETRY, if_this_replaces_the_mem_wal},
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_create_index = {
    .effects = EFFECT_BUILDS_INDICES,
    .needs_read_version = true,
    .conflicts = conflicts,
    .apply = apply_create_index,
};

const struct operation_type operation_type_drop_index = {
    .conflicts = conflicts_with_replaced_table,
    .apply = apply_drop_index,
};
