#include "core/commit/conflict.h"

#include "core/format/map_update.h"
#include "core/history/horizon.h"
#include "core/history/transaction.h"

#include <inttypes.h>
#include <string.h>

enum { history_versions_max = 100000 };

/* Rows are the incoming operation, columns the committed one. "R" is a conflict that redoing the
 * work resolves and "X" one that it does not; small letters are the conditions further down. */
/* clang-format off */
static const char *const matrix[][OPERATION_CREATE] = {
    /*                            App  Del  Upd   Ovw   Idx  Rew  Mrg  Prj   Rst  Rsv Cfg   Rep  Bas  Cln Wal  Ovl */
    [OPERATION_APPEND]        = {"",  "",  "",   "X",  "",  "",  "n", "n",  "X", "", "",   "",  "",  "", "X", ""},
    [OPERATION_DELETE]        = {"",  "d", "d",  "X",  "",  "f", "R", "",   "X", "", "",   "f", "",  "", "X", ""},
    [OPERATION_UPDATE]        = {"k", "d", "kd", "X",  "",  "f", "R", "n",  "X", "", "",   "f", "",  "", "",  "R"},
    [OPERATION_OVERWRITE]     = {"",  "",  "",   "cR", "",  "",  "",  "",   "",  "", "c",  "",  "",  "", "X", ""},
    [OPERATION_CREATE_INDEX]  = {"",  "",  "",   "X",  "s", "b", "",  "",   "X", "", "",   "i", "",  "", "X", ""},
    [OPERATION_REWRITE]       = {"",  "f", "f",  "X",  "b", "f", "R", "",   "X", "", "",   "f", "",  "", "",  "R"},
    [OPERATION_MERGE]         = {"a", "a", "R",  "X",  "",  "R", "R", "X",  "X", "", "m",  "R", "",  "", "X", "R"},
    [OPERATION_PROJECT]       = {"t", "",  "t",  "X",  "",  "",  "R", "R",  "X", "", "m",  "t", "",  "", "X", "t"},
    [OPERATION_RESTORE]       = {"",  "",  "",   "",   "",  "",  "",  "",   "",  "", "x",  "",  "",  "", "X", ""},
    [OPERATION_RESERVE]       = {"",  "",  "",   "X",  "",  "",  "",  "",   "X", "", "",   "",  "",  "", "",  ""},
    [OPERATION_UPDATE_CONFIG] = {"",  "",  "",   "cx", "",  "",  "m", "m",  "x", "", "cu", "",  "",  "", "",  ""},
    [OPERATION_REPLACEMENT]   = {"",  "g", "gh", "X",  "i", "f", "R", "ng", "X", "", "",   "j", "",  "", "X", ""},
    [OPERATION_UPDATE_BASES]  = {"",  "",  "",   "",   "",  "",  "",  "",   "",  "", "",   "",  "",  "", "",  ""},
};
/* clang-format on */

struct race {
    struct arena *arena;         /* for one condition */
    const struct schema *schema; /* the head's */
    const Pb__Transaction *mine, *theirs;
    const struct change *change;
    const rowset *touched; /* by mine */
    struct schema_effect effect;
};

/* Each condition returns what the other version did that is in the way, or NULL. */

/* The operation of that kind among the two, where the matrix guarantees one. */
static const Pb__Transaction *either(const struct race *race, enum operation operation)
{
    return operation_of(race->mine) == operation ? race->mine : race->theirs;
}

static const char *always(const struct race *race)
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

static const char *common_fragment(const struct race *race)
{
    uint64_t id;
    if (!find_common(race, &race->change->touched, &id))
        return NULL;
    return arena_printf(race->arena, "%s fragment %" PRIu64,
                        change_removes(race->change, id) ? "removed" : "changed", id);
}

static bool writes_columns(const Pb__Transaction *transaction)
{
    return operation_of(transaction) == OPERATION_UPDATE &&
           (transaction->update->mode == UPDATE_COLUMNS ||
            transaction->update->n_fields_modified > 0);
}

static const char *beyond_row_rebase(const struct race *race)
{
    uint64_t id;
    if (writes_columns(race->mine) || writes_columns(race->theirs) ||
        find_common(race, &race->change->removed, &id))
        return common_fragment(race);
    return NULL;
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

static const char *same_keys(const struct race *race)
{
    const Pb__KeyFilter *mine = race->mine->update->inserted_rows;
    bool updates = race->change->operation == OPERATION_UPDATE;
    if (mine == NULL || (updates && only_rewrites_other_columns(race, mine)) ||
        !filters_may_meet(mine, updates ? race->theirs->update->inserted_rows : NULL, race->arena))
        return NULL;
    return "may have inserted rows with the same primary key";
}

static const char *they_tightened(const struct race *race)
{
    bool preserves = race->change->operation == OPERATION_MERGE
                         ? race->theirs->merge->preserves_nullability
                         : race->theirs->project->preserves_nullability;
    return preserves ? NULL : "may have made a column non-nullable";
}

static const char *unchecked_rows(const struct race *race)
{
    return race->effect.tightens ? "wrote values that were not checked for nulls" : NULL;
}

static const char *more_than_adding(const struct race *race)
{
    return race->effect.rewrites || race->effect.tightens
               ? "changed the rows, and this merge does more than add nullable columns"
               : NULL;
}

static const char *schema_metadata(const struct race *race)
{
    const Pb__UpdateConfig *update = either(race, OPERATION_UPDATE_CONFIG)->update_config;
    return update->schema_metadata != NULL || update->n_field_metadata > 0
               ? "changed the schema or its metadata too"
               : NULL;
}

static const char *replaced_metadata(const struct race *race)
{
    bool restores = operation_of(either(race, OPERATION_RESTORE)) == OPERATION_RESTORE;
    if (restores && either(race, OPERATION_UPDATE_CONFIG)->update_config->table_metadata != NULL)
        return "changed the table's metadata too";
    return schema_metadata(race);
}

static const char *common_key(const struct race *race, const Pb__MapUpdate *a,
                              const Pb__MapUpdate *b)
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
    if (operation_of(transaction) == OPERATION_UPDATE_CONFIG)
        return transaction->update_config->config;
    const Pb__Overwrite *overwrite = transaction->overwrite;
    Pb__MapUpdate *update = map_update_new(arena, overwrite->n_config, false);
    for (size_t i = 0; i < overwrite->n_config; i++)
        map_update_add(arena, update, overwrite->config[i]->key, "");
    return overwrite->n_config == 0 ? NULL : update;
}

static const char *same_config(const struct race *race)
{
    return common_key(race, config_update(race->arena, race->mine),
                      config_update(race->arena, race->theirs));
}

static const char *same_metadata(const struct race *race)
{
    const Pb__UpdateConfig *mine = race->mine->update_config, *theirs = race->theirs->update_config;
    if (mine->schema_metadata != NULL && theirs->schema_metadata != NULL)
        return "changed the schema's metadata too";
    rowset *fields = rowset_new(race->arena);
    for (size_t i = 0; i < theirs->n_field_metadata; i++)
        roaring_bitmap_add(fields, (uint32_t)theirs->field_metadata[i]->field_id);
    for (size_t i = 0; i < mine->n_field_metadata; i++) {
        if (roaring_bitmap_contains(fields, (uint32_t)mine->field_metadata[i]->field_id))
            return "changed the same field's metadata";
    }
    return common_key(race, mine->table_metadata, theirs->table_metadata);
}

static const char *same_index(const struct race *race)
{
    const Pb__CreateIndex *mine = race->mine->create_index, *theirs = race->theirs->create_index;
    for (size_t i = 0; i < mine->n_new_indices; i++) {
        for (size_t j = 0; j < theirs->n_new_indices; j++) {
            const char *name = mine->new_indices[i]->name;
            if (text_equal(name, theirs->new_indices[j]->name))
                return arena_printf(race->arena, "built the index \"%.100s\" too", name);
        }
    }
    return NULL;
}

static const char *index_of_rewritten(const struct race *race)
{
    const Pb__CreateIndex *built = either(race, OPERATION_CREATE_INDEX)->create_index;
    const rowset *rewritten = transaction_removed(race->arena, either(race, OPERATION_REWRITE));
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

/* A file that binds by name may hold any field. */
static bool may_hold_any(const Pb__DataFile *file, const int32_t *ids, size_t count)
{
    for (size_t i = 0; file != NULL && i < file->n_fields; i++) {
        for (size_t j = 0; j < count; j++) {
            if (file->fields[i] == ids[j])
                return true;
        }
    }
    return count > 0 && (file == NULL || file->n_fields == 0);
}

static const char *index_of_replaced(const struct race *race)
{
    const Pb__CreateIndex *built = either(race, OPERATION_CREATE_INDEX)->create_index;
    const Pb__DataReplacement *replaced = either(race, OPERATION_REPLACEMENT)->replacement;
    for (size_t i = 0; i < built->n_new_indices; i++) {
        const Pb__Index *index = built->new_indices[i];
        for (size_t j = 0; j < replaced->n_replacements; j++) {
            if (may_hold_any(replaced->replacements[j]->new_file, index->fields, index->n_fields))
                return arena_printf(race->arena,
                                    "leaves the index \"%.100s\" built on replaced values",
                                    index->name);
        }
    }
    return NULL;
}

static const char *target_gone(const struct race *race)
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

static const char *target_updated(const struct race *race)
{
    const Pb__Update *theirs = race->theirs->update;
    for (size_t i = 0; i < race->mine->replacement->n_replacements; i++) {
        const Pb__Replacement *mine = race->mine->replacement->replacements[i];
        if (change_touches(race->change, mine->fragment_id) &&
            (!writes_columns(race->theirs) || theirs->n_fields_modified == 0 ||
             may_hold_any(mine->new_file, (const int32_t *)theirs->fields_modified,
                          theirs->n_fields_modified)))
            return arena_printf(race->arena, "updated fragment %" PRIu64, mine->fragment_id);
    }
    return NULL;
}

static const char *same_replacement(const struct race *race)
{
    const Pb__DataReplacement *mine = race->mine->replacement, *theirs = race->theirs->replacement;
    for (size_t i = 0; i < theirs->n_replacements; i++) {
        const Pb__Replacement *other = theirs->replacements[i];
        for (size_t j = 0; other->new_file != NULL && j < mine->n_replacements; j++) {
            if (mine->replacements[j]->fragment_id == other->fragment_id &&
                may_hold_any(mine->replacements[j]->new_file, other->new_file->fields,
                             other->new_file->n_fields))
                return arena_printf(race->arena, "replaced the same column of fragment %" PRIu64,
                                    other->fragment_id);
        }
    }
    return NULL;
}

static const struct {
    const char *(*obstacle)(const struct race *);
    bool retryable;
} conditions[128] = {
    ['R'] = {always, true},           ['X'] = {always, false},
    ['a'] = {more_than_adding, true}, ['b'] = {index_of_rewritten, true},
    ['c'] = {same_config, false},     ['d'] = {beyond_row_rebase, true},
    ['f'] = {common_fragment, true},  ['g'] = {target_gone, false},
    ['h'] = {target_updated, true},   ['i'] = {index_of_replaced, true},
    ['j'] = {same_replacement, true}, ['k'] = {same_keys, true},
    ['m'] = {schema_metadata, true},  ['n'] = {they_tightened, true},
    ['s'] = {same_index, true},       ['t'] = {unchecked_rows, true},
    ['u'] = {same_metadata, false},   ['x'] = {replaced_metadata, false},
};

static const char *cell(const struct draft *draft, const struct change *change)
{
    if (change->operation == OPERATION_UNKNOWN)
        return "R";
    /* An upgrade changes no meaning; what races it is judged against the upgraded table. */
    if (operation_parse(change_operation_name(change)) == OPERATION_UPGRADE)
        return "";
    /* Our own operations are worked out on the head, and mind only its being replaced. */
    enum operation row = draft->operation > OPERATION_CREATE ? OPERATION_RESERVE : draft->operation;
    return matrix[row][change->operation];
}

enum status conflict_check(struct draft *draft, struct schema_effect effect, struct error *err)
{
    if (draft->since.count == 0)
        return STATUS_OK;
    struct race race = {.schema = draft->head->schema,
                        .mine = draft->transaction,
                        .touched = transaction_touched(draft->arena, draft->transaction),
                        .effect = effect};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < draft->since.count; i++) {
        race.change = draft->since.items[i];
        race.theirs = race.change->transaction;
        for (const char *letter = cell(draft, race.change); *letter != '\0'; letter++) {
            bool retryable = conditions[(int)*letter].retryable;
            /* Keep looking after a retryable one: a later version may rule a retry out. */
            if (status != STATUS_OK && retryable)
                continue;
            race.arena = arena_new();
            const char *obstacle = conditions[(int)*letter].obstacle(&race);
            if (obstacle != NULL)
                status = error_conflict(
                    err, race.change->version, retryable,
                    "this %s read version %" PRIu64 ", and version %" PRIu64 " (%s) %s",
                    operation_name(draft->operation), draft->read_version, race.change->version,
                    change_operation_name(race.change), obstacle);
            arena_free(race.arena);
            if (obstacle != NULL && !retryable)
                return status;
        }
    }
    return status;
}

enum status conflict_load_history(struct draft *draft, struct error *err)
{
    if (draft->head == NULL || draft->read_version == 0)
        return STATUS_OK;
    uint64_t head = draft->head->version;
    if (draft->read_version > head)
        return error_set(err, STATUS_INVALID,
                         "read_version is %" PRIu64 ", but the table's newest version is %" PRIu64,
                         draft->read_version, head);
    TRY(horizon_check_read_version(draft, err));
    if (head - draft->read_version > history_versions_max)
        return error_conflict(err, head, true, "read_version %" PRIu64 " is over %d versions old",
                              draft->read_version, history_versions_max);
    enum status pending = STATUS_OK;
    for (uint64_t version = draft->read_version + 1; version <= head; version++) {
        const struct change *change;
        enum status status = inputs_change(draft->context->inputs, version, &change, err);
        if (status == STATUS_NOT_FOUND)
            return error_conflict(err, version, true,
                                  "version %" PRIu64 ", after read_version %" PRIu64
                                  ", has been cleaned up, so what it changed cannot be checked",
                                  version, draft->read_version);
        GATHER(pending, status);
        if (status == STATUS_OK)
            LIST_PUSH(draft->arena, &draft->since, change);
    }
    return pending;
}
