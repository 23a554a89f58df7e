/* Which small fragments, or small segments of an index, are worth joining. Any thread.
 *
 * They are joined only when together they are several times as large as the largest of them, or
 * make a full one. Every rewrite therefore multiplies the size of a row's fragment, which bounds
 * how often the row is rewritten before it lies in a full one. Only deletions make a full fragment
 * due again. */
#pragma once

#include "core/base/bytes.h"

/* A job has to finish in seconds on a busy table, and its commit lists every fragment. */
enum { job_fragments_max = 1000 };

/* A fragment or a segment. */
struct piece {
    uint64_t id, rows, bytes;
    double fill;       /* 1 for a full one */
    bool is_worn;      /* so many of its rows are deleted that it is rewritten in any case */
    uint64_t coverage; /* fragments can be joined only if they agree in this */
};

typedef LIST(struct piece) piece_list;

struct tier_rule {
    uint64_t pieces_min;
    double growth;
    /* Keeps the large jobs apart from the small ones. A fragment is then never part of a small job
     * in one plan and of a large one in the next, unless deletions have shrunk it. So small jobs
     * can go on while a large one runs. */
    bool by_size;
};

/* Fragments to rewrite as one. */
struct compaction_job {
    u64_list fragment_ids; /* ascending */
    uint64_t rows, bytes;  /* that are live */
    bool is_large, has_worn;
};

typedef LIST(struct compaction_job) compaction_job_list;

bool piece_is_small(const struct piece *piece);
/* Whether work on that much of a full fragment is a large job. */
bool fill_is_large(double fill);
/* Sorts the pieces by size, and returns how many of the first are worth joining. */
size_t tiers_choose(struct piece *pieces, size_t count, struct tier_rule rule);
/* Jobs that share no fragment, in `arena`. Reorders `fragments`. */
compaction_job_list tiers_plan(struct arena *arena, piece_list *fragments, struct tier_rule rule);
