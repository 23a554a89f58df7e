#include "core/commit/assignment/query.h"

#include "core/format/deletion.h"

#include <inttypes.h>

enum {
    batch_fragments = 256,
    page_bytes_max = 8 << 20,
    page_bytes_per_fragment = 64,
    deletion_bytes_max = 1 << 30,
};

enum status assigned_query_begin(struct arena *arena, const struct manifest *manifest,
                                 const char *location, const struct assigned_question *question,
                                 struct assigned_query *out, struct error *err)
{
    *out = (struct assigned_query){
        .arena = arena, .manifest = manifest, .location = location, .question = *question};
    if (question->where != NULL)
        TRY(expression_parse(arena, manifest->schema, question->where, &out->expression, err));
    for (size_t i = 0; i < out->expression.fields.count; i++) {
        const struct field *field = out->expression.fields.items[i];
        if (state_find(manifest->header, field->id) == NULL)
            return state_refuse_untracked(field, err);
    }
    /* Early Lance left out or miscounted a fragment's rows. */
    if (manifest->data_version == DATA_0_1)
        return error_set(err, STATUS_UNSUPPORTED,
                         "rows can be asked about from data storage version 2.0 on");
    uint64_t first = question->counts ? 0 : question->start >> 32;
    const row_selection *among = question->among;
    for (size_t i = 0; among != NULL && i < among->count; i++) {
        uint32_t id = among->items[i].fragment_id;
        if (fragments_find(&manifest->fragments, id) == NULL)
            return error_set(err, STATUS_INVALID, "version %" PRIu64 " has no fragment %" PRIu32,
                             manifest->version, id);
        out->selected_done += id < first;
    }
    out->cursor = fragments_from(&manifest->fragments, first);
    out->states = NEW_ARRAY(arena, struct state, out->expression.fields.count);
    return STATUS_OK;
}

enum status assigned_query_open(struct assigned_query *query, struct inputs *inputs,
                                struct error *err)
{
    const Pb__Manifest *header = query->manifest->header;
    struct state_source source = {query->arena, inputs, query->location, header};
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < query->expression.fields.count; i++) {
        const struct field *field = query->expression.fields.items[i];
        GATHER(pending, state_load(&source, state_find(header, field->id)->root, field->path,
                                   &query->states[i], err));
    }
    return pending;
}

struct batch_item {
    const struct fragment_entry *entry;
    const rowset *selected;       /* NULL for all its rows */
    const Pb__Fragment *fragment; /* these two only if its deletions must be read */
    const struct input *deletions;
};

static const rowset *considered(struct arena *arena, const struct batch_item *item)
{
    const rowset *all = rowset_full(arena, item->entry->physical_rows);
    return item->selected == NULL ? all : rowset_common(arena, all, item->selected);
}

/* Deleted rows included. */
static enum status find_matches(const struct assigned_query *query,
                                const struct state_source *source,
                                const struct fragment_entry *entry, const rowset *among,
                                const rowset **out, struct error *err)
{
    const rowset *assigned[expression_terms_max];
    for (size_t i = 0; i < query->expression.fields.count; i++)
        TRY(state_rows(source, &query->states[i], entry->id, entry->physical_rows, &assigned[i],
                       err));
    *out = query->question.where == NULL
               ? among
               : expression_match(source->arena, &query->expression, assigned, among);
    return STATUS_OK;
}

/* Where no row matches, the number of deleted rows is all that the answer needs. */
static enum status needs_deletions(const struct assigned_query *query, struct state_source source,
                                   const struct batch_item *item, bool *out, struct error *err)
{
    const struct fragment_entry *entry = item->entry;
    *out = entry->has_deletions;
    if (!entry->has_deletions || item->selected != NULL || entry->deleted_rows == 0 ||
        entry->deleted_rows > entry->physical_rows || !manifest_is_trusted(query->manifest))
        return STATUS_OK;
    const rowset *matches;
    source.arena = arena_new();
    enum status status =
        find_matches(query, &source, entry, considered(source.arena, item), &matches, err);
    *out = status != STATUS_OK || !roaring_bitmap_is_empty(matches);
    arena_free(source.arena);
    return status;
}

static enum status prefetch(const struct assigned_query *query, const struct state_source *source,
                            struct batch_item *item, struct error *err)
{
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < query->expression.fields.count; i++)
        GATHER(pending, state_prefetch(source, &query->states[i], item->entry->id, err));
    TRY(pending);
    bool needed;
    TRY(needs_deletions(query, *source, item, &needed, err));
    if (!needed)
        return STATUS_OK;
    Pb__Fragment *fragment;
    const char *location;
    TRY(fragment_decode(source->arena, item->entry, &fragment, err));
    TRY(path_of_deletions(source->arena, query->location, source->header, fragment, &location,
                          err));
    item->fragment = fragment;
    enum status status =
        inputs_object(source->inputs, location, deletion_bytes_max, false, &item->deletions, err);
    if (status == STATUS_NOT_FOUND)
        return error_set(err, STATUS_DAMAGED, "the deletion file %s is missing", location);
    return status;
}

static void add_to_page(struct assigned_query *query, struct arena *scratch, uint32_t id,
                        const rowset *rows)
{
    const struct assigned_question *question = &query->question;
    if (query->more || id < question->start >> 32)
        return;
    if (id == question->start >> 32)
        rows = rowset_minus(scratch, rows, rowset_full(scratch, (uint32_t)question->start));
    uint64_t room = query->returned_bytes >= page_bytes_max ? 0 : question->limit - query->returned;
    uint32_t first_left_out;
    if (rowset_count(rows) > room && roaring_bitmap_select(rows, (uint32_t)room, &first_left_out)) {
        query->more = true;
        query->next = (uint64_t)id << 32 | first_left_out;
        rows = rowset_common(scratch, rows, rowset_full(scratch, first_left_out));
    }
    if (roaring_bitmap_is_empty(rows))
        return;
    query->returned += rowset_count(rows);
    query->returned_bytes += page_bytes_per_fragment + roaring_bitmap_portable_size_in_bytes(rows);
    row_map_add(query->arena, &query->rows, id, rowset_copy(query->arena, rows));
}

static enum status evaluate(struct assigned_query *query, const struct state_source *source,
                            const struct batch_item *item, struct error *err)
{
    const struct fragment_entry *entry = item->entry;
    const rowset *among = considered(source->arena, item), *rows;
    TRY(find_matches(query, source, entry, among, &rows, err));
    uint64_t deleted_rows = entry->deleted_rows;
    if (item->deletions != NULL) {
        rowset *deleted;
        if (deletion_decode(
                source->arena, (enum deletion_type)item->fragment->deletion_file->file_type,
                item->deletions->bytes, entry->physical_rows, &deleted, err) != STATUS_OK)
            return error_wrap(err, STATUS_DAMAGED, "the deletion file %s",
                              item->deletions->location);
        rows = rowset_minus(source->arena, rows, deleted);
        deleted_rows = roaring_bitmap_and_cardinality(among, deleted);
    }
    query->total_rows += rowset_count(among) - deleted_rows;
    query->count += rowset_count(rows);
    add_to_page(query, source->arena, entry->id, rows);
    return STATUS_OK;
}

/* Its entry is NULL after the last. */
static struct batch_item next_item(struct assigned_query *query)
{
    const row_selection *among = query->question.among;
    if (among == NULL)
        return (struct batch_item){.entry = fragments_next(&query->cursor)};
    if (query->selected_done == among->count)
        return (struct batch_item){0};
    const struct selected_rows *selected = &among->items[query->selected_done++];
    return (struct batch_item){
        .entry = fragments_find(&query->manifest->fragments, selected->fragment_id),
        .selected = selected->rows};
}

enum status assigned_query_step(struct assigned_query *query, struct inputs *inputs,
                                struct error *err)
{
    struct state_source source = {inputs->arena, inputs, query->location, query->manifest->header};
    struct assigned_query advanced = *query;
    struct batch_item batch[batch_fragments];
    size_t count = 0;
    enum status pending = STATUS_OK;
    for (; count < batch_fragments; count++) {
        batch[count] = next_item(&advanced);
        if (batch[count].entry == NULL)
            break;
        GATHER(pending, prefetch(query, &source, &batch[count], err));
    }
    TRY(pending);

    *query = advanced;
    for (size_t i = 0; i < count && !query->done; i++) {
        source.arena = arena_new();
        enum status status = evaluate(query, &source, &batch[i], err);
        arena_free(source.arena);
        TRY(status);
        query->done = query->more && !query->question.counts;
    }
    query->done = query->done || count < batch_fragments;
    return STATUS_OK;
}
