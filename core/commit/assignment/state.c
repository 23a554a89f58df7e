#include "core/commit/assignment/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

enum { object_bytes_max = 1 << 30 };

const Pb__AssignmentState *state_find(const Pb__Manifest *header, int32_t field_id)
{
    for (size_t i = 0; i < header->n_assignments; i++) {
        if (header->assignments[i]->field_id == field_id)
            return header->assignments[i];
    }
    return NULL;
}

enum status state_refuse_untracked(const struct field *field, struct error *err)
{
    return error_in_field(err, STATUS_INVALID, field->path,
                          "its assignment is not tracked; a track commit starts that");
}

uint32_t state_checksum(struct bytes content)
{
    return (uint32_t)crc32_z(0, content.data, content.len);
}

/* `cause` may be the message in `err`. */
static enum status damaged(const struct state *state, const char *object, const char *cause,
                           struct error *err)
{
    return error_in_field(err, STATUS_DAMAGED, state->field,
                          "its assignment state cannot be read from %s: %s; put the object back, "
                          "restore an earlier version, or untrack the field",
                          object, cause);
}

static enum status fetch(const struct state_source *source, const struct state *state,
                         const Pb__AssignmentFile *file, struct bytes *out, struct error *err)
{
    *out = (struct bytes){0};
    if (file->copy_case == PB__ASSIGNMENT_FILE__COPY_INLINE_BYTES) {
        *out = wire_bytes(file->inline_bytes);
        return STATUS_OK;
    }
    const char *location;
    if (path_of_assignment(source->arena, source->location, source->header, file, &location, err) !=
        STATUS_OK)
        return damaged(state, file->path, err->message, err);
    const struct input *input;
    uint64_t bytes_max = MIN(file->size_bytes, object_bytes_max) + 1;
    enum status status = inputs_object(source->inputs, location, bytes_max, false, &input, err);
    if (status == STATUS_NOT_FOUND)
        return damaged(state, file->path, "it is missing", err);
    if (status == STATUS_TOO_LARGE)
        return damaged(state, file->path, "it is larger than recorded", err);
    TRY(status);
    *out = input->bytes;
    return STATUS_OK;
}

static enum status read_verified(const struct state_source *source, const struct state *state,
                                 const Pb__AssignmentFile *file, struct bytes *out,
                                 struct error *err)
{
    TRY(fetch(source, state, file, out, err));
    if (out->len != file->size_bytes)
        return damaged(state, file->path, "its size is not the one recorded", err);
    if (file->summed_case != 0 && state_checksum(*out) != file->checksum)
        return damaged(state, file->path, "its checksum is not the one recorded", err);
    return STATUS_OK;
}

static bool scan_entry(const struct wire_field *whole, struct state_entry *entry)
{
    *entry = (struct state_entry){.encoded = whole->whole};
    struct bytes rest = whole->payload;
    struct wire_field field;
    unsigned kinds = 0;
    while (wire_next(&rest, &field)) {
        if (field.number > ENTRY_INLINE)
            continue;
        if (field.type != (field.number <= ENTRY_ALL ? WIRE_VARINT : WIRE_BYTES) ||
            field.value > UINT32_MAX || (field.number == ENTRY_ALL && field.value != 1))
            return false;
        if (field.number == 1) {
            entry->fragment_id = (uint32_t)field.value;
        } else if (field.number == 2) {
            entry->physical_rows = (uint32_t)field.value;
        } else {
            entry->kind = field.number;
            entry->payload = field.payload;
            kinds++;
        }
    }
    return whole->type == WIRE_BYTES && rest.len == 0 && kinds == 1 && entry->physical_rows > 0;
}

enum status state_load(const struct state_source *source, const Pb__AssignmentFile *root,
                       const char *field, struct state *out, struct error *err)
{
    *out = (struct state){.field = field, .root = root};
    if (root == NULL)
        return damaged(out, "the manifest", "it names no root", err);
    struct bytes content;
    TRY(read_verified(source, out, root, &content, err));

    struct wire_field whole;
    struct bytes rest = content;
    while (wire_next(&rest, &whole))
        out->entries.capacity++;
    if (rest.len > 0)
        return damaged(out, root->path, "it is cut short or is not protobuf", err);
    out->entries.capacity = MIN(out->entries.capacity, content.len / 6);
    out->entries.items =
        arena_reserve(source->arena, out->entries.capacity * sizeof(struct state_entry));
    for (rest = content; wire_next(&rest, &whole);) {
        struct state_entry entry;
        size_t count = out->entries.count;
        if (whole.number != 1 || !scan_entry(&whole, &entry))
            return damaged(out, root->path, "an entry is malformed", err);
        if (count > 0 && entry.fragment_id <= out->entries.items[count - 1].fragment_id)
            return damaged(out, root->path, "its fragments are out of order or repeated", err);
        LIST_PUSH(source->arena, &out->entries, entry);
    }
    return STATUS_OK;
}

static int compare_entry(const void *id, const void *entry)
{
    uint32_t a = *(const uint32_t *)id, b = ((const struct state_entry *)entry)->fragment_id;
    return (a > b) - (a < b);
}

static const struct state_entry *find_entry(const struct state *state, uint32_t fragment_id)
{
    if (state->entries.count == 0)
        return NULL;
    return bsearch(&fragment_id, state->entries.items, state->entries.count,
                   sizeof(struct state_entry), compare_entry);
}

enum status state_entry_file(struct arena *arena, const struct state *state,
                             const struct state_entry *entry, Pb__AssignmentFile **out,
                             struct error *err)
{
    if (wire_unpack(arena, &pb__assignment_file__descriptor, entry->payload, out, err) != STATUS_OK)
        return damaged(state, state->root->path, err->message, err);
    if ((*out)->base_case == 0) {
        (*out)->base_case = state->root->base_case;
        (*out)->base_id = state->root->base_id;
    }
    return STATUS_OK;
}

enum status state_prefetch(const struct state_source *source, const struct state *state,
                           uint32_t fragment_id, struct error *err)
{
    const struct state_entry *entry = find_entry(state, fragment_id);
    if (entry == NULL || entry->kind != ENTRY_FILE)
        return STATUS_OK;
    Pb__AssignmentFile *file;
    struct bytes content;
    TRY(state_entry_file(source->arena, state, entry, &file, err));
    return fetch(source, state, file, &content, err);
}

enum status state_rows(const struct state_source *source, const struct state *state,
                       uint32_t fragment_id, uint32_t physical_rows, const rowset **out,
                       struct error *err)
{
    const struct state_entry *entry = find_entry(state, fragment_id);
    if (entry != NULL && entry->physical_rows != physical_rows)
        return damaged(state, state->root->path,
                       arena_printf(source->arena,
                                    "it gives fragment %" PRIu32 " %" PRIu32 " rows, not %" PRIu32,
                                    fragment_id, entry->physical_rows, physical_rows),
                       err);
    if (entry == NULL || entry->kind == ENTRY_ALL) {
        *out = rowset_full(source->arena, entry == NULL ? 0 : physical_rows);
        return STATUS_OK;
    }

    const char *object = state->root->path;
    struct bytes bitmap = entry->payload;
    if (entry->kind == ENTRY_FILE) {
        Pb__AssignmentFile *file;
        TRY(state_entry_file(source->arena, state, entry, &file, err));
        TRY(read_verified(source, state, file, &bitmap, err));
        object = file->path;
    }
    rowset *rows;
    if (rowset_decode(source->arena, bitmap, &rows, err) != STATUS_OK)
        return damaged(state, object, err->message, err);
    uint64_t count = rowset_count(rows);
    if (count == 0 || count == physical_rows || !rowset_below(rows, physical_rows))
        return damaged(state, object, "a bitmap is empty, full or out of range", err);
    *out = rows;
    return STATUS_OK;
}
