#include "core/commit/assignment/step.h"
#include "core/format/fragment_data.h"
#include "core/schema/types.h"

#include <inttypes.h>
#include <string.h>

/* A mask says, by position in the draft's schema, which fields were given values. NULL stands
 * for whatever the files hold. */
struct writer {
    struct step *step;
    const bool *written, *moved, *inserted;
    struct map offsets; /* the update's Pb__FragmentBitmap for each fragment id */
};

static void mark(bool *mask, const struct field *field)
{
    memset(mask + field->position, true, field->end - field->position);
}

static enum status mask_of(struct step *step, const text_list *names, const bool **out,
                           struct error *err)
{
    if (names == NULL)
        return STATUS_OK;
    bool *mask = NEW_ARRAY(step->arena, bool, step->draft->schema->count);
    for (size_t i = 0; i < names->count; i++) {
        const struct field *field;
        TRY(tracked_lookup(step, names->items[i], &field, err));
        mark(mask, field);
    }
    *out = mask;
    return STATUS_OK;
}

/* Whether the mask has the field or one below it, among those that `holders` (or NULL) hold. */
static bool supplies(const bool *mask, const Pb__DataFile **holders, const struct field *field)
{
    for (size_t at = field->position; at < field->end; at++) {
        if ((mask == NULL || mask[at]) && (holders == NULL || holders[at] != NULL))
            return true;
    }
    return false;
}

enum status writes_cover_tracked(struct step *step, bool *out, struct error *err)
{
    const bool *mask = NULL;
    TRY(mask_of(step, step->request->written_fields, &mask, err));
    *out = mask != NULL;
    for (size_t i = 0; i < step->fields.count; i++)
        *out = *out && supplies(mask, NULL, step->fields.items[i].field);
    return STATUS_OK;
}

/* Lance's own list of the fields that changed in moved rows. Its merge-insert lists every column
 * also when it copied some, so a full list says nothing. */
static enum status mask_from_lance(struct step *step, const bool **out, struct error *err)
{
    const struct schema *schema = step->draft->schema;
    const Pb__Update *update = step->draft->transaction->update;
    bool *mask = NEW_ARRAY(step->arena, bool, schema->count);
    for (size_t i = 0; i < update->n_fields_changed; i++) {
        const struct field *field = schema_by_id(schema, update->fields_changed[i]);
        if (field != NULL)
            mark(mask, field);
    }
    size_t listed = 0;
    for (size_t i = 0; i < schema->top_count; i++)
        listed += supplies(mask, NULL, schema->top[i]);
    if (listed == 0 || listed == schema->top_count)
        return error_in_field(err, STATUS_INVALID, step->fields.items[0].field->path,
                              "its assignment is tracked, and this update moves rows without "
                              "saying which fields got new values; give written_fields");
    *out = mask;
    return STATUS_OK;
}

static struct bytes key_of(const uint64_t *id)
{
    return (struct bytes){(const uint8_t *)id, sizeof(*id)};
}

static struct writer writer_new(struct step *step)
{
    struct writer writer = {.step = step};
    if (step->draft->operation != OPERATION_UPDATE)
        return writer;
    const Pb__Update *update = step->draft->transaction->update;
    for (size_t i = 0; i < update->n_written_rows; i++)
        map_put(step->arena, &writer.offsets, key_of(&update->written_rows[i]->fragment_id),
                update->written_rows[i]);
    return writer;
}

/* The rows that a fragment's new file gives values to. `field` is the one that has to know. */
static enum status rows_written(const struct writer *writer, const Pb__Fragment *fragment,
                                const char *field, const rowset **out, struct error *err)
{
    struct arena *arena = writer->step->arena;
    if (writer->step->draft->operation != OPERATION_UPDATE) {
        *out = rowset_full(arena, fragment->physical_rows);
        return STATUS_OK;
    }
    const Pb__FragmentBitmap *told = map_get(&writer->offsets, key_of(&fragment->id));
    if (told == NULL)
        return error_in_field(err, STATUS_INVALID, field,
                              "its assignment is tracked, so updated_fragment_offsets must say "
                              "which rows of fragment %" PRIu64 " this update writes",
                              fragment->id);
    rowset *rows;
    TRY(rowset_decode(arena, wire_bytes(told->bitmap), &rows, err));
    if (!rowset_below(rows, fragment->physical_rows))
        return error_set(err, STATUS_INVALID,
                         "updated_fragment_offsets: offset %" PRIu32
                         " is out of range for fragment %" PRIu64,
                         roaring_bitmap_maximum(rows), fragment->id);
    *out = rows;
    return STATUS_OK;
}

static void assign(struct step *step, struct tracked *tracked, uint32_t id, const rowset *rows)
{
    row_map_add(step->arena, &tracked->assigned, id, rows);
    tracked->is_written = tracked->is_written || !roaring_bitmap_is_empty(rows);
}

static bool follows_files(const struct tracked *tracked)
{
    return tracked->starts == NULL || tracked->starts->initial == INITIAL_WRITTEN;
}

static void write_new_fragment(const struct writer *writer, const struct fragment_edit *edit)
{
    struct step *step = writer->step;
    const Pb__DataFile **holders = fragment_holders(step->arena, edit->after, step->draft->schema);
    const rowset *moved = row_map_get(&step->arrived, edit->id);
    const rowset *inserted = rowset_full(step->arena, edit->after->physical_rows);
    if (moved != NULL)
        inserted = rowset_minus(step->arena, inserted, moved);
    for (size_t i = 0; i < step->fields.count; i++) {
        struct tracked *tracked = &step->fields.items[i];
        if (follows_files(tracked) && supplies(writer->inserted, holders, tracked->field))
            assign(step, tracked, edit->id, inserted);
        if (moved != NULL && tracked->moved_rows_written &&
            supplies(writer->moved, holders, tracked->field))
            assign(step, tracked, edit->id, moved);
    }
}

/* A new id's file is a cast, or a struct's new child, rather than a write, unless the request
 * says that it is one. */
static bool is_rewritten(const struct writer *writer, const struct tracked *tracked,
                         const Pb__DataFile **before, const Pb__DataFile **after)
{
    const struct draft *draft = writer->step->draft;
    for (size_t at = tracked->field->position; at < tracked->field->end; at++) {
        const struct field *field = draft->schema->fields[at];
        if (after[at] == NULL || data_file_same(before[at], after[at]) ||
            !field_is_one_column(field))
            continue;
        if (writer->written != NULL
                ? writer->written[at]
                : tracked->starts != NULL || schema_by_id(draft->head->schema, field->id) != NULL)
            return true;
    }
    return false;
}

static enum status write_in_place(const struct writer *writer, const struct fragment_edit *edit,
                                  struct error *err)
{
    struct step *step = writer->step;
    const Pb__DataFile **before = fragment_holders(step->arena, edit->before, step->draft->schema);
    const Pb__DataFile **after = fragment_holders(step->arena, edit->after, step->draft->schema);
    const rowset *rows = NULL;
    for (size_t i = 0; i < step->fields.count; i++) {
        struct tracked *tracked = &step->fields.items[i];
        if (!follows_files(tracked) || !is_rewritten(writer, tracked, before, after))
            continue;
        if (rows == NULL)
            TRY(rows_written(writer, edit->after, tracked->field->path, &rows, err));
        assign(step, tracked, edit->id, rows);
        row_map_add(step->arena, &tracked->overwritten, edit->id, rows);
    }
    return STATUS_OK;
}

/* Where the new id has no file, the old values did not come along. */
static void clear_uncast(struct step *step, struct tracked *tracked)
{
    struct fragment_cursor cursor = fragments_from(&step->draft->origin->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        const struct fragment_edit *edit = step_edit(step, entry->id);
        if (edit == NULL || edit->after == NULL ||
            !supplies(NULL, fragment_holders(step->arena, edit->after, step->draft->schema),
                      tracked->field))
            row_map_add(step->arena, &tracked->cleared, entry->id,
                        rowset_full(step->arena, entry->physical_rows));
    }
}

static enum status read_masks(struct writer *writer, struct error *err)
{
    struct step *step = writer->step;
    TRY(mask_of(step, step->request->written_fields, &writer->written, err));
    writer->moved = writer->inserted = writer->written;
    if (!step->sources_unknown)
        TRY(mask_of(step, step->request->inserted_fields, &writer->inserted, err));
    else if (step->request->inserted_fields != NULL)
        return error_set(err, STATUS_INVALID,
                         "inserted_fields needs source_rows, to tell inserted from moved rows");
    if (step->draft->operation != OPERATION_UPDATE || step->left.fragments.count == 0)
        return STATUS_OK;
    if (writer->moved == NULL)
        TRY(mask_from_lance(step, &writer->moved, err));
    for (size_t i = 0; i < step->fields.count; i++) {
        struct tracked *tracked = &step->fields.items[i];
        tracked->moved_rows_written = supplies(writer->moved, NULL, tracked->field);
        if (tracked->moved_rows_written)
            row_map_add_all(step->arena, &tracked->overwritten, &step->left);
    }
    return STATUS_OK;
}

enum status writes_collect(struct step *step, struct error *err)
{
    const struct draft *draft = step->draft;
    bool in_place = draft->operation == OPERATION_UPDATE || draft->operation == OPERATION_MERGE ||
                    draft->operation == OPERATION_REPLACEMENT;
    struct writer writer = writer_new(step);
    TRY(read_masks(&writer, err));
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        /* A rewrite gives no row a value, not even one that it brings along deleted. */
        if (edit->after != NULL && edit->before == NULL && draft->operation != OPERATION_REWRITE)
            write_new_fragment(&writer, edit);
        else if (edit->after != NULL && in_place)
            TRY(write_in_place(&writer, edit, err));
    }
    for (size_t i = 0; i < step->fields.count; i++) {
        struct tracked *tracked = &step->fields.items[i];
        if (tracked->stored != NULL && tracked->stored->field_id != tracked->field->id)
            clear_uncast(step, tracked);
    }
    return STATUS_OK;
}

enum status writes_rows(struct step *step, const char *field, struct row_map *out,
                        struct error *err)
{
    const struct draft *draft = step->draft;
    struct writer writer = writer_new(step);
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->before == NULL || edit->after == NULL ||
            fragment_moved_fields(step->arena, edit->before, edit->after, draft->schema) == NULL)
            continue;
        const rowset *rows = NULL;
        TRY(rows_written(&writer, edit->after, field, &rows, err));
        row_map_add(step->arena, out, edit->id, rows);
    }
    row_map_add_all(step->arena, out, &step->arrived);
    return STATUS_OK;
}
