#include "api/health_json.h"

#include "core/policy/rules.h"

#include <inttypes.h>

/* Of each size. A worker asks again when it has done them. */
enum { jobs_shown_max = 64 };

json_t *health_summary_to_json(const struct health_counts *counts, struct due due)
{
    json_t *names = json_array();
    for (enum work work = 0; work < WORK_COUNT; work++) {
        if ((due.work & WORK_BIT(work)) != 0)
            json_array_append_new(names, json_string(work_name(work)));
    }
    return json_pack("{s:o, s:b, s:b, s:o, s:o, s:o, s:o, s:o, s:o}", "due", names, "small_jobs",
                     due.has_small_jobs, "large_jobs", due.has_large_jobs, "fragments",
                     json_u64(counts->fragments), "small_fragments",
                     json_u64(counts->small_fragments), "rows", json_u64(counts->rows),
                     "deleted_rows", json_u64(counts->deleted_rows), "unindexed_rows",
                     json_u64(counts->unindexed_rows), "data_bytes", json_u64(counts->data_bytes));
}

static json_t *thresholds_to_json(const struct upkeep *upkeep)
{
    if (upkeep->off)
        return json_string("off");
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "target_rows", json_u64(upkeep->target_rows),
                     "target_bytes", json_u64(upkeep->target_bytes), "small_fragments",
                     json_u64(upkeep->small_fragments), "deleted_percent",
                     json_u64(upkeep->deleted_percent), "unindexed_rows",
                     json_u64(upkeep->unindexed_rows), "idle",
                     json_sprintf("%" PRIu64 "s", upkeep->idle_ms / 1000));
}

static json_t *ids_to_json(const u64_list *ids)
{
    json_t *array = json_array();
    for (size_t i = 0; i < ids->count; i++)
        json_array_append_new(array, json_u64(ids->items[i]));
    return array;
}

static json_t *compactions_to_json(const struct upkeep_plan *plan)
{
    json_t *jobs = json_array();
    size_t shown[2] = {0}; /* by `is_large` */
    for (size_t i = 0; i < plan->compactions.count; i++) {
        const struct compaction_job *job = &plan->compactions.items[i];
        if (shown[job->is_large]++ >= jobs_shown_max)
            continue;
        json_array_append_new(jobs, json_pack("{s:o, s:o, s:o, s:b}", "fragment_ids",
                                              ids_to_json(&job->fragment_ids), "rows",
                                              json_u64(job->rows), "bytes", json_u64(job->bytes),
                                              "large", job->is_large));
    }
    return jobs;
}

static json_t *index_jobs_to_json(const struct upkeep_plan *plan)
{
    json_t *jobs = json_array();
    for (size_t i = 0; i < plan->index_jobs.count; i++) {
        const struct index_job *job = &plan->index_jobs.items[i];
        json_t *uuids = json_array();
        for (size_t j = 0; j < job->segments.count; j++)
            json_array_append_new(uuids, json_text(job->segments.items[j]));
        json_array_append_new(jobs, json_pack("{s:o, s:o, s:o, s:b}", "name", json_text(job->name),
                                              "fragment_ids", ids_to_json(&job->fragment_ids),
                                              "segments", uuids, "large", job->is_large));
    }
    return jobs;
}

json_t *health_to_json(const struct health *health, const struct policy *policy, int64_t now_ns)
{
    const struct upkeep_plan *plan = now_ns >= health->idle_ns ? &health->idle : &health->busy;
    const struct upkeep upkeep = policy_upkeep(policy);
    json_t *body = health_summary_to_json(&health->counts, plan->due), *indices = json_array();
    for (size_t i = 0; i < health->indices.count; i++) {
        const struct index_health *index = &health->indices.items[i];
        json_array_append_new(indices,
                              json_pack("{s:o, s:o, s:o}", "name", json_text(index->name),
                                        "segments", json_u64(index->segments), "unindexed_rows",
                                        json_u64(index->unindexed_rows)));
    }
    json_object_set_new(body, "indices", indices);
    json_object_set_new(body, "upkeep", thresholds_to_json(&upkeep));
    json_object_set_new(body, "compactions", compactions_to_json(plan));
    json_object_set_new(body, "index_jobs", index_jobs_to_json(plan));
    return body;
}
