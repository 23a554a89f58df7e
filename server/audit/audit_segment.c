#include "server/audit/audit_segment.h"

#include "server/base/system.h"

#include <stdlib.h>
#include <zstd.h>

enum { span_bytes = 16, events_bytes_max = 256 << 20 };

/* FNV-1a with a final mix. The hashes are stored, so this cannot follow bytes_hash. */
static uint64_t stable_hash(uint64_t seed, struct bytes bytes)
{
    uint64_t hash = (0xcbf29ce484222325 ^ seed) * 0x100000001b3;
    for (size_t i = 0; i < bytes.len; i++)
        hash = (hash ^ bytes.data[i]) * 0x100000001b3;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

uint32_t audit_term(enum audit_term_kind kind, struct bytes value)
{
    return (uint32_t)(stable_hash(kind, value) % audit_term_count);
}

uint64_t audit_version_key(const Pb__AuditEvent *event)
{
    uint8_t numbers[16];
    store_le(numbers, 8, event->version);
    store_le(numbers + 8, 8, (uint64_t)event->time_ns); /* a branch's name can be used again */
    uint64_t key = stable_hash(0, bytes_of_text(event->table_uid));
    key = stable_hash(key, bytes_of_text(event->branch));
    key = stable_hash(key, (struct bytes){numbers, sizeof(numbers)});
    return (key & ~(uint64_t)1) | !text_equal(event->outcome, OUTCOME_OUTSIDE);
}

static void add_terms(struct arena *arena, u64_list *terms, const Pb__AuditEvent *event)
{
    struct bytes object = bytes_of_text(event->object);
    LIST_PUSH(arena, terms, audit_term(event->is_table ? TERM_OBJECT : TERM_UNDER, object));
    for (size_t i = 1; i < object.len; i++) {
        if (object.data[i] == '$')
            LIST_PUSH(arena, terms, audit_term(TERM_UNDER, (struct bytes){object.data, i}));
    }
    LIST_PUSH(arena, terms, audit_term(TERM_OUTCOME, bytes_of_text(event->outcome)));
    LIST_PUSH(arena, terms, audit_term(TERM_CALLER, bytes_of_text(event->caller)));
    LIST_PUSH(arena, terms, audit_term(TERM_ACTION, bytes_of_text(event->action)));
    if (text_equal(event->outcome, OUTCOME_REFUSED))
        LIST_PUSH(arena, terms, audit_term(TERM_OBJECT_REFUSED, object));
}

/* Ascending and without repeats, each in `width` bytes. */
static ProtobufCBinaryData pack_set(struct arena *arena, const u64_list *values, size_t width)
{
    ProtobufCBinaryData packed = {.data = arena_reserve(arena, values->count * width)};
    if (values->count > 1)
        qsort(values->items, values->count, sizeof(uint64_t), compare_u64);
    for (size_t i = 0; i < values->count; i++) {
        if (i > 0 && values->items[i] == values->items[i - 1])
            continue;
        store_le(packed.data + packed.len, width, values->items[i]);
        packed.len += width;
    }
    return packed;
}

static ProtobufCBinaryData compress_events(struct arena *arena, const audit_event_list *events)
{
    Pb__AuditEvents message = PB__AUDIT_EVENTS__INIT;
    message.events = events->items;
    message.n_events = events->count;
    struct bytes plain = wire_pack(arena, &message);
    size_t capacity = ZSTD_compressBound(plain.len);
    uint8_t *compressed = arena_reserve(arena, capacity);
    size_t length = ZSTD_compress(compressed, capacity, plain.data, plain.len, 1);
    if (ZSTD_isError(length))
        abort(); /* with this much room, only for want of memory */
    return (ProtobufCBinaryData){length, compressed};
}

struct bytes audit_segment_encode(struct arena *arena, const audit_event_list *events,
                                  bool has_correction)
{
    u64_list terms = {0}, versions = {0};
    int64_t oldest = INT64_MAX, newest = 0;
    for (size_t i = 0; i < events->count; i++) {
        const Pb__AuditEvent *event = events->items[i];
        add_terms(arena, &terms, event);
        if (event->version != 0)
            LIST_PUSH(arena, &versions, audit_version_key(event));
        oldest = MIN(oldest, event->time_ns);
        newest = MAX(newest, event->time_ns);
    }
    if (has_correction)
        LIST_PUSH(arena, &terms, audit_term(TERM_CORRECTION, (struct bytes){0}));

    uint8_t nonce[16], span[span_bytes];
    system_random(nonce, sizeof(nonce));
    store_le(span, 8, (uint64_t)oldest);
    store_le(span + 8, 8, (uint64_t)newest);
    Pb__AuditBlock block = PB__AUDIT_BLOCK__INIT;
    block.format = AUDIT_FORMAT;
    block.nonce = (ProtobufCBinaryData){sizeof(nonce), nonce};
    block.written_ns = system_now_ns();
    block.spans = (ProtobufCBinaryData){sizeof(span), span};
    block.terms = pack_set(arena, &terms, 4);
    block.versions = pack_set(arena, &versions, 8);
    block.events = compress_events(arena, events);
    return wire_pack(arena, &block);
}

enum status audit_segment_events(struct arena *arena, const Pb__AuditBlock *segment,
                                 Pb__AuditEvents **out, struct error *err)
{
    unsigned long long size = ZSTD_getFrameContentSize(segment->events.data, segment->events.len);
    if (size > events_bytes_max)
        return error_set(err, STATUS_DAMAGED, "its events are no zstd frame of a likely size");
    uint8_t *plain = arena_reserve(arena, size);
    if (ZSTD_decompress(plain, size, segment->events.data, segment->events.len) != size)
        return error_set(err, STATUS_DAMAGED, "its events do not decompress");
    if (wire_unpack(arena, &pb__audit_events__descriptor, (struct bytes){plain, size}, out, err) !=
        STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "its events");
    return STATUS_OK;
}

enum status audit_block_parse(struct arena *arena, struct bytes bytes, bool is_index,
                              Pb__AuditBlock **out, struct error *err)
{
    struct bytes rest = bytes;
    struct wire_field first;
    if (wire_next(&rest, &first) && first.number == 1 && first.type == WIRE_VARINT &&
        first.value > AUDIT_FORMAT)
        return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                         "it has audit format %llu, and this release reads up to %d; upgrade the "
                         "daemon",
                         (unsigned long long)first.value, AUDIT_FORMAT);
    Pb__AuditBlock *block = NULL;
    if (wire_unpack(arena, &pb__audit_block__descriptor, bytes, &block, err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "not an audit block");
    if (block->format != AUDIT_FORMAT || block->terms.len % 4 != 0 ||
        block->versions.len % 8 != 0 ||
        block->spans.len != (size_t)span_bytes * (is_index ? audit_fanout : 1) ||
        block->masks.len != (is_index ? block->terms.len * 2 : 0))
        return error_set(err, STATUS_DAMAGED, "its parts have the wrong sizes");
    *out = block;
    return STATUS_OK;
}

static int64_t span_end(const Pb__AuditBlock *block, size_t child, bool newest)
{
    return (int64_t)load_le(block->spans.data + child * span_bytes + (newest ? 8 : 0), 8);
}

void audit_index_add(struct audit_index *index, unsigned position, const Pb__AuditBlock *child)
{
    for (size_t at = 0; at < child->terms.len; at += 4)
        index->masks[load_le(child->terms.data + at, 4) % audit_term_count] |= 1ULL << position;
    int64_t oldest = INT64_MAX, newest = 0;
    for (size_t i = 0; i < child->spans.len / span_bytes; i++) {
        oldest = MIN(oldest, span_end(child, i, false));
        newest = MAX(newest, span_end(child, i, true));
    }
    store_le(index->spans + (size_t)position * span_bytes, 8, (uint64_t)oldest);
    store_le(index->spans + (size_t)position * span_bytes + 8, 8, (uint64_t)newest);
    index->written_ns = MAX(index->written_ns, child->written_ns);
}

struct bytes audit_index_encode(struct arena *arena, const struct audit_index *index)
{
    Pb__AuditBlock block = PB__AUDIT_BLOCK__INIT;
    block.format = AUDIT_FORMAT;
    block.written_ns = index->written_ns;
    block.spans = wire_data((struct bytes){index->spans, sizeof(index->spans)});
    block.terms.data = arena_reserve(arena, (size_t)audit_term_count * 4);
    block.masks.data = arena_reserve(arena, (size_t)audit_term_count * 8);
    for (uint32_t term = 0; term < audit_term_count; term++) {
        if (index->masks[term] == 0)
            continue;
        store_le(block.terms.data + block.terms.len, 4, term);
        store_le(block.masks.data + block.masks.len, 8, index->masks[term]);
        block.terms.len += 4;
        block.masks.len += 8;
    }
    return wire_pack(arena, &block);
}

static int compare_term(const void *wanted, const void *stored)
{
    uint64_t value = load_le(stored, 4);
    return compare_u64(wanted, &value);
}

static uint64_t children_with(const Pb__AuditBlock *block, uint64_t term)
{
    const uint8_t *terms = block->terms.data;
    const uint8_t *found =
        terms == NULL ? NULL : bsearch(&term, terms, block->terms.len / 4, 4, compare_term);
    if (found == NULL)
        return 0;
    return block->masks.len == 0 ? 1 : load_le(block->masks.data + (found - terms) * 2, 8);
}

static bool spans_a_time(const u64_list *times, int64_t oldest, int64_t newest)
{
    size_t low = 0, high = times->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((int64_t)times->items[middle] < oldest)
            low = middle + 1;
        else
            high = middle;
    }
    return times->count == 0 || (low < times->count && (int64_t)times->items[low] <= newest);
}

uint64_t audit_block_sift(const Pb__AuditBlock *block, const struct audit_sieve *sieve)
{
    uint64_t children = 0;
    for (size_t i = 0; i < block->spans.len / span_bytes; i++) {
        int64_t oldest = span_end(block, i, false), newest = span_end(block, i, true);
        if (newest >= sieve->since_ns && oldest <= sieve->until_ns &&
            spans_a_time(&sieve->times_ns, oldest, newest))
            children |= 1ULL << i;
    }
    for (size_t i = 0; i < sieve->terms.count; i++)
        children &= children_with(block, sieve->terms.items[i]);
    return children;
}
