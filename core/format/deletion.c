#include "core/format/deletion.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

/* An Arrow IPC file:
 *
 *   "ARROW1" ... [message: ffffffff, i32 length, flatbuffer] [body] ... footer, i32 length,
 * "ARROW1"
 *
 * The footer is a flatbuffer with the schema and the place of each batch's message. These are
 * the slots that we read of its tables. */
enum { footer_schema = 1, footer_batches = 3 };
enum { schema_endianness = 0, schema_fields = 1 };
enum { field_name = 0, field_nullable = 1, field_kind = 2, field_type = 3, field_dictionary = 4 };
enum { int_bits = 0, int_signed = 1 };
enum { message_kind = 1, message_header = 2 };
enum { batch_length = 0, batch_nodes = 1, batch_buffers = 2, batch_compression = 3 };
enum { compression_codec = 0 };

enum { kind_int = 2, kind_record_batch = 3, codec_zstd = 1 };
enum { magic_bytes = 6, offset_bytes = 4, chunk_offsets = 4096, zstd_window_log_max = 23 };
/* Lance turns to .bin at a few thousand rows, so this only stops a file made to waste time. */
enum { arrow_rows_max = 1 << 26 };

/* A read outside the bytes gives 0 and sets `broken`, so that a walk checks once, at its end.
 * Position 0 holds no table or field, and stands for an absent one. */
struct flat {
    struct bytes bytes;
    bool broken;
};

static struct bytes flat_slice(struct flat *flat, uint64_t at, uint64_t length)
{
    if (at > flat->bytes.len || length > flat->bytes.len - at) {
        flat->broken = true;
        return (struct bytes){flat->bytes.data, 0};
    }
    return (struct bytes){flat->bytes.data + at, length};
}

static uint64_t flat_load(struct flat *flat, uint64_t at, size_t width)
{
    struct bytes slice = flat_slice(flat, at, width);
    return load_le(slice.data, slice.len);
}

static uint64_t flat_follow(struct flat *flat, uint64_t at)
{
    return at + flat_load(flat, at, 4);
}

static uint64_t flat_slot(struct flat *flat, uint64_t table, unsigned slot)
{
    if (table == 0) {
        flat->broken = true;
        return 0;
    }
    uint64_t slots = table - (uint64_t)(int64_t)(int32_t)flat_load(flat, table, 4);
    uint64_t entry = 4 + 2 * (uint64_t)slot;
    uint64_t distance = entry < flat_load(flat, slots, 2) ? flat_load(flat, slots + entry, 2) : 0;
    return distance == 0 ? 0 : table + distance;
}

static uint64_t flat_scalar(struct flat *flat, uint64_t table, unsigned slot, size_t width)
{
    uint64_t at = flat_slot(flat, table, slot);
    return at == 0 ? 0 : flat_load(flat, at, width);
}

static uint64_t flat_child(struct flat *flat, uint64_t table, unsigned slot)
{
    uint64_t at = flat_slot(flat, table, slot);
    return at == 0 ? 0 : flat_follow(flat, at);
}

/* Where the items start, of a vector or a string that must have `count` of them. */
static uint64_t flat_items(struct flat *flat, uint64_t table, unsigned slot, uint64_t count)
{
    uint64_t vector = flat_child(flat, table, slot);
    if (vector == 0 || flat_load(flat, vector, 4) != count)
        flat->broken = true;
    return vector + 4;
}

/* Lance refuses any other schema, so the fragment would become unreadable. */
static bool has_deletion_schema(struct flat *flat, uint64_t footer)
{
    struct bytes name = bytes_of_text("row_id");
    uint64_t schema = flat_child(flat, footer, footer_schema);
    uint64_t field = flat_follow(flat, flat_items(flat, schema, schema_fields, 1));
    uint64_t type = flat_child(flat, field, field_type);
    uint64_t name_at = flat_items(flat, field, field_name, name.len);
    return bytes_equal(flat_slice(flat, name_at, name.len), name) &&
           flat_scalar(flat, schema, schema_endianness, 2) == 0 &&
           flat_scalar(flat, field, field_nullable, 1) == 0 &&
           flat_scalar(flat, field, field_kind, 1) == kind_int &&
           flat_slot(flat, field, field_dictionary) == 0 &&
           flat_scalar(flat, type, int_bits, 4) == 32 &&
           flat_scalar(flat, type, int_signed, 1) == 0 && !flat->broken;
}

struct column {
    uint64_t length;
    struct bytes values;
    bool compressed;
};

/* `block` is the footer's entry: i64 position, i32 message length, padding, i64 body length. */
static enum status find_column(struct flat *flat, uint64_t block, struct column *out,
                               struct error *err)
{
    uint64_t start = flat_load(flat, block, 8);
    struct flat body = {
        flat_slice(flat, start + flat_load(flat, block + 8, 4), flat_load(flat, block + 16, 8)),
        false};
    uint64_t message = flat_follow(flat, start + (flat_load(flat, start, 4) == UINT32_MAX ? 8 : 4));
    uint64_t batch = flat_child(flat, message, message_header);
    uint64_t node = flat_items(flat, batch, batch_nodes, 1);
    uint64_t buffer = flat_items(flat, batch, batch_buffers, 2) + 16; /* past the validity bits */
    uint64_t compression = flat_child(flat, batch, batch_compression);
    *out = (struct column){
        .length = flat_scalar(flat, batch, batch_length, 8),
        .values = flat_slice(&body, flat_load(flat, buffer, 8), flat_load(flat, buffer + 8, 8)),
        .compressed = compression != 0,
    };
    bool plausible = flat_scalar(flat, message, message_kind, 1) == kind_record_batch &&
                     flat_load(flat, node, 8) == out->length && flat_load(flat, node + 8, 8) == 0;
    if (!plausible || flat->broken || body.broken)
        return error_set(err, STATUS_INVALID, "its record batch is malformed or holds nulls");
    if (out->compressed && flat_scalar(flat, compression, compression_codec, 1) != codec_zstd)
        return error_set(err, STATUS_INVALID, "it is compressed, but not with Zstandard");
    return STATUS_OK;
}

static enum status outside(uint64_t offset, uint64_t rows, struct error *err)
{
    return error_set(err, STATUS_INVALID,
                     "it deletes row %" PRIu64 " of a fragment of %" PRIu64 " rows", offset, rows);
}

static enum status add_offsets(rowset *set, const uint8_t *at, uint64_t count, uint64_t rows,
                               struct error *err)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t offset = load_le(at + i * offset_bytes, offset_bytes);
        if (offset >= rows)
            return outside(offset, rows, err);
        roaring_bitmap_add(set, (uint32_t)offset);
    }
    return STATUS_OK;
}

/* Streams, since the length is only the file's claim and some frames do not state theirs. */
static enum status add_compressed(ZSTD_DCtx *stream, rowset *set, struct bytes frame,
                                  uint64_t count, uint64_t rows, struct error *err)
{
    uint8_t chunk[chunk_offsets * offset_bytes];
    ZSTD_inBuffer in = {frame.data, frame.len, 0};
    while (count > 0) {
        uint64_t wanted = MIN(count, chunk_offsets);
        ZSTD_outBuffer out = {chunk, wanted * offset_bytes, 0};
        while (out.pos < out.size) {
            size_t progress = in.pos + out.pos;
            size_t result = ZSTD_decompressStream(stream, &out, &in);
            if (ZSTD_isError(result))
                return error_set(err, STATUS_INVALID, "its offsets do not decompress: %s",
                                 ZSTD_getErrorName(result));
            if (in.pos + out.pos == progress)
                return error_set(err, STATUS_INVALID, "its compressed offsets are cut short");
        }
        TRY(add_offsets(set, chunk, wanted, rows, err));
        count -= wanted;
    }
    return STATUS_OK;
}

static enum status add_column(rowset *set, struct column column, uint64_t rows, struct error *err)
{
    struct bytes values = column.values;
    uint64_t size = values.len;
    bool raw = true;
    /* In a compressed batch a buffer starts with its full size, or -1 if it was left as it is. */
    if (column.compressed && values.len >= 8) {
        raw = load_le(values.data, 8) == UINT64_MAX;
        size = raw ? values.len - 8 : load_le(values.data, 8);
        values = (struct bytes){values.data + 8, values.len - 8};
    } else if (column.compressed) {
        size = 0;
    }
    if (size / offset_bytes < column.length)
        return error_set(err, STATUS_INVALID, "its offsets are cut short");
    if (raw)
        return add_offsets(set, values.data, column.length, rows, err);

    ZSTD_DCtx *stream = ZSTD_createDCtx();
    if (stream == NULL)
        abort();
    ZSTD_DCtx_setParameter(stream, ZSTD_d_windowLogMax, zstd_window_log_max);
    enum status status = add_compressed(stream, set, values, column.length, rows, err);
    ZSTD_freeDCtx(stream);
    return status;
}

static enum status decode_arrow(rowset *set, struct bytes file, uint64_t rows, struct error *err)
{
    if (file.len < 2 * magic_bytes + 4 || memcmp(file.data, "ARROW1", magic_bytes) != 0 ||
        memcmp(file.data + file.len - magic_bytes, "ARROW1", magic_bytes) != 0)
        return error_set(err, STATUS_INVALID, "it is not an Arrow IPC file, or is cut short");
    struct flat flat = {file, false};
    uint64_t footer_end = file.len - magic_bytes - 4;
    uint64_t footer = flat_follow(&flat, footer_end - flat_load(&flat, footer_end, 4));
    if (!has_deletion_schema(&flat, footer))
        return error_set(err, STATUS_INVALID,
                         "its schema must be the one column row_id, uint32 and not nullable");
    uint64_t block = flat_items(&flat, footer, footer_batches, 1);
    if (flat.broken)
        return error_set(err, STATUS_INVALID, "it must hold exactly one record batch");

    struct column column;
    TRY(find_column(&flat, block, &column, err));
    if (column.length > MIN(rows, arrow_rows_max))
        return error_set(err, STATUS_INVALID,
                         "it lists %" PRIu64 " rows, and there can be at most %" PRIu64,
                         column.length, MIN(rows, arrow_rows_max));
    return add_column(set, column, rows, err);
}

enum status deletion_decode(struct arena *arena, enum deletion_type type, struct bytes file,
                            uint64_t physical_rows, rowset **out, struct error *err)
{
    uint64_t rows = physical_rows == 0 ? UINT32_MAX : physical_rows;
    rowset *set;
    if (type == DELETION_ARROW) {
        set = rowset_new(arena);
        TRY(decode_arrow(set, file, rows, err));
    } else if (type == DELETION_BITMAP) {
        TRY(rowset_decode(arena, file, &set, err));
        if (!rowset_below(set, rows))
            return outside(roaring_bitmap_maximum(set), rows, err);
    } else {
        return error_set(err, STATUS_INVALID, "its type %d is unknown", (int)type);
    }
    *out = set;
    return STATUS_OK;
}
