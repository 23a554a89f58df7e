#include "core/maintenance/tiers.h"

#include <stdlib.h>

enum { large_fraction = 32 };

bool piece_is_small(const struct piece *piece)
{
    return piece->fill < 0.5;
}

bool fill_is_large(double fill)
{
    return fill * large_fraction >= 1;
}

static int compare_id(const void *a, const void *b)
{
    return compare_u64(&((const struct piece *)a)->id, &((const struct piece *)b)->id);
}

static int compare_size(const void *a, const void *b)
{
    const struct piece *first = a, *second = b;
    if (first->coverage != second->coverage)
        return compare_u64(&first->coverage, &second->coverage);
    if (first->fill != second->fill)
        return first->fill < second->fill ? -1 : 1;
    return compare_id(a, b);
}

size_t tiers_choose(struct piece *pieces, size_t count, struct tier_rule rule)
{
    if (count > 1)
        qsort(pieces, count, sizeof(*pieces), compare_size);
    size_t chosen = 0;
    double fill = 0;
    for (size_t i = 0; i < count && piece_is_small(&pieces[i]); i++) {
        fill += pieces[i].fill;
        /* Pieces of one tier are rarely quite equal, so seven eighths of the growth will do. */
        bool grows = i + 1 >= rule.pieces_min && fill >= pieces[i].fill * rule.growth * 7 / 8;
        if (grows || fill >= 1)
            chosen = i + 1;
    }
    return chosen;
}

static void add_job(struct arena *arena, const struct piece *fragments, size_t count,
                    compaction_job_list *jobs)
{
    struct compaction_job job = {0};
    for (size_t i = 0; i < count; i++) {
        LIST_PUSH(arena, &job.fragment_ids, fragments[i].id);
        job.rows += fragments[i].rows;
        job.bytes += fragments[i].bytes;
        job.is_large |= fill_is_large(fragments[i].fill);
        job.has_worn |= fragments[i].is_worn;
    }
    if (count > 1 || job.has_worn)
        LIST_PUSH(arena, jobs, job);
}

/* Takes the tier and the worn fragments, and cuts them in table order into jobs that each fill at
 * most one fragment. */
static void plan_class(struct arena *arena, struct piece *fragments, size_t count,
                       struct tier_rule rule, compaction_job_list *jobs)
{
    size_t chosen = tiers_choose(fragments, count, rule), start = 0;
    for (size_t i = chosen; i < count; i++) {
        if (fragments[i].is_worn) {
            struct piece other = fragments[chosen];
            fragments[chosen++] = fragments[i];
            fragments[i] = other;
        }
    }
    qsort(fragments, chosen, sizeof(*fragments), compare_id);
    double fill = 0;
    for (size_t i = 0; i < chosen; i++) {
        if (fill + fragments[i].fill > 1 || i - start == job_fragments_max) {
            add_job(arena, fragments + start, i - start, jobs);
            start = i;
            fill = 0;
        }
        fill += fragments[i].fill;
    }
    add_job(arena, fragments + start, chosen - start, jobs);
}

compaction_job_list tiers_plan(struct arena *arena, piece_list *fragments, struct tier_rule rule)
{
    compaction_job_list jobs = {0};
    struct piece *pieces = fragments->items;
    if (fragments->count > 1)
        qsort(pieces, fragments->count, sizeof(*pieces), compare_size);
    for (size_t start = 0, end = 0; start < fragments->count; start = end) {
        while (
            end < fragments->count && pieces[end].coverage == pieces[start].coverage &&
            (!rule.by_size || fill_is_large(pieces[end].fill) == fill_is_large(pieces[start].fill)))
            end++;
        plan_class(arena, pieces + start, end - start, rule, &jobs);
    }
    return jobs;
}
