/* There are two kinds of evidence. A request can say in `keys` that its writer has checked. Or a
 * Lance client has matched on the table's primary key, and sends a filter of the keys that it
 * inserts. Lance does not look for repeats among those, so the filter has to show as many different
 * keys as the commit adds rows. */
#include "core/commit/keys/evidence.h"

#include "core/commit/keys/key.h"
#include "core/format/fragment_data.h"
#include "core/format/key_filter.h"
#include "core/history/transaction.h"

#include <inttypes.h>

static enum status count_live(struct draft *draft, const Pb__Fragment *fragment, int64_t *out,
                              struct error *err)
{
    *out = 0;
    if (fragment == NULL)
        return STATUS_OK;
    uint64_t rows;
    const rowset *deleted;
    TRY(draft_rows(draft, fragment, &rows, err));
    TRY(draft_deletions(draft, fragment, &deleted, err));
    *out = (int64_t)(rows - rowset_count(deleted));
    return STATUS_OK;
}

/* The rows that the request inserts. Without stable row ids, each row that it deletes hides one. */
static enum status count_inserted(struct draft *draft, int64_t *out, struct error *err)
{
    *out = 0;
    if (draft->request->staged != NULL && manifest_has_stable_row_ids(draft->head)) {
        *out = (int64_t)(draft->header.next_row_id - draft->head->header->next_row_id);
        return STATUS_OK;
    }
    enum status pending = STATUS_OK;
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before != NULL && edit->after != NULL &&
            fragment_same_deletions(edit->before, edit->after))
            continue;
        int64_t before, after;
        GATHER(pending, count_live(draft, edit->before, &before, err));
        GATHER(pending, count_live(draft, edit->after, &after, err));
        *out += after - before;
    }
    return pending;
}

static bool adds_fragments(const struct draft *draft)
{
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        if (draft->edits.items[i].before == NULL)
            return true;
    }
    return false;
}

/* The first of the key's columns that gets other files or becomes another field, or NULL. */
static const struct field *find_replaced(const struct draft *draft, const struct key *before,
                                         const struct key *key)
{
    for (size_t i = 0; i < key->count; i++) {
        if (before->fields[i]->id != key->fields[i]->id)
            return key->fields[i];
    }
    if (!draft_does(draft, EFFECT_REWRITES_COLUMNS | EFFECT_ADDS_COLUMNS) ||
        transaction_repacks(draft->transaction))
        return NULL;
    for (size_t i = draft->first_edit; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        const bool *moved =
            edit->before == NULL || edit->after == NULL
                ? NULL
                : fragment_moved_fields(draft->arena, edit->before, edit->after, draft->schema);
        for (size_t j = 0; moved != NULL && j < key->count; j++) {
            if (moved[key->fields[j]->position])
                return key->fields[j];
        }
    }
    return NULL;
}

static const struct key_claim *find_claim(const struct draft *draft, const struct key *key)
{
    for (size_t i = 0; i < draft->request->keys.count; i++) {
        const struct key_claim *claim = &draft->request->keys.items[i];
        struct key claimed;
        if (!claim->is_unique ||
            key_find(draft->arena, draft->schema, &claim->columns, &claimed) != NULL)
            continue;
        int32_t ids[key_columns_max];
        for (size_t j = 0; j < claimed.count; j++)
            ids[j] = claimed.fields[j]->id;
        if (key_has_ids(key, ids, claimed.count))
            return claim;
    }
    return NULL;
}

static const char *claim_fault(const struct draft *draft, const struct key_claim *claim,
                               int64_t inserted)
{
    int64_t listed = (int64_t)(claim->hashes.len / key_hash_bytes);
    if (claim->checked_version == 0)
        return "\"keys\" lacks the checked_version, in which the writer looked for them";
    if (claim->is_listed && listed < inserted)
        return arena_printf(draft->arena, "it adds %" PRId64 " rows, but \"keys\" lists %" PRId64,
                            inserted, listed);
    return NULL;
}

static const char *filter_fault(const struct draft *draft, int64_t inserted)
{
    int64_t shown = (int64_t)key_filter_count_min(draft->transaction->update->inserted_rows);
    if (shown == 0 ? inserted <= 0 : inserted == shown)
        return NULL;
    if (inserted < shown)
        return "a merge-insert that both inserts and deletes rows does not show that its new keys "
               "all differ; do the two apart, or use lance_commit";
    return arena_printf(draft->arena,
                        "it inserts %" PRId64 " rows, but its key filter shows only %" PRId64
                        " different keys. Either the batch repeats a key, or it is too large for "
                        "the filter; insert at most 1,000 new keys at a time, or use lance_commit",
                        inserted, shown);
}

#define USE_CLIENT "use lance_commit, which checks them, or send \"keys\" to the commit route"

enum status keys_find_fault(struct draft *draft, const text_list *columns, const char **fault,
                            struct error *err)
{
    *fault = NULL;
    struct key key, before;
    if (draft->operation == OPERATION_CLONE || draft->operation == OPERATION_REWRITE ||
        key_find(draft->arena, draft->schema, columns, &key) != NULL)
        return STATUS_OK;
    const struct key_claim *claim = find_claim(draft, &key);
    if (draft_starts_afresh(draft)) {
        bool has_rows = draft->operation == OPERATION_RESTORE
                            ? draft->origin->fragments.totals.count > 0
                            : adds_fragments(draft);
        *fault = has_rows && claim == NULL ? "its rows may repeat a key; " USE_CLIENT : NULL;
        return STATUS_OK;
    }
    /* A table that gains the columns is like one that gains the rule: its rows are not read. */
    if (key_find(draft->arena, draft->head->schema, columns, &before) != NULL)
        return STATUS_OK;
    const struct field *replaced = find_replaced(draft, &before, &key);
    if (replaced == NULL && !adds_fragments(draft))
        return STATUS_OK;

    int64_t inserted;
    TRY(count_inserted(draft, &inserted, err));
    const Pb__Update *update =
        draft->operation == OPERATION_UPDATE ? draft->transaction->update : NULL;
    if (claim != NULL)
        *fault = claim_fault(draft, claim, inserted);
    else if (update != NULL && key_is_in_filter(&key, update->inserted_rows))
        *fault = filter_fault(draft, inserted);
    else if (replaced != NULL)
        *fault = arena_printf(draft->arena, "it replaces the values of \"%s\"; " USE_CLIENT,
                              replaced->path);
    else if (update == NULL)
        *fault = "it may add keys that are in the table already; " USE_CLIENT;
    else if (inserted > 0 || update->n_fields_changed == 0 ||
             key_is_among(&key, update->fields_changed, update->n_fields_changed))
        *fault = "it may write keys that are in the table already; " USE_CLIENT
                 ". A Lance client's merge-insert is taken if it matches on the key and the "
                 "schema marks that as its primary key, in required columns of text, bytes, or "
                 "integers of 32 or 64 bits";
    return STATUS_OK;
}

static bool may_meet_filter(const struct key *key, const Pb__KeyFilter *mine,
                            const struct change *change)
{
    if (change->operation != OPERATION_UPDATE)
        return change->operation == OPERATION_APPEND || change->operation == OPERATION_UNKNOWN ||
               (change->sets_schema && change->operation != OPERATION_PROJECT);
    const Pb__Update *update = change->transaction->update;
    if (key_is_in_filter(key, update->inserted_rows))
        return key_filter_blocks_meet(mine, update->inserted_rows);
    return key_is_among(key, update->fields_modified, update->n_fields_modified) ||
           (update->n_new_fragments > 0 &&
            (update->n_fields_changed == 0 ||
             key_is_among(key, update->fields_changed, update->n_fields_changed)));
}

enum status keys_check_staged(struct draft *draft, const text_list *columns, struct error *err)
{
    struct key key;
    if (draft->request->staged == NULL || draft->operation != OPERATION_UPDATE ||
        key_find(draft->arena, draft->schema, columns, &key) != NULL)
        return STATUS_OK;
    const Pb__KeyFilter *mine = draft->transaction->update->inserted_rows;
    if (!key_is_in_filter(&key, mine) || key_filter_count_min(mine) == 0)
        return STATUS_OK;
    if (draft->read_version == 0)
        return error_conflict(err, draft->head->version, true,
                              "the versions after the one that this update read have been cleaned "
                              "up, so its keys cannot be compared");
    for (size_t i = 0; i < draft->since.count; i++) {
        const struct change *change = draft->since.items[i];
        if (may_meet_filter(&key, mine, change))
            return error_conflict(err, change->version, true,
                                  "this update read version %" PRIu64 ", and version %" PRIu64
                                  " (%s) may have written one of its keys",
                                  draft->read_version, change->version,
                                  change_operation_name(change));
    }
    return STATUS_OK;
}
