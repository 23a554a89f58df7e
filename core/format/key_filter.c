#include "core/format/key_filter.h"

#include "core/base/bytes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { word_bytes = 4, block_bytes = 32 };

static bool same_fields(const Pb__KeyFilter *a, const Pb__KeyFilter *b)
{
    return a->n_field_ids == b->n_field_ids &&
           (a->n_field_ids == 0 ||
            memcmp(a->field_ids, b->field_ids, a->n_field_ids * sizeof(int32_t)) == 0);
}

static bool same_shape(const Pb__BloomKeys *a, const Pb__BloomKeys *b)
{
    return a != NULL && b != NULL && a->bitmap.len == b->bitmap.len && a->items == b->items &&
           a->probability == b->probability;
}

bool key_filters_may_meet(struct arena *arena, const Pb__KeyFilter *a, const Pb__KeyFilter *b)
{
    if (b == NULL || !same_fields(a, b))
        return true;
    if (a->exact != NULL && b->exact != NULL) {
        uint64_t *sorted =
            arena_copy(arena, a->exact->hashes, a->exact->n_hashes * sizeof(*sorted));
        qsort(sorted, a->exact->n_hashes, sizeof(*sorted), compare_u64);
        for (size_t i = 0; i < b->exact->n_hashes; i++) {
            if (bsearch(&b->exact->hashes[i], sorted, a->exact->n_hashes, sizeof(*sorted),
                        compare_u64))
                return true;
        }
        return false;
    }
    if (!same_shape(a->bloom, b->bloom))
        return true;
    for (size_t i = 0; i < a->bloom->bitmap.len; i++) {
        if (a->bloom->bitmap.data[i] & b->bloom->bitmap.data[i])
            return true;
    }
    return false;
}

bool key_filter_has_blocks(const Pb__KeyFilter *filter)
{
    return filter != NULL && filter->exact == NULL && filter->bloom != NULL &&
           filter->bloom->bitmap.len > 0 && filter->bloom->bitmap.len % block_bytes == 0;
}

static uint32_t word_at(const Pb__KeyFilter *filter, size_t offset)
{
    return (uint32_t)load_le(filter->bloom->bitmap.data + offset, word_bytes);
}

uint64_t key_filter_count_min(const Pb__KeyFilter *filter)
{
    assert(key_filter_has_blocks(filter));
    uint64_t count = 0;
    for (size_t block = 0; block < filter->bloom->bitmap.len; block += block_bytes) {
        int most = 0;
        for (size_t at = block; at < block + block_bytes; at += word_bytes)
            most = MAX(most, __builtin_popcount(word_at(filter, at)));
        count += (uint64_t)most;
    }
    return count;
}

bool key_filter_blocks_meet(const Pb__KeyFilter *a, const Pb__KeyFilter *b)
{
    assert(key_filter_has_blocks(a) && key_filter_has_blocks(b));
    if (!same_fields(a, b) || !same_shape(a->bloom, b->bloom))
        return true;
    for (size_t block = 0; block < a->bloom->bitmap.len; block += block_bytes) {
        size_t at = block;
        while (at < block + block_bytes && (word_at(a, at) & word_at(b, at)) != 0)
            at += word_bytes;
        if (at == block + block_bytes)
            return true;
    }
    return false;
}
