#include "core/format/rowset.h"

#include <stdlib.h>
#include <string.h>

/* The portable format:
 *
 *   u32 12346, u32 n                   or   u16 12347, u16 n - 1, one "holds runs" bit each
 *   n x (u16 key, u16 count - 1)
 *   n x u32 position                        left out with the second cookie if n < 4
 *   n containers: u16 runs, then (u16 start, u16 length - 1) each; or up to 4096 u16 values;
 *                 or 65536 bits */
enum {
    cookie_plain = 12346,
    cookie_with_runs = 12347,
    container_values = 1 << 16,
    array_values_max = 4096,
    positions_containers_min = 4,
    few_values_per_container = 256,
};

static const char cut_short[] = "it is cut short";

static void release(void *set)
{
    roaring_bitmap_free(set);
}

static rowset *adopt(struct arena *arena, rowset *set)
{
    if (set == NULL)
        abort();
    arena_defer(arena, release, set);
    return set;
}

rowset *rowset_new(struct arena *arena)
{
    return adopt(arena, roaring_bitmap_create());
}

rowset *rowset_full(struct arena *arena, uint64_t count)
{
    rowset *set = rowset_new(arena);
    if (count > 0)
        roaring_bitmap_add_range_closed(set, 0, (uint32_t)MIN(count - 1, UINT32_MAX));
    return set;
}

rowset *rowset_copy(struct arena *arena, const rowset *set)
{
    return adopt(arena, roaring_bitmap_copy(set));
}

rowset *rowset_union(struct arena *arena, const rowset *a, const rowset *b)
{
    return adopt(arena, roaring_bitmap_or(a, b));
}

static bool remove_value(uint32_t value, void *set)
{
    roaring_bitmap_remove(set, value);
    return true;
}

rowset *rowset_minus(struct arena *arena, const rowset *a, const rowset *b)
{
    /* To take a few dozen values out of a run, CRoaring would turn it into 8 KiB of bits. */
    uint64_t containers = roaring_bitmap_maximum(a) / container_values + 1;
    if (rowset_count(b) > containers * few_values_per_container)
        return adopt(arena, roaring_bitmap_andnot(a, b));
    rowset *rest = rowset_copy(arena, a);
    roaring_iterate(b, remove_value, rest);
    return rest;
}

rowset *rowset_common(struct arena *arena, const rowset *a, const rowset *b)
{
    return adopt(arena, roaring_bitmap_and(a, b));
}

uint64_t rowset_count(const rowset *set)
{
    return roaring_bitmap_get_cardinality(set);
}

bool rowset_below(const rowset *set, uint64_t limit)
{
    return roaring_bitmap_is_empty(set) || roaring_bitmap_maximum(set) < limit;
}

uint32_t *rowset_values(struct arena *arena, const rowset *set)
{
    uint32_t *values = arena_reserve(arena, rowset_count(set) * sizeof(*values));
    roaring_bitmap_to_uint32_array(set, values);
    return values;
}

/* NULL if fewer are left. */
static const uint8_t *take(struct bytes *rest, size_t length)
{
    if (length > rest->len)
        return NULL;
    const uint8_t *taken = rest->data;
    *rest = (struct bytes){taken + length, rest->len - length};
    return taken;
}

/* Each of these returns what is wrong, or NULL. */

static const char *check_runs(struct bytes *rest, uint64_t declared)
{
    const uint8_t *head = take(rest, 2);
    size_t count = head == NULL ? 0 : load_le(head, 2);
    const uint8_t *runs = head == NULL ? NULL : take(rest, 4 * count);
    if (runs == NULL)
        return cut_short;
    uint64_t found = 0, start_min = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = load_le(runs + 4 * i, 2), length = load_le(runs + 4 * i + 2, 2) + 1;
        if (start < start_min)
            return "its runs are out of order, overlap or touch";
        if (start + length > container_values)
            return "a run passes the end of its container";
        start_min = start + length + 1;
        found += length;
    }
    return found == declared ? NULL : "a container's runs do not add up to its count";
}

static const char *check_array(struct bytes *rest, uint64_t declared)
{
    const uint8_t *values = take(rest, 2 * declared);
    if (values == NULL)
        return cut_short;
    int previous = -1;
    for (size_t i = 0; i < declared; i++) {
        int value = values[2 * i] | values[2 * i + 1] << 8;
        if (value <= previous)
            return "its values are out of order or repeated";
        previous = value;
    }
    return NULL;
}

static const char *check_bits(struct bytes *rest, uint64_t declared)
{
    const uint8_t *bits = take(rest, container_values / 8);
    if (bits == NULL)
        return cut_short;
    uint64_t found = 0;
    for (size_t at = 0; at < container_values / 8; at += 8) {
        uint64_t word;
        memcpy(&word, bits + at, sizeof(word));
        found += (uint64_t)__builtin_popcountll(word);
    }
    return found == declared ? NULL : "a container's bits do not add up to its count";
}

static const char *check_containers(struct bytes rest, size_t count, const uint8_t *holds_runs)
{
    const uint8_t *heads = take(&rest, 4 * count);
    bool has_positions = holds_runs == NULL || count >= positions_containers_min;
    if (heads == NULL || (has_positions && take(&rest, 4 * count) == NULL))
        return cut_short;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && load_le(heads + 4 * i, 2) <= load_le(heads + 4 * (i - 1), 2))
            return "its containers are out of order or repeated";
        uint64_t declared = load_le(heads + 4 * i + 2, 2) + 1;
        const char *fault;
        if (holds_runs != NULL && (holds_runs[i / 8] >> (i % 8) & 1) != 0)
            fault = check_runs(&rest, declared);
        else if (declared <= array_values_max)
            fault = check_array(&rest, declared);
        else
            fault = check_bits(&rest, declared);
        if (fault != NULL)
            return fault;
    }
    return rest.len == 0 ? NULL : "bytes follow its end";
}

static const char *check_bitmap(struct bytes rest)
{
    const uint8_t *cookie = take(&rest, 4);
    if (cookie == NULL)
        return cut_short;
    if (load_le(cookie, 2) == cookie_with_runs) {
        size_t count = load_le(cookie + 2, 2) + 1;
        const uint8_t *holds_runs = take(&rest, (count + 7) / 8);
        return holds_runs == NULL ? cut_short : check_containers(rest, count, holds_runs);
    }
    if (load_le(cookie, 4) != cookie_plain)
        return "it does not start like one";
    const uint8_t *count = take(&rest, 4);
    if (count == NULL)
        return cut_short;
    if (load_le(count, 4) > container_values)
        return "it has more than 65536 containers";
    return check_containers(rest, load_le(count, 4), NULL);
}

enum status rowset_decode(struct arena *arena, struct bytes bytes, rowset **out, struct error *err)
{
    const char *fault = check_bitmap(bytes);
    if (fault != NULL)
        return error_set(err, STATUS_INVALID, "malformed portable Roaring bitmap: %s", fault);
    *out =
        adopt(arena, roaring_bitmap_portable_deserialize_safe((const char *)bytes.data, bytes.len));
    return STATUS_OK;
}

struct bytes rowset_encode(struct arena *arena, const rowset *set)
{
    rowset *tidy = roaring_bitmap_copy(set);
    if (tidy == NULL)
        abort();
    /* Removing a range can leave 4096 values as bits, which every reader takes for an array. */
    roaring_bitmap_repair_after_lazy(tidy);
    roaring_bitmap_run_optimize(tidy);
    char *encoded = arena_reserve(arena, roaring_bitmap_portable_size_in_bytes(tidy));
    size_t length = roaring_bitmap_portable_serialize(tidy, encoded);
    roaring_bitmap_free(tidy);
    return (struct bytes){(const uint8_t *)encoded, length};
}
