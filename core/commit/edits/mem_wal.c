#include "core/commit/edits/mem_wal.h"

#include "core/format/index_list.h"
#include "proto/mem_wal.pb-c.h"

#include <assert.h>
#include <inttypes.h>

enum { uuid_bytes = 16 };

/* `*out` is a private copy, or NULL if the table has no MemWAL. */
static enum status read_details(struct draft *draft, const Pb__IndexSection *indices,
                                Pb__WalDetails **out, struct error *err)
{
    *out = NULL;
    for (size_t i = 0; i < indices->n_indices; i++) {
        const Pb__Details *details = indices->indices[i]->details;
        if (!text_equal(indices->indices[i]->name, WAL_INDEX_NAME) || details == NULL)
            continue;
        if (wire_unpack(draft->arena, &pb__wal_details__descriptor, wire_bytes(details->value), out,
                        err) != STATUS_OK)
            return error_wrap(err, STATUS_INVALID, "the details of the index %s", WAL_INDEX_NAME);
        break;
    }
    return STATUS_OK;
}

/* Lance caches an index's details by its uuid, so new details need a new one. */
static void write_details(struct draft *draft, const Pb__WalDetails *details)
{
    struct arena *arena = draft->arena;
    Pb__Index **at = draft->indices.indices =
        arena_copy(arena, draft->indices.indices, draft->indices.n_indices * sizeof(*at));
    while (!text_equal((*at)->name, WAL_INDEX_NAME) || (*at)->details == NULL)
        at++;
    Pb__Index *index = *at = wire_copy(arena, *at);
    uint8_t *uuid = arena_reserve(arena, uuid_bytes);
    bool parsed = uuid_parse(draft_uuid(draft), uuid);
    assert(parsed);
    index->uuid = wire_new(arena, &pb__uuid__descriptor);
    index->uuid->bytes = wire_data((struct bytes){uuid, uuid_bytes});
    index->dataset_version = draft->version;
    index->dated_case = PB__INDEX__DATED_CREATED_AT_MS;
    index->created_at_ms = (uint64_t)draft->context->now_ns / 1000000;
    index->details->value = wire_data(wire_pack(arena, details));
}

/* `*out` is NULL for an update that has nothing to do with the MemWAL. */
static enum status read_request(struct draft *draft, Pb__UpdateWalState **out, struct error *err)
{
    struct arena *arena = draft->arena;
    *out = NULL;
    if (draft->operation == OPERATION_WAL_STATE)
        return wire_unpack(arena, &pb__update_wal_state__descriptor,
                           wire_bytes(draft->transaction->wal_state), out, err);
    assert(draft->operation == OPERATION_UPDATE);
    const Pb__Update *update = draft->transaction->update;
    if (update->n_wal_progress == 0)
        return STATUS_OK;
    Pb__UpdateWalState *request = *out = wire_new(arena, &pb__update_wal_state__descriptor);
    request->wal_id = update->in_wal_case != 0 ? update->wal_id : "";
    request->n_progress = update->n_wal_progress;
    request->progress = NEW_ARRAY(arena, Pb__WalProgress *, request->n_progress);
    for (size_t i = 0; i < request->n_progress; i++)
        TRY(wire_unpack(arena, &pb__wal_progress__descriptor, wire_bytes(update->wal_progress[i]),
                        &request->progress[i], err));
    return STATUS_OK;
}

static struct bytes shard_of(const Pb__WalProgress *progress)
{
    return progress->shard == NULL ? bytes_of_text("") : wire_bytes(progress->shard->bytes);
}

static struct map by_shard(struct arena *arena, const Pb__WalDetails *details)
{
    struct map shards = {0};
    for (size_t i = 0; i < details->n_progress; i++)
        map_put(arena, &shards, shard_of(details->progress[i]), details->progress[i]);
    return shards;
}

/* A generation that is recorded already has been copied in by somebody else, and copying it again
 * would overwrite newer rows. */
static enum status add_progress(struct draft *draft, Pb__WalDetails *details,
                                const Pb__UpdateWalState *request, struct error *err)
{
    struct map recorded = by_shard(draft->arena, details), given = {0};
    LIST(Pb__WalProgress *) all = {details->progress, details->n_progress, 0};
    for (size_t i = 0; i < request->n_progress; i++) {
        Pb__WalProgress *progress = request->progress[i];
        struct bytes shard = shard_of(progress);
        if (shard.len != uuid_bytes || map_get(&given, shard) != NULL)
            return error_set(err, STATUS_INVALID,
                             "compacted SSTable %zu needs a shard id of 16 bytes that no other has",
                             i);
        map_put(draft->arena, &given, shard, progress);
        Pb__WalProgress *earlier = map_get(&recorded, shard);
        if (earlier != NULL && progress->generation <= earlier->generation)
            return error_conflict(err, draft->head->version, false,
                                  "shard %s is compacted up to generation %" PRIu64
                                  " already, so generation %" PRIu64 " is not new",
                                  uuid_format(draft->arena, shard.data), earlier->generation,
                                  progress->generation);
        if (earlier != NULL)
            earlier->generation = progress->generation;
        else
            LIST_PUSH(draft->arena, &all, progress);
    }
    details->progress = all.items;
    details->n_progress = all.count;
    return STATUS_OK;
}

/* The head's details with the request's progress; NULL if the request has none. */
static enum status next_details(struct draft *draft, Pb__WalDetails **out, struct error *err)
{
    Pb__UpdateWalState *request;
    *out = NULL;
    if (read_request(draft, &request, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the transaction's MemWAL progress");
    if (request == NULL || (request->n_progress == 0 && *request->wal_id == '\0'))
        return STATUS_OK;
    TRY(read_details(draft, draft->head->indices, out, err));
    if (*out == NULL)
        return error_set(err, STATUS_INVALID,
                         "the table has no MemWAL; initialise one with Lance first");
    if (!text_equal((*out)->wal_id, request->wal_id))
        return error_conflict(err, draft->head->version, false,
                              "this %s is for the MemWAL \"%.100s\", but the table's is \"%.100s\"",
                              operation_name(draft->operation), request->wal_id, (*out)->wal_id);
    return add_progress(draft, *out, request, err);
}

enum status mem_wal_advance(struct draft *draft, struct error *err)
{
    Pb__WalDetails *details;
    TRY(next_details(draft, &details, err));
    if (details != NULL)
        write_details(draft, details);
    return STATUS_OK;
}

enum status mem_wal_check_staged(struct draft *draft, struct error *err)
{
    Pb__WalDetails *expected, *staged;
    TRY(next_details(draft, &expected, err));
    if (expected == NULL)
        return STATUS_OK;
    TRY(read_details(draft, &draft->indices, &staged, err));
    bool agrees = staged != NULL && staged->n_progress == expected->n_progress &&
                  text_equal(staged->wal_id, expected->wal_id);
    struct map recorded = agrees ? by_shard(draft->arena, staged) : (struct map){0};
    for (size_t i = 0; agrees && i < expected->n_progress; i++) {
        const Pb__WalProgress *found = map_get(&recorded, shard_of(expected->progress[i]));
        agrees = found != NULL && found->generation == expected->progress[i]->generation;
    }
    if (!agrees)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest records other MemWAL progress than its %s",
                         operation_name(draft->operation));
    return STATUS_OK;
}

/* Adds the names of the segments in `these` that `those` lacks, or has with other coverage. */
static void note_differences(struct arena *arena, const Pb__IndexSection *these,
                             const Pb__IndexSection *those, struct map *names)
{
    struct index_list others = INDEX_LIST(arena, those);
    for (size_t i = 0; i < these->n_indices; i++) {
        Pb__Index *index = these->indices[i], *other = index_by_uuid(&others, index->uuid);
        if (other == NULL ||
            !bytes_equal(wire_bytes(index->fragment_bitmap), wire_bytes(other->fragment_bitmap)))
            map_put(arena, names, bytes_of_text(index->name), index);
    }
}

enum status mem_wal_follow_indices(struct draft *draft, struct error *err)
{
    if (draft_starts_afresh(draft) || draft->indices.indices == draft->head->indices->indices)
        return STATUS_OK;
    Pb__WalDetails *details;
    TRY(read_details(draft, &draft->indices, &details, err));
    if (details == NULL)
        return STATUS_OK;
    struct map changed = {0};
    note_differences(draft->arena, &draft->indices, draft->head->indices, &changed);
    note_differences(draft->arena, draft->head->indices, &draft->indices, &changed);
    size_t kept = 0, count = details->n_index_progress;
    for (size_t i = 0; i < count; i++) {
        if (map_get(&changed, bytes_of_text(details->index_progress[i]->index_name)) == NULL)
            details->index_progress[kept++] = details->index_progress[i];
    }
    details->n_index_progress = kept;
    if (kept < count)
        write_details(draft, details);
    return STATUS_OK;
}
