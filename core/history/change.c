#include "core/history/change.h"

#include "core/format/features.h"
#include "core/history/transaction.h"

#include <stdlib.h>

static Pb__Fragment **outlines(struct arena *arena, Pb__Fragment *const *fragments, size_t count,
                               bool with_files)
{
    Pb__Fragment **kept = NEW_ARRAY(arena, Pb__Fragment *, count);
    for (size_t i = 0; i < count; i++) {
        kept[i] = wire_new(arena, &pb__fragment__descriptor);
        kept[i]->id = fragments[i]->id;
        kept[i]->physical_rows = fragments[i]->physical_rows;
        kept[i]->deletion_file = fragments[i]->deletion_file;
        kept[i]->files = fragments[i]->files;
        kept[i]->n_files = with_files ? fragments[i]->n_files : 0;
    }
    return kept;
}

#define OUTLINE(arena, message, list, with_files)                                                  \
    ((message)->list = outlines(arena, (message)->list, (message)->n_##list, with_files))

/* A shallow copy without the bulk. */
static Pb__Transaction *slim(struct arena *arena, const Pb__Transaction *whole)
{
    Pb__Transaction *kept = CLONE(arena, transaction_without_long_keys(arena, whole));
    switch (operation_of(whole)) {
    case OPERATION_APPEND:
        kept->append = wire_new(arena, &pb__append__descriptor);
        break;
    case OPERATION_OVERWRITE:
        kept->overwrite = CLONE(arena, whole->overwrite);
        kept->overwrite->n_fragments = kept->overwrite->n_schema = 0;
        break;
    case OPERATION_MERGE:
        kept->merge = CLONE(arena, whole->merge);
        kept->merge->n_fragments = kept->merge->n_schema = 0;
        break;
    case OPERATION_PROJECT:
        kept->project = CLONE(arena, whole->project);
        kept->project->n_schema = 0;
        break;
    case OPERATION_DELETE:
        kept->deletion = CLONE(arena, whole->deletion);
        kept->deletion->predicate = "";
        OUTLINE(arena, kept->deletion, updated_fragments, false);
        break;
    case OPERATION_UPDATE:
        kept->update = CLONE(arena, whole->update);
        OUTLINE(arena, kept->update, updated_fragments, false);
        OUTLINE(arena, kept->update, new_fragments, false);
        break;
    case OPERATION_REWRITE:
        kept->rewrite = CLONE(arena, whole->rewrite);
        kept->rewrite->groups = NEW_ARRAY(arena, Pb__RewriteGroup *, whole->rewrite->n_groups);
        for (size_t i = 0; i < whole->rewrite->n_groups; i++) {
            Pb__RewriteGroup *group = CLONE(arena, whole->rewrite->groups[i]);
            OUTLINE(arena, group, old_fragments, whole->rewrite->keeps_order);
            OUTLINE(arena, group, new_fragments, whole->rewrite->keeps_order);
            kept->rewrite->groups[i] = group;
        }
        break;
    default:
        break;
    }
    return kept;
}

static u64_list list_of(struct arena *arena, struct arena *scratch, const rowset *set)
{
    u64_list list = {0};
    const uint32_t *values = rowset_values(scratch, set);
    for (uint64_t i = 0, count = rowset_count(set); i < count; i++)
        LIST_PUSH(arena, &list, values[i]);
    return list;
}

const struct change *change_new(struct arena *arena, const struct manifest *manifest,
                                const Pb__Transaction *transaction)
{
    struct change *change = NEW(arena, struct change);
    *change = (struct change){
        .version = manifest->version,
        .time_ns = manifest_time_ns(manifest),
        .features = features_of(manifest->header),
        .next_fragment_id = manifest_next_fragment_id(manifest),
        .transaction_file = arena_strdup(arena, manifest->header->transaction_file),
        .operation = transaction == NULL ? OPERATION_UNKNOWN : operation_of(transaction),
    };
    if (transaction == NULL)
        return change;

    struct arena *scratch = arena_new();
    change->transaction = wire_copy(arena, slim(scratch, transaction));
    if (change->operation != OPERATION_APPEND) {
        change->touched = list_of(arena, scratch, transaction_touched(scratch, transaction));
        change->removed = list_of(arena, scratch, transaction_removed(scratch, transaction));
    }
    arena_free(scratch);
    change->sets_schema =
        change->operation == OPERATION_OVERWRITE || change->operation == OPERATION_MERGE ||
        change->operation == OPERATION_PROJECT || change->operation == OPERATION_RESTORE;
    for (size_t i = 0; change->sets_schema && i < manifest->schema->count; i++)
        LIST_PUSH(arena, &change->field_ids, (uint64_t)manifest->schema->by_id[i]->id);
    return change;
}

const char *change_operation_name(const struct change *change)
{
    if (change->transaction != NULL && change->transaction->n_members > 0)
        return change->transaction->members[0]->operation;
    if (change->operation == OPERATION_OVERWRITE && change->version == 1)
        return operation_name(OPERATION_CREATE);
    return operation_name(change->operation);
}

static bool holds(const u64_list *ascending, uint64_t value)
{
    return ascending->count > 0 &&
           bsearch(&value, ascending->items, ascending->count, sizeof(value), compare_u64) != NULL;
}

bool change_touches(const struct change *change, uint64_t fragment_id)
{
    return holds(&change->touched, fragment_id);
}

bool change_removes(const struct change *change, uint64_t fragment_id)
{
    return holds(&change->removed, fragment_id);
}

bool change_lacks_field(const struct change *change, int32_t field_id)
{
    return change->sets_schema && !holds(&change->field_ids, (uint64_t)field_id);
}
