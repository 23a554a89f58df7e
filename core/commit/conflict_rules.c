#include "core/commit/conflict_rules.h"

#include "core/base/map.h"
#include "core/format/map_update.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>

/* The operation of that kind among the two, where the rule guarantees one. */
static const Pb__Transaction *race_side(const struct race *race, enum operation operation)
{
    assert(race->theirs != NULL);
    return operation_of(race->mine) == operation ? race->mine : race->theirs;
}

const char *always(const struct race *race)
{
    (void)race;
    return "cannot be combined with it";
}

static bool find_common(const struct race *race, const u64_list *theirs, uint64_t *id)
{
    for (size_t i = 0; i < theirs->count; i++) {
        *id = theirs->items[i];
        if (roaring_bitmap_contains(race->touched, (uint32_t)*id))
            return true;
    }
    return false;
}

const char *if_it_touched_the_same_fragment(const struct race *race)
{
    uint64_t id;
    if (!find_common(race, &race->change->touched, &id))
        return NULL;
    return arena_printf(race->arena, "%s fragment %" PRIu64,
                        change_removes(race->change, id) ? "removed" : "changed", id);
}

const char *if_rows_cannot_be_rebased(const struct race *race)
{
    uint64_t id;
    if (transaction_writes_columns(race->mine) || transaction_writes_columns(race->theirs) ||
        find_common(race, &race->change->removed, &id))
        return if_it_touched_the_same_fragment(race);
    return NULL;
}

const char *if_rows_cannot_be_followed(const struct race *race)
{
    return transaction_keeps_order(race->theirs) && !transaction_writes_columns(race->mine)
               ? NULL
               : if_it_touched_the_same_fragment(race);
}

const char *if_it_made_a_column_required(const struct race *race)
{
    bool preserves = race->change->operation == OPERATION_MERGE
                         ? race->theirs->merge->preserves_nullability
                         : race->theirs->project->preserves_nullability;
    return preserves ? NULL : "may have made a column non-nullable";
}

const char *if_schema_metadata_is_edited(const struct race *race)
{
    const Pb__UpdateConfig *update = race_side(race, OPERATION_UPDATE_CONFIG)->update_config;
    return update->schema_metadata != NULL || update->n_field_metadata > 0
               ? "changed the schema or its metadata too"
               : NULL;
}

const char *if_one_replaces_metadata_the_other_edits(const struct race *race)
{
    bool restores = operation_of(race_side(race, OPERATION_RESTORE)) == OPERATION_RESTORE;
    if (restores && race_side(race, OPERATION_UPDATE_CONFIG)->update_config->table_metadata != NULL)
        return "changed the table's metadata too";
    return if_schema_metadata_is_edited(race);
}

const char *race_common_key(const struct race *race, const Pb__MapUpdate *a, const Pb__MapUpdate *b)
{
    if (a == NULL || b == NULL)
        return NULL;
    if (a->replace || b->replace)
        return "changed the same map, which one of the two replaces";
    struct map by_key = {0};
    for (size_t i = 0; i < b->n_changes; i++)
        map_put(race->arena, &by_key, bytes_of_text(b->changes[i]->key), b->changes[i]);
    for (size_t i = 0; i < a->n_changes; i++) {
        const Pb__MapChange *other = map_get(&by_key, bytes_of_text(a->changes[i]->key));
        if (other != NULL && (other->set_case != 0 || a->changes[i]->set_case != 0))
            return arena_printf(race->arena, "changed the key \"%.100s\" too", other->key);
    }
    return NULL;
}

static const Pb__MapUpdate *config_update(struct arena *arena, const Pb__Transaction *transaction)
{
    assert(operation_of(transaction) == OPERATION_UPDATE_CONFIG ||
           operation_of(transaction) == OPERATION_OVERWRITE);
    if (operation_of(transaction) == OPERATION_UPDATE_CONFIG)
        return transaction->update_config->config;
    const Pb__Overwrite *overwrite = transaction->overwrite;
    Pb__MapUpdate *update = map_update_new(arena, overwrite->n_config, false);
    for (size_t i = 0; i < overwrite->n_config; i++)
        map_update_add(arena, update, overwrite->config[i]->key, "");
    return overwrite->n_config == 0 ? NULL : update;
}

const char *if_it_set_the_same_config_key(const struct race *race)
{
    return race_common_key(race, config_update(race->arena, race->mine),
                           config_update(race->arena, race->theirs));
}

const char *if_the_index_covers_rewritten_fragments(const struct race *race)
{
    const Pb__CreateIndex *built = race_side(race, OPERATION_CREATE_INDEX)->create_index;
    const rowset *rewritten = transaction_removed(race->arena, race_side(race, OPERATION_REWRITE));
    for (size_t i = 0; i < built->n_new_indices; i++) {
        rowset *covered;
        struct error ignored;
        if (rowset_decode(race->arena, wire_bytes(built->new_indices[i]->fragment_bitmap), &covered,
                          &ignored) != STATUS_OK ||
            roaring_bitmap_intersect(covered, rewritten))
            return arena_printf(race->arena,
                                "leaves the index \"%.100s\" covering rewritten fragments",
                                built->new_indices[i]->name);
    }
    return NULL;
}

bool race_file_may_hold(const Pb__DataFile *file, const int32_t *ids, size_t count)
{
    for (size_t i = 0; file != NULL && i < file->n_fields; i++) {
        for (size_t j = 0; j < count; j++) {
            if (file->fields[i] == ids[j])
                return true;
        }
    }
    return count > 0 && (file == NULL || file->n_fields == 0);
}

const char *if_the_index_is_on_replaced_values(const struct race *race)
{
    const Pb__CreateIndex *built = race_side(race, OPERATION_CREATE_INDEX)->create_index;
    const Pb__DataReplacement *replaced = race_side(race, OPERATION_REPLACEMENT)->replacement;
    for (size_t i = 0; i < built->n_new_indices; i++) {
        const Pb__Index *index = built->new_indices[i];
        for (size_t j = 0; j < replaced->n_replacements; j++) {
            if (race_file_may_hold(replaced->replacements[j]->new_file, index->fields,
                                   index->n_fields))
                return arena_printf(race->arena,
                                    "leaves the index \"%.100s\" built on replaced values",
                                    index->name);
        }
    }
    return NULL;
}

const struct conflict_rule conflicts_with_replaced_table[] = {
    {AFTER(OVERWRITE) | AFTER(RESTORE), GIVE_UP, always},
    {0},
};
