#include "server/metrics.h"

#include "server/store/store.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { bounds_max = 16, operation_count = OPERATION_UNKNOWN + 1 };

struct histogram {
    const char *name, *help;
    double unit;            /* of an observed value, in the metric's own unit */
    const uint64_t *bounds; /* ascending, and ended by 0 */
    _Atomic uint64_t counts[bounds_max + 1], sum;
};

static const uint64_t microsecond_bounds[] = {250,     500,     1000,     2500,     5000,   10000,
                                              25000,   50000,   100000,   250000,   500000, 1000000,
                                              2500000, 5000000, 10000000, 30000000, 0};
static const uint64_t group_bounds[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 0};
static const uint64_t byte_bounds[] = {1000, 10000, 100000, 1000000, 10000000, 100000000, 0};

static struct histogram commit_duration = {"commit_duration_seconds",
                                           "Time from queueing a commit to its answer.", 1e-6,
                                           .bounds = microsecond_bounds};
static struct histogram request_duration = {"request_duration_seconds",
                                            "Time from a whole HTTP request to its answer.", 1e-6,
                                            .bounds = microsecond_bounds};
static struct histogram group_size_seen = {"group_size", "Commits that share one version.", 1,
                                           .bounds = group_bounds};
static struct histogram manifest_size = {"manifest_size_bytes", "Size of each published manifest.",
                                         1, .bounds = byte_bounds};

static _Atomic uint64_t commits[operation_count], refusals[STATUS_COUNT], replays,
    outside_versions[2];
static _Atomic uint64_t requests[STATUS_COUNT], drops[DROP_CAUSE_COUNT];
static _Atomic uint64_t due_tables[WORK_COUNT];
static _Atomic int64_t queue_depth, connections;

static void observe(struct histogram *histogram, uint64_t value)
{
    size_t bucket = 0;
    while (histogram->bounds[bucket] != 0 && value > histogram->bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

void metrics_commit(enum operation operation, enum status status, bool replayed,
                    int64_t duration_ns)
{
    if (status != STATUS_OK)
        refusals[status]++;
    else if (replayed)
        replays++;
    else
        commits[operation]++;
    observe(&commit_duration, (uint64_t)MAX(duration_ns, 0) / 1000);
}

void metrics_version(size_t group_size, uint64_t manifest_bytes)
{
    observe(&group_size_seen, group_size);
    observe(&manifest_size, manifest_bytes);
}

void metrics_outside_version(bool breaks_policy)
{
    outside_versions[breaks_policy]++;
}

void metrics_due_tables(const uint64_t counts[WORK_COUNT])
{
    for (enum work work = 0; work < WORK_COUNT; work++)
        due_tables[work] = counts[work];
}

void metrics_queue_moved(int64_t by)
{
    queue_depth += by;
}

void metrics_request(enum status status, int64_t duration_ns)
{
    requests[status]++;
    observe(&request_duration, (uint64_t)MAX(duration_ns, 0) / 1000);
}

void metrics_connections_moved(int64_t by)
{
    connections += by;
}

void metrics_connection_dropped(enum drop_cause cause)
{
    drops[cause]++;
}

/* The text so far, and the metric that the next samples belong to. */
struct page {
    FILE *out;
    const char *name, *label;
};

static void begin(struct page *page, const char *type, const char *name, const char *label,
                  const char *help)
{
    page->name = name;
    page->label = label;
    fprintf(page->out, "# HELP lance_commitd_%s %s\n# TYPE lance_commitd_%s %s\n", name, help, name,
            type);
}

static void sample(const struct page *page, const char *label_value, uint64_t value)
{
    fprintf(page->out, "lance_commitd_%s", page->name);
    if (label_value != NULL)
        fprintf(page->out, "{%s=\"%s\"}", page->label, label_value);
    fprintf(page->out, " %" PRIu64 "\n", value);
}

static void render_histogram(struct page *page, const struct histogram *histogram)
{
    const char *name = histogram->name;
    begin(page, "histogram", name, NULL, histogram->help);
    uint64_t total = 0;
    size_t bucket = 0;
    for (; histogram->bounds[bucket] != 0; bucket++) {
        total += histogram->counts[bucket];
        fprintf(page->out, "lance_commitd_%s_bucket{le=\"%.12g\"} %" PRIu64 "\n", name,
                (double)histogram->bounds[bucket] * histogram->unit, total);
    }
    total += histogram->counts[bucket];
    fprintf(page->out, "lance_commitd_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, total);
    fprintf(page->out, "lance_commitd_%s_sum %.15g\n", name,
            (double)histogram->sum * histogram->unit);
    fprintf(page->out, "lance_commitd_%s_count %" PRIu64 "\n", name, total);
}

/* Zeros are shown too: an alert on a counter's increase would miss a series that starts at 1. */
static void render_commits(struct page *page)
{
    begin(page, "counter", "commits_total", "operation", "Commits that landed.");
    for (size_t i = 0; i < operation_count; i++)
        sample(page, operation_name((enum operation)i), commits[i]);
    begin(page, "counter", "refusals_total", "reason", "Commits that were refused or failed.");
    for (size_t i = STATUS_INVALID; i < STATUS_COUNT; i++)
        sample(page, status_reason((enum status)i), refusals[i]);
    begin(page, "counter", "replays_total", NULL, "Repeated commits that got their first answer.");
    sample(page, NULL, replays);
    begin(page, "counter", "outside_versions_total", "breaks_policy",
          "Versions that were written around the daemon.");
    sample(page, "false", outside_versions[false]);
    sample(page, "true", outside_versions[true]);
    begin(page, "gauge", "queue_depth", NULL, "Commits waiting in the tables' queues.");
    sample(page, NULL, (uint64_t)queue_depth);
    render_histogram(page, &commit_duration);
    render_histogram(page, &group_size_seen);
    render_histogram(page, &manifest_size);
}

static void render_http(struct page *page)
{
    static const char *const causes[DROP_CAUSE_COUNT] = {"timeout", "connections", "memory"};
    begin(page, "counter", "requests_total", "reason", "HTTP requests, by how they ended.");
    for (size_t i = 0; i < STATUS_COUNT; i++) {
        if (i != STATUS_NEEDS_INPUTS && i != STATUS_SKIPPED)
            sample(page, status_reason((enum status)i), requests[i]);
    }
    render_histogram(page, &request_duration);
    begin(page, "gauge", "connections", NULL, "Open client connections.");
    sample(page, NULL, (uint64_t)connections);
    begin(page, "counter", "connections_dropped_total", "cause", "Clients that were hung up on.");
    for (size_t i = 0; i < DROP_CAUSE_COUNT; i++)
        sample(page, causes[i], drops[i]);
}

static void render_storage(struct page *page, const struct store *store)
{
    static const char *const verbs[] = {
        [STORE_GET] = "get", [STORE_STAT] = "stat",     [STORE_CREATE] = "create",
        [STORE_PUT] = "put", [STORE_DELETE] = "delete", [STORE_LIST] = "list",
    };
    begin(page, "counter", "storage_calls_total", "verb", "Calls to the disk or to S3.");
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        sample(page, verbs[i], store_call_count(store, (enum store_verb)i));
}

static uint64_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file == NULL)
        return 0;
    const char *second = fgets(line, sizeof(line), file) == NULL ? NULL : strchr(line, ' ');
    fclose(file);
    return second == NULL ? 0 : strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

struct bytes metrics_render(struct arena *arena, const struct store *store)
{
    char *text = NULL;
    size_t length = 0;
    struct page page = {.out = open_memstream(&text, &length)};
    if (page.out == NULL)
        abort();
    render_commits(&page);
    render_http(&page);
    render_storage(&page, store);
    begin(&page, "gauge", "upkeep_due_tables", "work", "Tables that are due for upkeep.");
    for (enum work work = 0; work < WORK_COUNT; work++)
        sample(&page, work_name(work), due_tables[work]);
    begin(&page, "gauge", "resident_memory_bytes", NULL, "Memory that the process occupies.");
    sample(&page, NULL, resident_bytes());
    begin(&page, "gauge", "build_info", "version", "Always 1; the label names the release.");
    sample(&page, COMMITD_VERSION, 1);
    fclose(page.out);
    arena_defer(arena, free, text);
    return (struct bytes){(const uint8_t *)text, length};
}
