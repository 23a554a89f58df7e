/* A 2.x file ends with 40 bytes:
 *
 *   u64 start of column metadata, u64 position of its table, u64 position of the buffer table,
 *   u32 buffers, u32 columns, u16 major, u16 minor, "LANC"
 *
 * The buffer table has a u64 position and a u64 size for each buffer, and buffer 0 is the
 * FileDescriptor. A 0.1 file ends like a manifest file, but points at a LegacyFileMetadata. */
#include "core/format/footer.h"

#include "core/schema/types.h"

#include <inttypes.h>
#include <string.h>

enum { legacy_footer_bytes = 16, footer_bytes = 40 };

struct reader {
    struct arena *arena;
    struct map *schemas;
    struct bytes tail;
    uint64_t file_size;
    uint64_t *tail_needed;
    struct error *err;
};

static enum status read_at(const struct reader *reader, uint64_t position, uint64_t length,
                           struct bytes *out)
{
    if (position > reader->file_size || length > reader->file_size - position)
        return error_set(reader->err, STATUS_INVALID, "its footer points outside the file");
    uint64_t from_end = reader->file_size - position;
    if (from_end > footer_tail_bytes_max)
        return error_set(reader->err, STATUS_INVALID, "its metadata is larger than %d bytes",
                         footer_tail_bytes_max);
    if (from_end > reader->tail.len) {
        *reader->tail_needed = from_end;
        return STATUS_NEEDS_INPUTS;
    }
    *out = (struct bytes){reader->tail.data + reader->tail.len - from_end, length};
    return STATUS_OK;
}

static enum status read_prefixed(const struct reader *reader, uint64_t position, struct bytes *out)
{
    TRY(read_at(reader, position, 4, out));
    return read_at(reader, position + 4, load_le(out->data, 4), out);
}

static void list_columns(struct arena *arena, struct footer *footer)
{
    const struct schema *schema = footer->schema;
    footer->columns = NEW_ARRAY(arena, const struct field *, schema->count);
    for (size_t i = 0; i < schema->count;) {
        const struct field *field = schema->fields[i];
        bool whole = footer->version > DATA_0_1 && field_is_one_column(field);
        if (whole || footer->version < DATA_2_1)
            footer->columns[footer->column_count++] = field;
        i = whole ? field->end : i + 1;
    }
}

static enum status take_schema(const struct reader *reader, struct bytes encoded,
                               struct footer *footer)
{
    const struct footer *known = map_get(reader->schemas, encoded);
    if (known != NULL && known->version == footer->version) {
        footer->schema = known->schema;
        footer->columns = known->columns;
        footer->column_count = known->column_count;
        return STATUS_OK;
    }
    Pb__FileSchema *stored;
    TRY(wire_unpack(reader->arena, &pb__file_schema__descriptor, encoded, &stored, reader->err));
    /* The parts of a blob's descriptor have no ids and are no fields of the table. */
    size_t count = 0;
    for (size_t i = 0; i < stored->n_fields; i++) {
        if (stored->fields[i]->id >= 0)
            stored->fields[count++] = stored->fields[i];
    }
    TRY(schema_build(reader->arena, stored->fields, count, &footer->schema, reader->err));
    list_columns(reader->arena, footer);
    map_put(reader->arena, reader->schemas, bytes_copy(reader->arena, encoded), footer);
    return STATUS_OK;
}

static enum status parse_legacy(const struct reader *reader, const uint8_t *end,
                                struct footer *footer)
{
    struct bytes encoded;
    Pb__LegacyFileMetadata *metadata;
    TRY(read_prefixed(reader, load_le(end - legacy_footer_bytes, 8), &encoded));
    TRY(wire_unpack(reader->arena, &pb__legacy_file_metadata__descriptor, encoded, &metadata,
                    reader->err));
    if (metadata->manifest_position == 0)
        return error_set(reader->err, STATUS_INVALID, "it holds no schema");
    if (metadata->n_batch_offsets > 0)
        footer->rows = (uint32_t)metadata->batch_offsets[metadata->n_batch_offsets - 1];
    TRY(read_prefixed(reader, metadata->manifest_position, &encoded));
    return take_schema(reader, encoded, footer);
}

static enum status parse_current(const struct reader *reader, const uint8_t *end,
                                 struct footer *footer)
{
    if (reader->tail.len < footer_bytes || load_le(end - 16, 4) == 0)
        return error_set(reader->err, STATUS_INVALID, "it holds no schema");
    struct bytes rest, schema = {0};
    TRY(read_at(reader, load_le(end - 24, 8), 16, &rest));
    TRY(read_at(reader, load_le(rest.data, 8), load_le(rest.data + 8, 8), &rest));
    for (struct wire_field field; wire_next(&rest, &field);) {
        schema = field.number == 1 ? field.payload : schema;
        footer->rows = field.number == 2 ? field.value : footer->rows;
    }
    if (rest.len > 0 || schema.len == 0)
        return error_set(reader->err, STATUS_INVALID, "its schema is missing or malformed");
    TRY(take_schema(reader, schema, footer));
    uint64_t columns = load_le(end - 12, 4);
    if (columns != footer->column_count)
        return error_set(reader->err, STATUS_INVALID,
                         "it has %" PRIu64 " columns where its schema calls for %zu", columns,
                         footer->column_count);
    return STATUS_OK;
}

enum status footer_parse(struct arena *arena, struct map *schemas, struct bytes tail,
                         uint64_t file_size, const struct footer **out, uint64_t *tail_needed,
                         struct error *err)
{
    if (tail.len < legacy_footer_bytes || tail.len > file_size ||
        memcmp(tail.data + tail.len - 4, "LANC", 4) != 0)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "not a Lance data file, or not a finished one: it has no Lance footer");
    const uint8_t *end = tail.data + tail.len;
    uint32_t major = (uint32_t)load_le(end - 8, 2), minor = (uint32_t)load_le(end - 6, 2);
    struct footer *footer = NEW(arena, struct footer);
    footer->version = data_version_of(major, minor);
    if (footer->version == DATA_UNKNOWN)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "a Lance file of format %" PRIu32 ".%" PRIu32
                         ", where lance-commitd knows 0.1 and 2.0 to 2.3",
                         major, minor);

    struct reader reader = {arena, schemas, tail, file_size, tail_needed, err};
    enum status status = footer->version == DATA_0_1 ? parse_legacy(&reader, end, footer)
                                                     : parse_current(&reader, end, footer);
    if (status == STATUS_OK)
        *out = footer;
    else if (status != STATUS_NEEDS_INPUTS)
        status = error_wrap(err, STATUS_FILE_MISMATCH, "not a sound Lance data file");
    return status;
}
