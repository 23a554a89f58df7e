/* Each member of a version keeps the hashes of the keys that it brought. A request's own hashes are
 * compared with those. Where a commit kept none for these columns, its operation decides:
 *
 * - Most operations cannot bring a key, and neither can an update of other columns.
 * - An append or an update can, but only in its new fragments. The writer searches those, and sends
 *   the request again with a `rechecked_version`. Its files stay as they are.
 * - The rest can change keys in old fragments, or bring rows back. The writer has to start over. */
#include "core/commit/keys/clash.h"

#include "core/commit/keys/key.h"
#include "core/format/key_filter.h"
#include "core/history/transaction.h"

#include <inttypes.h>
#include <string.h>

enum {
    history_versions_max = 100000,
    transaction_bytes_max = 1 << 30,
};

/* One claim, against one other commit after another. */
struct comparison {
    struct draft *draft;
    const struct key_claim *claim;
    struct key key;
    const Pb__KeySummary *mine;
};

static bool brings_keys(const struct key_claim *claim)
{
    return !claim->is_listed || claim->hashes.len > 0;
}

static uint64_t hash_at(struct bytes hashes, size_t index)
{
    return load_le(hashes.data + index * key_hash_bytes, key_hash_bytes);
}

/* Looks each of the fewer up among the more, with steps that double. */
static bool hashes_meet(struct bytes a, struct bytes b)
{
    struct bytes few = a.len < b.len ? a : b, many = a.len < b.len ? b : a;
    size_t count = many.len / key_hash_bytes, next = 0;
    for (size_t i = 0; i < few.len / key_hash_bytes && next < count; i++) {
        uint64_t wanted = hash_at(few, i);
        size_t step = 1;
        for (; next + step <= count && hash_at(many, next + step - 1) < wanted; step *= 2)
            next += step;
        while ((step /= 2) > 0) {
            if (next + step <= count && hash_at(many, next + step - 1) < wanted)
                next += step;
        }
        if (next < count && hash_at(many, next) == wanted)
            return true;
    }
    return false;
}

/* The member's summary of the same columns in the same order, or NULL. */
static const Pb__KeySummary *summary_like(const Pb__KeySummary *mine, const Pb__Member *member)
{
    for (size_t i = 0; i < member->n_keys; i++) {
        const Pb__KeySummary *theirs = member->keys[i];
        if (theirs->n_field_ids == mine->n_field_ids &&
            memcmp(theirs->field_ids, mine->field_ids, mine->n_field_ids * sizeof(int32_t)) == 0)
            return theirs;
    }
    return NULL;
}

static bool may_write_key(const struct key *key, const uint32_t *changed, size_t count)
{
    return count == 0 || key_is_among(key, changed, count);
}

static bool member_may_clash(const struct comparison *with, const Pb__Member *member,
                             enum operation operation)
{
    const Pb__KeySummary *theirs = summary_like(with->mine, member);
    if (theirs != NULL && theirs->place == KEYS_HERE)
        return with->claim->is_listed ? hashes_meet(with->claim->hashes, wire_bytes(theirs->hashes))
                                      : theirs->hashes.len > 0;
    if (member->n_fragment_ids == 0)
        return false;
    if (operation == OPERATION_APPEND)
        return !with->claim->passes_appends;
    return may_write_key(&with->key, member->fields_changed, member->n_fields_changed);
}

static bool members_may_clash(const struct comparison *with, const Pb__Transaction *theirs)
{
    for (size_t i = 0; i < theirs->n_members; i++) {
        if (member_may_clash(with, theirs->members[i], operation_of(theirs)))
            return true;
    }
    return false;
}

static bool has_hashes_in_file(const struct comparison *with, const Pb__Transaction *theirs)
{
    for (size_t i = 0; i < theirs->n_members; i++) {
        const Pb__KeySummary *summary = summary_like(with->mine, theirs->members[i]);
        if (summary != NULL && summary->place == KEYS_IN_FILE)
            return true;
    }
    return false;
}

/* If the file cannot be read, the writer can still search the fragments. */
static enum status compare_with_file(const struct comparison *with, const struct change *change,
                                     bool *may_clash, struct error *err)
{
    const struct commit_context *context = with->draft->context;
    const char *location = arena_printf(with->draft->arena, "%s/_transactions/%s",
                                        context->location, change->transaction_file);
    const struct input *file;
    enum status status =
        path_is_plain(change->transaction_file)
            ? inputs_object(context->inputs, location, transaction_bytes_max, false, &file, err)
            : STATUS_NOT_FOUND;
    if (status == STATUS_NEEDS_INPUTS)
        return status;
    struct arena *scratch = arena_new();
    Pb__Transaction *whole;
    *may_clash =
        status != STATUS_OK || transaction_unpack(scratch, file->bytes, &whole, err) != STATUS_OK ||
        whole->n_members != change->transaction->n_members || members_may_clash(with, whole);
    arena_free(scratch);
    return STATUS_OK;
}

/* For a version that a Lance client made, whose filter has other hashes than ours. */
static bool update_may_clash(const struct comparison *with, const Pb__Update *update)
{
    const Pb__KeyFilter *filter = update->inserted_rows;
    if (key_is_in_filter(&with->key, filter))
        return key_filter_count_min(filter) > 0;
    return update->n_new_fragments > 0 &&
           may_write_key(&with->key, update->fields_changed, update->n_fields_changed);
}

static enum status compare_new_fragments(const struct comparison *with, const struct change *change,
                                         bool *may_clash, struct error *err)
{
    const Pb__Transaction *theirs = change->transaction;
    /* After a rename the names may stand for other columns, which the writer can see. */
    *may_clash = change->operation == OPERATION_PROJECT;
    if (!brings_keys(with->claim) ||
        (change->operation != OPERATION_APPEND && change->operation != OPERATION_UPDATE))
        return STATUS_OK;
    if (has_hashes_in_file(with, theirs))
        return compare_with_file(with, change, may_clash, err);
    if (theirs->n_members > 0)
        *may_clash = members_may_clash(with, theirs);
    else if (change->operation == OPERATION_APPEND)
        *may_clash = !with->claim->passes_appends;
    else
        *may_clash = update_may_clash(with, theirs->update);
    return STATUS_OK;
}

static bool may_change_old_rows(const struct comparison *with, const struct change *change)
{
    const Pb__Transaction *theirs = change->transaction;
    if (change->operation == OPERATION_UPDATE) {
        const Pb__Update *update = theirs->update;
        if (!key_is_among(&with->key, update->fields_modified, update->n_fields_modified))
            return false;
        return theirs->n_members != 1 || summary_like(with->mine, theirs->members[0]) == NULL ||
               summary_like(with->mine, theirs->members[0])->place != KEYS_HERE ||
               members_may_clash(with, theirs);
    }
    if (change->operation == OPERATION_REPLACEMENT && !transaction_repacks(theirs)) {
        for (size_t i = 0; i < theirs->replacement->n_replacements; i++) {
            if (race_file_may_hold(theirs->replacement->replacements[i]->new_file,
                                   with->mine->field_ids, with->mine->n_field_ids))
                return true;
        }
    }
    return change->operation == OPERATION_UNKNOWN || change->operation == OPERATION_OVERLAY ||
           (change->sets_schema && change->operation != OPERATION_PROJECT);
}

static enum status refuse(const struct comparison *with, uint64_t version, const char *operation,
                          struct error *err)
{
    return error_conflict(err, version, true,
                          "this %s checked its keys against version %" PRIu64
                          ", and version %" PRIu64 " (%s) may have written one of them",
                          operation_name(with->draft->operation),
                          MAX(with->claim->checked_version, with->claim->rechecked_version),
                          version, operation);
}

static enum status compare_with_history(const struct comparison *with, struct error *err)
{
    struct draft *draft = with->draft;
    uint64_t head = draft->head->version, checked = with->claim->checked_version;
    if (head - checked > history_versions_max)
        return error_conflict(err, head, true,
                              "checked_version %" PRIu64 " is over %d versions old", checked,
                              history_versions_max);
    enum status pending = STATUS_OK;
    const struct change *first_clash = NULL;
    for (uint64_t version = checked + 1; version <= head; version++) {
        const struct change *change;
        enum status status = inputs_change(draft->context->inputs, version, &change, err);
        if (status == STATUS_NOT_FOUND)
            return error_conflict(err, version, true,
                                  "version %" PRIu64 ", after checked_version %" PRIu64
                                  ", has been cleaned up, so its keys cannot be compared",
                                  version, checked);
        GATHER(pending, status);
        if (status != STATUS_OK)
            continue;
        if (brings_keys(with->claim) && may_change_old_rows(with, change))
            return refuse(with, version, change_operation_name(change), err);
        bool may_clash = false;
        if (first_clash == NULL && version > with->claim->rechecked_version)
            GATHER(pending, compare_new_fragments(with, change, &may_clash, err));
        first_clash = may_clash ? change : first_clash;
    }
    TRY(pending);
    draft->result->recheck_keys = first_clash != NULL;
    if (first_clash != NULL)
        return refuse(with, first_clash->version, change_operation_name(first_clash), err);
    return STATUS_OK;
}

static enum status compare(const struct comparison *with, struct error *err)
{
    struct draft *draft = with->draft;
    const struct key_claim *claim = with->claim;
    uint64_t newest = MAX(claim->checked_version, claim->rechecked_version);
    if (draft->head != NULL && newest > draft->head->version)
        return error_set(err, STATUS_INVALID,
                         "keys: checked against version %" PRIu64
                         ", but the table's newest version is %" PRIu64,
                         newest, draft->head->version);
    if (claim->checked_version == 0 || draft->head == NULL || draft_starts_afresh(draft))
        return STATUS_OK;
    TRY(compare_with_history(with, err));
    for (size_t i = 0; brings_keys(claim) && i < draft->members.count; i++) {
        if (member_may_clash(with, draft->members.items[i].record, draft->operation)) {
            draft->result->recheck_keys = true;
            return refuse(with, draft->version, operation_name(draft->operation), err);
        }
    }
    return STATUS_OK;
}

static Pb__KeySummary *summarize(struct arena *arena, const struct key_claim *claim,
                                 const struct key *key)
{
    Pb__KeySummary *summary = wire_new(arena, &pb__key_summary__descriptor);
    summary->field_ids = NEW_ARRAY(arena, int32_t, key->count);
    for (size_t i = 0; i < key->count; i++)
        summary->field_ids[summary->n_field_ids++] = key->fields[i]->id;
    summary->place = claim->is_listed ? KEYS_HERE : KEYS_NOT_LISTED;
    summary->hashes = wire_data(claim->hashes);
    summary->was_checked = claim->checked_version != 0;
    return summary;
}

enum status keys_check_claims(struct draft *draft, struct error *err)
{
    const key_claim_list *claims = &draft->request->keys;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < claims->count; i++) {
        struct comparison with = {.draft = draft, .claim = &claims->items[i]};
        const char *missing =
            key_find(draft->arena, draft->schema, &with.claim->columns, &with.key);
        uint64_t checked = with.claim->checked_version;
        if (missing != NULL && checked != 0 && draft->head != NULL &&
            checked < draft->head->version)
            return error_conflict(err, draft->head->version, true,
                                  "the table no longer has the key column \"%.200s\"", missing);
        if (missing != NULL)
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, missing,
                                  "\"keys\" names it, but the table has no such top-level column");
        Pb__KeySummary *summary = summarize(draft->arena, with.claim, &with.key);
        LIST_PUSH(draft->arena, &draft->keys, summary);
        with.mine = summary;
        GATHER(pending, compare(&with, err));
    }
    return pending;
}
