/* Lance's `inserted_rows`: the keys that a merge-insert added. Any thread.
 *
 * Lance's clients send a split-block Bloom filter. It is made of blocks of eight 32-bit words, and
 * each key sets one bit in every word of one block. */
#pragma once

#include "core/base/arena.h"
#include "proto/transaction.pb-c.h"

#include <stdbool.h>

/* As Lance decides it, for filters of any kind. `b` may be NULL, which meets every key. */
bool key_filters_may_meet(struct arena *arena, const Pb__KeyFilter *a, const Pb__KeyFilter *b);
/* Whether it is a Bloom filter that is made of whole blocks. The next two need such filters. */
bool key_filter_has_blocks(const Pb__KeyFilter *filter);
/* The fewest different keys that can have set its bits. */
uint64_t key_filter_count_min(const Pb__KeyFilter *filter);
/* False only if no key can be in both. Never true where key_filters_may_meet is false. */
bool key_filter_blocks_meet(const Pb__KeyFilter *a, const Pb__KeyFilter *b);
