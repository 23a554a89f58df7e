#include "server/table_metrics.h"

#include "server/base/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* A table gives up its label only after so long, so that busy tables do not take turns. */
enum { idle_s_min = 3600 };

/* The counters come first, and the gauges that only a table's health gives come last. */
enum series {
    SERIES_COMMITS,
    SERIES_REFUSALS,
    SERIES_FRAGMENTS,
    SERIES_SMALL_FRAGMENTS,
    SERIES_DELETED_ROWS,
    SERIES_UNINDEXED_ROWS,
    SERIES_DATA_BYTES,
    SERIES_COUNT,
};

struct row {
    uint64_t values[SERIES_COUNT];
    bool has_health;
    int64_t active_ns;
    UT_hash_handle hh;
    char table[];
};

static size_t rows_max;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static struct row *rows;                                 /* the least recently active first */
static uint64_t unlabelled[SERIES_FRAGMENTS];

void table_metrics_open(size_t tables_max)
{
    rows_max = tables_max;
}

void table_metrics_close(void)
{
    struct row *row = rows;
    HASH_CLEAR(hh, rows);
    for (struct row *next; row != NULL; row = next) {
        next = row->hh.next;
        free(row);
    }
}

bool table_metrics_are_on(void)
{
    return rows_max > 0;
}

/* A row that is not in the hash table, or NULL if there is no room. Under the lock. */
static struct row *take_row(const char *table, struct row *found, int64_t now_ns)
{
    bool is_full = found == NULL && HASH_COUNT(rows) >= rows_max;
    if (is_full && (rows == NULL || now_ns - rows->active_ns < (int64_t)idle_s_min * NS_PER_SECOND))
        return NULL;
    struct row *leaving = is_full ? rows : found;
    if (leaving != NULL)
        HASH_DEL(rows, leaving);
    if (found != NULL)
        return found;
    free(leaving);
    struct row *row = heap_alloc(1, sizeof(*row) + strlen(table) + 1);
    memcpy(row->table, table, strlen(table) + 1);
    return row;
}

void table_metrics_note(const char *table, size_t commits, size_t refusals,
                        const struct manifest *head)
{
    struct row *row;
    pthread_mutex_lock(&lock);
    HASH_FIND_STR(rows, table, row);
    if (commits + refusals > 0) {
        int64_t now_ns = system_monotonic_ns();
        row = take_row(table, row, now_ns);
        uint64_t *values = row != NULL ? row->values : unlabelled;
        values[SERIES_COMMITS] += commits;
        values[SERIES_REFUSALS] += refusals;
        if (row != NULL) {
            row->active_ns = now_ns;
            HASH_ADD_KEYPTR(hh, rows, row->table, strlen(row->table), row);
        }
    }
    if (row != NULL && head != NULL)
        row->values[SERIES_FRAGMENTS] = head->fragments.totals.count;
    pthread_mutex_unlock(&lock);
}

void table_metrics_note_health(const char *table, const struct health_counts *counts)
{
    struct row *row;
    pthread_mutex_lock(&lock);
    HASH_FIND_STR(rows, table, row);
    if (row != NULL) {
        row->has_health = true;
        row->values[SERIES_SMALL_FRAGMENTS] = counts->small_fragments;
        row->values[SERIES_DELETED_ROWS] = counts->deleted_rows;
        row->values[SERIES_UNINDEXED_ROWS] = counts->unindexed_rows;
        row->values[SERIES_DATA_BYTES] = counts->data_bytes;
    }
    pthread_mutex_unlock(&lock);
}

struct sample {
    const char *table;
    enum series known; /* the series before this one have a value */
    uint64_t values[SERIES_COUNT];
};

struct bytes table_metrics_render(struct arena *arena,
                                  bool (*visible)(void *context, const char *table), void *context)
{
    static const char *const kinds[SERIES_COUNT][3] = {
        {"table_commits_total", "counter", "Commits that landed in the table."},
        {"table_refusals_total", "counter", "Commits to the table that were refused or failed."},
        {"table_fragments", "gauge", "Fragments in the newest version of main that was seen."},
        {"table_small_fragments", "gauge", "Fragments of main below half of the target size."},
        {"table_deleted_rows", "gauge", "Deleted rows that are still in the files of main."},
        {"table_unindexed_rows", "gauge", "Rows of main that its least complete index lacks."},
        {"table_data_bytes", "gauge", "Size of the data files of main."},
    };
    LIST(struct sample) samples = {0};
    pthread_mutex_lock(&lock);
    struct sample rest = {
        NULL, SERIES_FRAGMENTS, {unlabelled[SERIES_COMMITS], unlabelled[SERIES_REFUSALS]}};
    for (const struct row *row = rows; row != NULL; row = row->hh.next) {
        struct sample sample = {.table = arena_strdup(arena, row->table),
                                .known = row->has_health ? SERIES_COUNT : SERIES_SMALL_FRAGMENTS};
        memcpy(sample.values, row->values, sizeof(sample.values));
        LIST_PUSH(arena, &samples, sample);
    }
    pthread_mutex_unlock(&lock);
    LIST_PUSH(arena, &samples, rest);

    bytes_list lines = {0};
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        const char *const *kind = kinds[series];
        LIST_PUSH(arena, &lines,
                  bytes_of_text(arena_printf(
                      arena, "# HELP lance_commitd_%s %s\n# TYPE lance_commitd_%s %s\n", kind[0],
                      kind[2], kind[0], kind[1])));
        for (const struct sample *each = samples.items; each < samples.items + samples.count;
             each++) {
            /* An id holds no quote, backslash or line break, and never "*". */
            if (series < each->known && visible(context, each->table))
                LIST_PUSH(arena, &lines,
                          bytes_of_text(arena_printf(
                              arena, "lance_commitd_%s{table=\"%s\"} %" PRIu64 "\n", kind[0],
                              each->table == NULL ? "*" : each->table, each->values[series])));
        }
    }
    return bytes_join(arena, lines.items, lines.count);
}
