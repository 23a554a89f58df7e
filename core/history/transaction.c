#include "core/history/transaction.h"

#include "core/format/map_update.h"

enum { kept_hash_bytes_max = 32 << 10 };

static enum status replace_with(struct arena *arena, struct entries entries, Pb__MapUpdate **out,
                                struct error *err)
{
    *out = map_update_new(arena, entries.count, true);
    return map_update_add_all(arena, *out, entries, err);
}

static enum status modernise_config(struct arena *arena, Pb__UpdateConfig *update,
                                    struct error *err)
{
    size_t old = update->n_old_upserts + update->n_old_deletes + update->n_old_schema_metadata +
                 update->n_old_field_metadata;
    if (old == 0)
        return STATUS_OK;
    if (update->config || update->table_metadata || update->schema_metadata ||
        update->n_field_metadata > 0)
        return error_set(err, STATUS_INVALID,
                         "UpdateConfig mixes its old fields with the new ones");
    if (old > entries_max)
        return error_set(err, STATUS_INVALID, "UpdateConfig changes over %d keys", entries_max);
    update->config = map_update_new(arena, update->n_old_upserts + update->n_old_deletes, false);
    TRY(map_update_add_all(arena, update->config, ENTRIES(update, old_upserts), err));
    for (size_t i = 0; i < update->n_old_deletes; i++)
        map_update_add(arena, update->config, update->old_deletes[i], NULL);
    if (update->n_old_schema_metadata > 0)
        TRY(replace_with(arena, ENTRIES(update, old_schema_metadata), &update->schema_metadata,
                         err));
    update->field_metadata = NEW_ARRAY(arena, Pb__FieldMapUpdate *, update->n_old_field_metadata);
    for (size_t i = 0; i < update->n_old_field_metadata; i++) {
        const Pb__OldFieldMetadata *replacement = update->old_field_metadata[i]->replacement;
        Pb__FieldMapUpdate *field = wire_new(arena, &pb__field_map_update__descriptor);
        field->field_id = (int32_t)update->old_field_metadata[i]->field_id;
        TRY(replace_with(arena, replacement ? ENTRIES(replacement, metadata) : (struct entries){0},
                         &field->update, err));
        update->field_metadata[update->n_field_metadata++] = field;
    }
    update->n_old_upserts = update->n_old_deletes = 0;
    update->n_old_schema_metadata = update->n_old_field_metadata = 0;
    return STATUS_OK;
}

static void modernise_rewrite(struct arena *arena, Pb__Rewrite *rewrite)
{
    if (rewrite->n_groups == 0 && rewrite->n_old_fragments + rewrite->n_new_fragments > 0) {
        Pb__RewriteGroup *group = wire_new(arena, &pb__rewrite_group__descriptor);
        group->old_fragments = rewrite->old_fragments;
        group->n_old_fragments = rewrite->n_old_fragments;
        group->new_fragments = rewrite->new_fragments;
        group->n_new_fragments = rewrite->n_new_fragments;
        WIRE_APPEND(arena, rewrite, groups, group);
    }
    rewrite->n_old_fragments = rewrite->n_new_fragments = 0;
}

static void modernise_update(struct arena *arena, Pb__Update *update)
{
    if (update->n_written_rows == 0 && update->n_written_offsets > 0) {
        update->written_rows = NEW_ARRAY(arena, Pb__FragmentBitmap *, update->n_written_offsets);
        for (size_t i = 0; i < update->n_written_offsets; i++) {
            const Pb__OffsetList *offsets = update->written_offsets[i]->offsets;
            rowset *rows = rowset_new(arena);
            if (offsets != NULL)
                roaring_bitmap_add_many(rows, offsets->n_values, offsets->values);
            Pb__FragmentBitmap *written = wire_new(arena, &pb__fragment_bitmap__descriptor);
            written->fragment_id = update->written_offsets[i]->fragment_id;
            written->bitmap = wire_data(rowset_encode(arena, rows));
            update->written_rows[update->n_written_rows++] = written;
        }
    }
    update->n_written_offsets = 0;
}

enum status transaction_unpack(struct arena *arena, struct bytes encoded, Pb__Transaction **out,
                               struct error *err)
{
    TRY(wire_unpack(arena, &pb__transaction__descriptor, encoded, out, err));
    enum operation operation = operation_of(*out);
    if (operation == OPERATION_REWRITE)
        modernise_rewrite(arena, (*out)->rewrite);
    if (operation == OPERATION_UPDATE)
        modernise_update(arena, (*out)->update);
    if (operation == OPERATION_UPDATE_CONFIG)
        return modernise_config(arena, (*out)->update_config, err);
    return STATUS_OK;
}

static void add_id(rowset *set, uint64_t id)
{
    if (id <= UINT32_MAX)
        roaring_bitmap_add(set, (uint32_t)id);
}

static void add_fragments(rowset *set, Pb__Fragment *const *fragments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_id(set, fragments[i]->id);
}

rowset *transaction_removed(struct arena *arena, const Pb__Transaction *transaction)
{
    rowset *ids = rowset_new(arena);
    enum operation operation = operation_of(transaction);
    for (size_t i = 0;
         operation == OPERATION_DELETE && i < transaction->deletion->n_removed_fragment_ids; i++)
        add_id(ids, transaction->deletion->removed_fragment_ids[i]);
    for (size_t i = 0;
         operation == OPERATION_UPDATE && i < transaction->update->n_removed_fragment_ids; i++)
        add_id(ids, transaction->update->removed_fragment_ids[i]);
    for (size_t i = 0; operation == OPERATION_REWRITE && i < transaction->rewrite->n_groups; i++) {
        const Pb__RewriteGroup *group = transaction->rewrite->groups[i];
        add_fragments(ids, group->old_fragments, group->n_old_fragments);
    }
    return ids;
}

static size_t updated_fragments(const Pb__Transaction *transaction, Pb__Fragment ***out)
{
    switch (operation_of(transaction)) {
    case OPERATION_DELETE:
        *out = transaction->deletion->updated_fragments;
        return transaction->deletion->n_updated_fragments;
    case OPERATION_UPDATE:
        *out = transaction->update->updated_fragments;
        return transaction->update->n_updated_fragments;
    default:
        *out = NULL;
        return 0;
    }
}

rowset *transaction_touched(struct arena *arena, const Pb__Transaction *transaction)
{
    rowset *ids = transaction_removed(arena, transaction);
    Pb__Fragment **updated;
    size_t count = updated_fragments(transaction, &updated);
    add_fragments(ids, updated, count);
    if (operation_of(transaction) == OPERATION_REPLACEMENT) {
        for (size_t i = 0; i < transaction->replacement->n_replacements; i++)
            add_id(ids, transaction->replacement->replacements[i]->fragment_id);
    }
    return ids;
}

const Pb__Fragment *transaction_updated(const Pb__Transaction *transaction, uint64_t fragment_id)
{
    Pb__Fragment **updated;
    size_t count = updated_fragments(transaction, &updated);
    for (size_t i = 0; i < count; i++) {
        if (updated[i]->id == fragment_id)
            return updated[i];
    }
    return NULL;
}

const char *transaction_message(struct arena *arena, const Pb__Transaction *transaction)
{
    const Pb__Entry *entry =
        entries_find(ENTRIES(transaction, properties), PROPERTY_COMMIT_MESSAGE);
    return entry == NULL ? NULL : bytes_to_text(arena, wire_bytes(entry->value));
}

bool transaction_repacks(const Pb__Transaction *transaction)
{
    return operation_of(transaction) == OPERATION_REPLACEMENT &&
           transaction->replacement->told_case != 0 && !transaction->replacement->changes_values;
}

bool transaction_keeps_order(const Pb__Transaction *transaction)
{
    return transaction != NULL && operation_of(transaction) == OPERATION_REWRITE &&
           transaction->rewrite->keeps_order;
}

bool transaction_writes_columns(const Pb__Transaction *transaction)
{
    return operation_of(transaction) == OPERATION_UPDATE &&
           (transaction->update->mode == UPDATE_COLUMNS ||
            transaction->update->n_fields_modified > 0);
}

static void add_all(struct arena *arena, fragment_list *list, Pb__Fragment **fragments,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(arena, list, fragments[i]);
}

fragment_list transaction_added(struct arena *arena, const Pb__Transaction *transaction)
{
    fragment_list list = {0};
    enum operation operation = operation_of(transaction);
    if (operation == OPERATION_APPEND)
        add_all(arena, &list, transaction->append->fragments, transaction->append->n_fragments);
    if (operation == OPERATION_OVERWRITE)
        add_all(arena, &list, transaction->overwrite->fragments,
                transaction->overwrite->n_fragments);
    if (operation == OPERATION_UPDATE)
        add_all(arena, &list, transaction->update->new_fragments,
                transaction->update->n_new_fragments);
    for (size_t i = 0; operation == OPERATION_REWRITE && i < transaction->rewrite->n_groups; i++)
        add_all(arena, &list, transaction->rewrite->groups[i]->new_fragments,
                transaction->rewrite->groups[i]->n_new_fragments);
    return list;
}

const Pb__Transaction *transaction_without_long_keys(struct arena *arena,
                                                     const Pb__Transaction *whole)
{
    Pb__Transaction *kept = NULL;
    size_t room = kept_hash_bytes_max;
    for (size_t i = 0; i < whole->n_members; i++) {
        size_t bytes = 0;
        for (size_t j = 0; j < whole->members[i]->n_keys; j++)
            bytes += whole->members[i]->keys[j]->hashes.len;
        if (bytes <= room) {
            room -= bytes;
            continue;
        }
        if (kept == NULL) {
            kept = CLONE(arena, whole);
            kept->members = arena_copy(arena, whole->members, whole->n_members * sizeof(void *));
        }
        Pb__Member *member = kept->members[i] = CLONE(arena, whole->members[i]);
        member->keys = arena_copy(arena, member->keys, member->n_keys * sizeof(void *));
        for (size_t j = 0; j < member->n_keys; j++) {
            if (member->keys[j]->hashes.len == 0)
                continue;
            member->keys[j] = CLONE(arena, member->keys[j]);
            member->keys[j]->hashes = (ProtobufCBinaryData){0};
            member->keys[j]->place = KEYS_IN_FILE;
        }
    }
    return kept != NULL ? kept : whole;
}
