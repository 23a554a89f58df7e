#include "core/format/row_ids.h"

#include "core/wire/wire.h"
#include "proto/row_ids.pb-c.h"

#include <inttypes.h>

uint64_t runs_length(const run_list *runs)
{
    uint64_t length = 0;
    for (size_t i = 0; i < runs->count; i++)
        length += runs->items[i].length;
    return length;
}

static void push(struct arena *arena, run_list *runs, struct run run, bool counts_up)
{
    struct run *last = runs->count == 0 ? NULL : &runs->items[runs->count - 1];
    if (last != NULL && run.value == last->value + (counts_up ? last->length : 0))
        last->length += run.length;
    else if (run.length > 0)
        LIST_PUSH(arena, runs, run);
}

void row_ids_push(struct arena *arena, run_list *ids, uint64_t first, uint64_t length)
{
    push(arena, ids, (struct run){first, length}, true);
}

void row_versions_push(struct arena *arena, run_list *versions, uint64_t version, uint64_t length)
{
    push(arena, versions, (struct run){version, length}, false);
}

struct decoder {
    struct arena *arena;
    run_list runs;
    uint64_t rows, rows_max;
    bool of_versions;
    uint64_t version; /* of the segment at hand */
    struct error *err;
};

static enum status malformed(const struct decoder *decoder, const char *fault)
{
    return error_set(decoder->err, STATUS_INVALID, "malformed row %s sequence: %s",
                     decoder->of_versions ? "version" : "id", fault);
}

static enum status emit(struct decoder *decoder, uint64_t first, uint64_t length)
{
    if (length > decoder->rows_max - decoder->rows)
        return error_set(decoder->err, STATUS_INVALID,
                         "a row %s sequence is longer than its fragment's %" PRIu64 " rows",
                         decoder->of_versions ? "version" : "id", decoder->rows_max);
    decoder->rows += length;
    struct run run = {decoder->of_versions ? decoder->version : first, length};
    push(decoder->arena, &decoder->runs, run, !decoder->of_versions);
    return STATUS_OK;
}

struct numbers {
    uint64_t base;
    const uint8_t *packed;
    size_t width, count;
};

static uint64_t number_at(const struct numbers *numbers, size_t index)
{
    return numbers->base + load_le(numbers->packed + index * numbers->width, numbers->width);
}

static enum status read_numbers(const struct decoder *decoder, const Pb__Numbers *message,
                                bool ascending, struct numbers *out)
{
    *out = (struct numbers){0};
    if (message == NULL || message->width_case == PB__NUMBERS__WIDTH__NOT_SET)
        return malformed(decoder, "an array is missing or of an unknown kind");
    const Pb__PackedNumbers *array = message->of16; /* the three share their type and place */
    size_t width = (size_t)1 << message->width_case;
    if (array->packed.len % width != 0)
        return malformed(decoder, "an array ends inside a value");
    *out = (struct numbers){width == 8 ? 0 : array->origin, array->packed.data, width,
                            array->packed.len / width};
    for (size_t i = 0; i < out->count; i++) {
        uint64_t value = number_at(out, i);
        if (value < out->base || value == UINT64_MAX)
            return malformed(decoder, "a value is too large");
        if (ascending && i > 0 && value <= number_at(out, i - 1))
            return malformed(decoder, "a sorted array is out of order");
    }
    return STATUS_OK;
}

static enum status decode_range(struct decoder *decoder, uint64_t start, uint64_t end,
                                const struct numbers *holes)
{
    if (end < start)
        return malformed(decoder, "a range ends before it starts");
    for (size_t i = 0; i < holes->count; i++) {
        uint64_t hole = number_at(holes, i);
        if (hole < start || hole >= end)
            return malformed(decoder, "a hole lies outside its range");
        TRY(emit(decoder, start, hole - start));
        start = hole + 1;
    }
    return emit(decoder, start, end - start);
}

static enum status decode_bitmap(struct decoder *decoder, const Pb__SegmentBitmap *bitmap)
{
    uint64_t span = bitmap->end - bitmap->start;
    if (bitmap->end < bitmap->start || bitmap->present.len != span / 8 + (span % 8 != 0))
        return malformed(decoder, "a bitmap does not fit its range");
    for (size_t at = 0; at < bitmap->present.len; at++) {
        for (unsigned bits = bitmap->present.data[at]; bits != 0; bits &= bits - 1) {
            uint64_t index = 8 * at + (unsigned)__builtin_ctz(bits);
            if (index >= span)
                return malformed(decoder, "a bitmap has bits past its range");
            TRY(emit(decoder, bitmap->start + index, 1));
        }
    }
    return STATUS_OK;
}

static enum status decode_segment(struct decoder *decoder, const Pb__Segment *segment)
{
    struct numbers numbers = {0};
    switch (segment == NULL ? PB__SEGMENT__KIND__NOT_SET : segment->kind_case) {
    case PB__SEGMENT__KIND_RANGE:
        return decode_range(decoder, segment->range->start, segment->range->end, &numbers);
    case PB__SEGMENT__KIND_WITH_HOLES:
        TRY(read_numbers(decoder, segment->with_holes->holes, true, &numbers));
        return decode_range(decoder, segment->with_holes->start, segment->with_holes->end,
                            &numbers);
    case PB__SEGMENT__KIND_WITH_BITMAP:
        return decode_bitmap(decoder, segment->with_bitmap);
    case PB__SEGMENT__KIND_SORTED:
        TRY(read_numbers(decoder, segment->sorted, true, &numbers));
        break;
    case PB__SEGMENT__KIND_UNSORTED:
        TRY(read_numbers(decoder, segment->unsorted, false, &numbers));
        break;
    default:
        return malformed(decoder, "a segment is missing or of an unknown kind");
    }
    for (size_t i = 0; i < numbers.count; i++)
        TRY(emit(decoder, number_at(&numbers, i), 1));
    return STATUS_OK;
}

static enum status decode_item(struct decoder *decoder, struct arena *scratch, struct bytes item)
{
    if (!decoder->of_versions) {
        Pb__Segment *segment;
        TRY(wire_unpack(scratch, &pb__segment__descriptor, item, &segment, decoder->err));
        return decode_segment(decoder, segment);
    }
    Pb__VersionRun *run;
    TRY(wire_unpack(scratch, &pb__version_run__descriptor, item, &run, decoder->err));
    decoder->version = run->version;
    return decode_segment(decoder, run->span);
}

/* One item at a time: a long sequence of tiny segments would swell if it were unpacked whole. */
static enum status decode(struct decoder *decoder, struct bytes rest, run_list *out)
{
    struct wire_field field;
    while (wire_next(&rest, &field)) {
        if (field.number != 1)
            continue;
        if (field.type != WIRE_BYTES)
            return malformed(decoder, "an item has the wrong wire type");
        struct arena *scratch = arena_new();
        enum status status = decode_item(decoder, scratch, field.payload);
        arena_free(scratch);
        TRY(status);
    }
    if (rest.len > 0)
        return malformed(decoder, "it is cut short or is not protobuf");
    *out = decoder->runs;
    return STATUS_OK;
}

enum status row_ids_decode(struct arena *arena, struct bytes encoded, uint64_t rows_max,
                           run_list *out, struct error *err)
{
    struct decoder decoder = {.arena = arena, .rows_max = rows_max, .err = err};
    return decode(&decoder, encoded, out);
}

enum status row_versions_decode(struct arena *arena, struct bytes encoded, uint64_t rows_max,
                                run_list *out, struct error *err)
{
    struct decoder decoder = {
        .arena = arena, .rows_max = rows_max, .of_versions = true, .err = err};
    return decode(&decoder, encoded, out);
}

/* Ids are encoded in pieces: runs that ascend with small gaps. Each piece takes its smallest
 * form, and neighbouring pieces of few rows share one array. */
enum { piece_gap_max = 256, piece_rows_min = 16, range_bytes = 14 };

typedef LIST(Pb__Segment *) segment_list;

static Pb__Segment *range_segment(struct arena *arena, uint64_t start, uint64_t length)
{
    Pb__Segment *segment = wire_new(arena, &pb__segment__descriptor);
    segment->kind_case = PB__SEGMENT__KIND_RANGE;
    segment->range = wire_new(arena, &pb__segment_range__descriptor);
    segment->range->start = start;
    segment->range->end = start + length;
    return segment;
}

static uint64_t run_end(const struct run *run)
{
    return run->value + run->length;
}

static Pb__Segment *bitmap_segment(struct arena *arena, const run_list *piece)
{
    Pb__SegmentBitmap *bitmap = wire_new(arena, &pb__segment_bitmap__descriptor);
    bitmap->start = piece->items[0].value;
    bitmap->end = run_end(&piece->items[piece->count - 1]);
    bitmap->present.len = (bitmap->end - bitmap->start + 7) / 8;
    bitmap->present.data = arena_alloc(arena, bitmap->present.len, 1);
    for (size_t i = 0; i < piece->count; i++) {
        uint64_t first = piece->items[i].value - bitmap->start;
        for (uint64_t bit = first; bit < first + piece->items[i].length; bit++)
            bitmap->present.data[bit / 8] |= (uint8_t)(1U << (bit % 8));
    }
    Pb__Segment *segment = wire_new(arena, &pb__segment__descriptor);
    segment->kind_case = PB__SEGMENT__KIND_WITH_BITMAP;
    segment->with_bitmap = bitmap;
    return segment;
}

static Pb__Numbers__WidthCase width_for(uint64_t distance)
{
    if (distance <= UINT16_MAX)
        return PB__NUMBERS__WIDTH_OF16;
    return distance <= UINT32_MAX ? PB__NUMBERS__WIDTH_OF32 : PB__NUMBERS__WIDTH_OF64;
}

static Pb__Segment *array_segment(struct arena *arena, const run_list *runs)
{
    uint64_t lowest = UINT64_MAX, end = 0;
    bool sorted = true;
    for (size_t i = 0; i < runs->count; i++) {
        sorted = sorted && runs->items[i].value >= end;
        lowest = MIN(lowest, runs->items[i].value);
        end = MAX(end, run_end(&runs->items[i]));
    }
    Pb__Numbers *numbers = wire_new(arena, &pb__numbers__descriptor);
    numbers->width_case = width_for(end - 1 - lowest);
    size_t width = (size_t)1 << numbers->width_case;
    Pb__PackedNumbers *array = numbers->of16 = wire_new(arena, &pb__packed_numbers__descriptor);
    array->origin = width == 8 ? 0 : lowest;
    array->packed.data = arena_alloc(arena, runs_length(runs), width);
    for (size_t i = 0; i < runs->count; i++) {
        for (uint64_t id = runs->items[i].value; id < run_end(&runs->items[i]); id++) {
            store_le(array->packed.data + array->packed.len, width, id - array->origin);
            array->packed.len += width;
        }
    }
    Pb__Segment *segment = wire_new(arena, &pb__segment__descriptor);
    segment->kind_case = sorted ? PB__SEGMENT__KIND_SORTED : PB__SEGMENT__KIND_UNSORTED;
    segment->sorted = numbers;
    return segment;
}

static run_list piece_at(const run_list *ids, size_t first)
{
    size_t end = first + 1;
    while (end < ids->count && ids->items[end].value >= run_end(&ids->items[end - 1]) &&
           ids->items[end].value - run_end(&ids->items[end - 1]) <= piece_gap_max)
        end++;
    return (run_list){ids->items + first, end - first, 0};
}

static void encode_piece(struct arena *arena, const run_list *piece, segment_list *segments)
{
    uint64_t span = run_end(&piece->items[piece->count - 1]) - piece->items[0].value;
    uint64_t as_ranges = (piece->count - 1) * range_bytes, as_bitmap = span / 8;
    uint64_t as_array = runs_length(piece) << width_for(span - 1);
    if (as_ranges <= MIN(as_bitmap, as_array)) {
        for (size_t i = 0; i < piece->count; i++)
            LIST_PUSH(arena, segments,
                      range_segment(arena, piece->items[i].value, piece->items[i].length));
    } else {
        LIST_PUSH(arena, segments,
                  as_bitmap <= as_array ? bitmap_segment(arena, piece)
                                        : array_segment(arena, piece));
    }
}

struct bytes row_ids_encode(struct arena *arena, const run_list *ids)
{
    struct arena *scratch = arena_new();
    segment_list segments = {0};
    for (size_t at = 0; at < ids->count;) {
        run_list piece = piece_at(ids, at), pooled = {ids->items + at, 0, 0};
        for (run_list next = piece; runs_length(&next) < piece_rows_min;) {
            pooled.count += next.count;
            if (at + pooled.count == ids->count)
                break;
            next = piece_at(ids, at + pooled.count);
        }
        if (pooled.count > piece.count)
            LIST_PUSH(scratch, &segments, array_segment(scratch, &pooled));
        else
            encode_piece(scratch, &piece, &segments);
        at += MAX(pooled.count, piece.count);
    }
    Pb__RowIdSequence sequence = PB__ROW_ID_SEQUENCE__INIT;
    sequence.segments = segments.items;
    sequence.n_segments = segments.count;
    struct bytes encoded = wire_pack(arena, &sequence);
    arena_free(scratch);
    return encoded;
}

struct bytes row_versions_encode(struct arena *arena, const run_list *versions)
{
    struct arena *scratch = arena_new();
    Pb__VersionSequence sequence = PB__VERSION_SEQUENCE__INIT;
    sequence.runs = NEW_ARRAY(scratch, Pb__VersionRun *, versions->count);
    for (uint64_t row = 0; sequence.n_runs < versions->count; sequence.n_runs++) {
        const struct run *source = &versions->items[sequence.n_runs];
        Pb__VersionRun *run = wire_new(scratch, &pb__version_run__descriptor);
        run->span = range_segment(scratch, row, source->length);
        run->version = source->value;
        sequence.runs[sequence.n_runs] = run;
        row += source->length;
    }
    struct bytes encoded = wire_pack(arena, &sequence);
    arena_free(scratch);
    return encoded;
}
