/* Keeps each index's coverage true as fragments and fields change. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Lance's own bookkeeping, which is listed among the indices. */
#define REUSE_INDEX_NAME "__lance_frag_reuse"
#define WAL_INDEX_NAME "__lance_mem_wal"
bool index_is_system(const Pb__Index *index);
/* The index with that uuid, or NULL. */
Pb__Index *indices_find(const Pb__IndexSection *indices, const Pb__Uuid *uuid);
/* A private copy of the fragments that it covers; NULL if that is unknown. */
MUST_USE enum status index_coverage(struct arena *arena, const Pb__Index *index, rowset **out,
                                    struct error *err);
/* The fragments in which `edits` give one of the index's fields other values. */
rowset *index_stale_fragments(struct draft *draft, const Pb__Index *index, const edit_list *edits);

/* Takes fragments out of one index's coverage. */
MUST_USE enum status index_withdraw(struct draft *draft, Pb__Index **index, const rowset *fragments,
                                    struct error *err);
/* After the edits are made: withdraws what they made stale, and drops indices of dropped fields
 * and segments that serve nothing. */
MUST_USE enum status indices_follow_edits(struct draft *draft, struct error *err);
/* With stable row ids, `targets` hold only rows from `sources` in which just the `changed` fields
 * got new values, so indices of other fields cover them too. */
MUST_USE enum status indices_extend(struct draft *draft, const rowset *sources,
                                    const rowset *targets, const uint32_t *changed,
                                    size_t changed_count, struct error *err);
MUST_USE enum status indices_follow_rewrite(struct draft *draft, const Pb__Rewrite *rewrite,
                                            struct error *err);
/* Checks an index that the commit brings: its fields, its coverage and its files. */
MUST_USE enum status index_check_new(struct draft *draft, const Pb__Index *index,
                                     struct error *err);
