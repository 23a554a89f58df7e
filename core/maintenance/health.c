#include "core/maintenance/health.h"

#include "core/format/features.h"
#include "core/format/index_list.h"
#include "core/policy/rules.h"

enum {
    /* An idle table accepts a smaller gain. The gain stays above 1, because a table that gets one
     * append an hour is idle after each of them. */
    idle_growth = 2,
    idle_fragments_min = 4,
    /* An index segment is full when it covers this many full fragments. */
    segment_fragments = 128,
    /* An index is extended by about this many full fragments at a time. */
    extension_fragments = 16,
};

const char *work_name(enum work work)
{
    static const char *const names[WORK_COUNT] = {"compact", "remove_deleted", "index"};
    return names[work];
}

static uint64_t live_rows(const struct fragment_entry *entry)
{
    return entry->physical_rows - MIN(entry->deleted_rows, entry->physical_rows);
}

/* The candidates are the small and the worn fragments, in id order. */
static enum status count_fragments(struct arena *arena, const struct manifest *version,
                                   const struct upkeep *upkeep, struct health_counts *counts,
                                   piece_list *candidates, struct error *err)
{
    candidates->capacity = version->fragments.totals.count;
    candidates->items = arena_reserve(arena, candidates->capacity * sizeof(struct piece));
    struct fragment_cursor cursor = fragments_from(&version->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        struct piece fragment = {.id = entry->id, .rows = live_rows(entry)};
        uint64_t bytes;
        TRY(fragment_data_bytes(entry, &bytes, err));
        counts->fragments++;
        counts->rows += fragment.rows;
        counts->deleted_rows += entry->deleted_rows;
        counts->data_bytes += bytes;
        if (entry->physical_rows == 0) /* an old writer left it uncounted */
            continue;
        fragment.bytes = (uint64_t)((double)bytes * (double)fragment.rows / entry->physical_rows);
        fragment.fill = MAX((double)fragment.rows / (double)upkeep->target_rows,
                            (double)fragment.bytes / (double)upkeep->target_bytes);
        fragment.is_worn =
            (uint64_t)entry->deleted_rows * 100 > upkeep->deleted_percent * entry->physical_rows;
        counts->small_fragments += piece_is_small(&fragment);
        if (piece_is_small(&fragment) || fragment.is_worn)
            LIST_PUSH(arena, candidates, fragment);
    }
    return STATUS_OK;
}

struct index_tally {
    struct index_health health;
    rowset *covered;     /* NULL if a segment does not say */
    piece_list segments; /* by their positions among the version's */
    piece_list lasting;  /* those that compaction will not replace before long */
};

typedef LIST(struct index_tally *) tally_list;

/* What a version has of some fragments. */
struct covered_rows {
    uint64_t rows;    /* that are live */
    bool has_full;    /* a fragment that is no candidate for compaction */
    bool has_layouts; /* a fragment whose layouts are not the table's usual ones */
};

static struct covered_rows rows_in(const struct manifest *version, const rowset *ids,
                                   const rowset *candidates)
{
    struct covered_rows found = {0};
    /* Each side skips ahead to the other, since a bitmap can name billions of removed fragments. */
    roaring_uint32_iterator_t id;
    roaring_init_iterator(ids, &id);
    while (id.has_value) {
        struct fragment_cursor cursor = fragments_from(&version->fragments, id.current_value);
        const struct fragment_entry *entry = fragments_next(&cursor);
        if (entry == NULL)
            break;
        if (entry->id != id.current_value) {
            roaring_move_uint32_iterator_equalorlarger(&id, entry->id);
            continue;
        }
        found.rows += live_rows(entry);
        found.has_layouts |= entry->has_layouts;
        found.has_full |= !roaring_bitmap_contains(candidates, entry->id);
        roaring_advance_uint32_iterator(&id);
    }
    return found;
}

/* A segment that holds stable row ids goes on covering rows when they are compacted, so a rewrite
 * must take all of its fragments from that segment, or none. */
static void keep_apart(struct arena *arena, piece_list *candidates, const rowset *candidate_ids,
                       const rowset *covered, uint64_t position)
{
    const rowset *common = rowset_common(arena, candidate_ids, covered);
    const uint32_t *ids = rowset_values(arena, common);
    for (size_t i = 0, count = rowset_count(common); i < count; i++) {
        uint64_t *coverage =
            &candidates->items[roaring_bitmap_rank(candidate_ids, ids[i]) - 1].coverage;
        const uint64_t both[] = {*coverage, position};
        *coverage = bytes_hash((struct bytes){(const uint8_t *)both, sizeof(both)});
    }
}

static enum status tally_indices(struct arena *arena, const struct manifest *version,
                                 const struct upkeep *upkeep, piece_list *candidates,
                                 tally_list *tallies, struct error *err)
{
    struct map by_name = {0};
    rowset *candidate_ids = rowset_new(arena);
    for (size_t i = 0; i < candidates->count; i++)
        roaring_bitmap_add(candidate_ids, (uint32_t)candidates->items[i].id);
    for (size_t i = 0; i < version->indices->n_indices; i++) {
        const Pb__Index *index = version->indices->indices[i];
        if (index_is_system(index))
            continue;
        struct index_tally *tally = map_get(&by_name, bytes_of_text(index->name));
        if (tally == NULL) {
            tally = NEW(arena, struct index_tally);
            *tally = (struct index_tally){.health.name = index->name, .covered = rowset_new(arena)};
            map_put(arena, &by_name, bytes_of_text(index->name), tally);
            LIST_PUSH(arena, tallies, tally);
        }
        tally->health.segments++;
        rowset *covered;
        TRY(index_coverage(arena, index, &covered, err));
        if (covered == NULL || index->uuid == NULL || index->uuid->bytes.len != 16) {
            tally->covered = NULL;
            continue;
        }
        if (tally->covered != NULL)
            roaring_bitmap_or_inplace(tally->covered, covered);
        bool follows_rows =
            manifest_has_stable_row_ids(version) && !features_index_holds_addresses(index);
        if (follows_rows)
            keep_apart(arena, candidates, candidate_ids, covered, i);
        struct covered_rows found = rows_in(version, covered, candidate_ids);
        if (found.has_layouts) /* Lance builds a segment from one layout only */
            continue;
        struct piece segment = {.id = i, .rows = found.rows};
        segment.fill = (double)segment.rows / (double)upkeep->target_rows / segment_fragments;
        LIST_PUSH(arena, &tally->segments, segment);
        if (follows_rows || found.has_full)
            LIST_PUSH(arena, &tally->lasting, segment);
    }
    for (size_t i = 0; i < tallies->count; i++) {
        struct index_tally *tally = tallies->items[i];
        const struct fragment_totals *totals = &version->fragments.totals;
        uint64_t rows = totals->physical_rows - MIN(totals->deleted_rows, totals->physical_rows);
        if (tally->covered != NULL)
            tally->health.unindexed_rows =
                rows - MIN(rows, rows_in(version, tally->covered, candidate_ids).rows);
    }
    return STATUS_OK;
}

static void add_due(struct upkeep_plan *plan, enum work work, bool is_large)
{
    plan->due.work |= WORK_BIT(work);
    plan->due.has_large_jobs |= is_large;
    plan->due.has_small_jobs |= !is_large;
}

static void add_index_job(struct arena *arena, struct index_job job, struct upkeep_plan *plan)
{
    if (job.fragment_ids.count + job.segments.count == 0)
        return;
    add_due(plan, WORK_INDEX, job.is_large);
    LIST_PUSH(arena, &plan->index_jobs, job);
}

/* Small fragments get a job of their own. They may be compacted at any moment, and a long job that
 * included them would then have to begin again. */
static void plan_extension(struct arena *arena, const struct manifest *version,
                           const struct upkeep *upkeep, const struct index_tally *tally,
                           const rowset *in_small_jobs, struct upkeep_plan *plan)
{
    struct index_job small = {.name = tally->health.name}, large = small;
    large.is_large = true;
    uint64_t large_rows = 0;
    struct fragment_cursor cursor = fragments_from(&version->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        struct index_job *job = roaring_bitmap_contains(in_small_jobs, entry->id) ? &small : &large;
        if (job->fragment_ids.count == job_fragments_max ||
            (job->is_large && large_rows >= extension_fragments * upkeep->target_rows) ||
            roaring_bitmap_contains(tally->covered, entry->id))
            continue;
        LIST_PUSH(arena, &job->fragment_ids, entry->id);
        large_rows += job->is_large ? live_rows(entry) : 0;
    }
    add_index_job(arena, small, plan);
    add_index_job(arena, large, plan);
}

static void plan_merge(struct arena *arena, const struct manifest *version, const char *name,
                       piece_list *segments, struct tier_rule rule, struct upkeep_plan *plan)
{
    struct index_job job = {.name = name};
    size_t merged = tiers_choose(segments->items, segments->count, rule);
    double fill = 0;
    for (size_t i = 0; i < merged && (fill += segments->items[i].fill) <= 1; i++) {
        const Pb__Index *segment = version->indices->indices[segments->items[i].id];
        LIST_PUSH(arena, &job.segments, uuid_format(arena, segment->uuid->bytes.data));
        job.is_large |= fill_is_large(segments->items[i].fill * segment_fragments);
    }
    add_index_job(arena, job, plan);
}

static void plan_compaction(struct arena *arena, piece_list *candidates, struct tier_rule rule,
                            struct upkeep_plan *plan)
{
    plan->compactions = tiers_plan(arena, candidates, rule);
    for (size_t i = 0; i < plan->compactions.count; i++) {
        const struct compaction_job *job = &plan->compactions.items[i];
        if (job->fragment_ids.count > 1)
            add_due(plan, WORK_COMPACT, job->is_large);
        if (job->has_worn)
            add_due(plan, WORK_REMOVE_DELETED, job->is_large);
    }
}

static bool allows(const struct policy *policy, enum operation operation)
{
    return policy == NULL || (policy->denied.operations >> operation & 1) == 0 ||
           rule_warns(policy, RULE_DENY_OPERATIONS);
}

enum status health_of(struct arena *arena, const struct manifest *version,
                      const struct policy *policy, struct health *out, struct error *err)
{
    const struct upkeep upkeep = policy_upkeep(policy);
    piece_list candidates = {0};
    tally_list tallies = {0};
    *out = (struct health){0};
    if (__builtin_add_overflow(manifest_time_ns(version), (int64_t)upkeep.idle_ms * 1000000,
                               &out->idle_ns))
        out->idle_ns = INT64_MAX;
    TRY(count_fragments(arena, version, &upkeep, &out->counts, &candidates, err));
    TRY(tally_indices(arena, version, &upkeep, &candidates, &tallies, err));
    for (size_t i = 0; i < tallies.count; i++) {
        const struct index_health *index = &tallies.items[i]->health;
        out->counts.unindexed_rows = MAX(out->counts.unindexed_rows, index->unindexed_rows);
        LIST_PUSH(arena, &out->indices, *index);
    }

    struct error refusal;
    if (features_check_write(version->header, FEATURES_ALL, &refusal) != STATUS_OK)
        out->obstacle = arena_strdup(arena, refusal.message);
    if (upkeep.off || out->obstacle != NULL)
        return STATUS_OK;
    struct tier_rule busy = {upkeep.small_fragments, (double)upkeep.small_fragments, true},
                     idle = {MIN(upkeep.small_fragments, idle_fragments_min), idle_growth, false};
    if (allows(policy, OPERATION_REWRITE)) {
        plan_compaction(arena, &candidates, busy, &out->busy);
        plan_compaction(arena, &candidates, idle, &out->idle);
    }
    if (tallies.count == 0 || !allows(policy, OPERATION_CREATE_INDEX))
        return STATUS_OK;
    rowset *in_small_jobs = rowset_new(arena);
    for (size_t i = 0; i < candidates.count; i++) {
        if (!fill_is_large(candidates.items[i].fill))
            roaring_bitmap_add(in_small_jobs, (uint32_t)candidates.items[i].id);
    }
    idle.pieces_min = 2;
    for (size_t i = 0; i < tallies.count; i++) {
        struct index_tally *tally = tallies.items[i];
        if (tally->health.unindexed_rows >= upkeep.unindexed_rows)
            plan_extension(arena, version, &upkeep, tally, in_small_jobs, &out->busy);
        if (tally->health.unindexed_rows > 0)
            plan_extension(arena, version, &upkeep, tally, in_small_jobs, &out->idle);
        plan_merge(arena, version, tally->health.name, &tally->lasting, busy, &out->busy);
        plan_merge(arena, version, tally->health.name, &tally->segments, idle, &out->idle);
    }
    return STATUS_OK;
}
