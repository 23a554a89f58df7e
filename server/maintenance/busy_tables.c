#include "server/maintenance/busy_tables.h"

#include "server/base/system.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* With four cleanups in each retention period, history is at most a quarter longer than asked. */
enum { turns_per_period = 4, gap_ms_min = 5000 };

/* Times are on the monotonic clock. */
struct busy_table {
    int64_t changed_ns, turn_ns, gap_ns;
    UT_hash_handle hh;
    char id[];
};

struct busy_tables {
    uint64_t interval_ms;
    pthread_mutex_t lock;
    struct busy_table *by_id;
};

struct busy_tables *busy_tables_new(uint64_t interval_ms)
{
    struct busy_tables *tables = heap_alloc(1, sizeof(*tables));
    tables->interval_ms = interval_ms;
    pthread_mutex_init(&tables->lock, NULL);
    return tables;
}

void busy_tables_free(struct busy_tables *tables)
{
    struct busy_table *table = tables->by_id;
    HASH_CLEAR(hh, tables->by_id);
    for (struct busy_table *next; table != NULL; table = next) {
        next = table->hh.next;
        free(table);
    }
    pthread_mutex_destroy(&tables->lock);
    free(tables);
}

uint64_t busy_tables_note(struct busy_tables *tables, const char *id,
                          const struct retention *retention)
{
    uint64_t gap_ms = MAX(retention->older_than_ms / turns_per_period, (uint64_t)gap_ms_min);
    if (gap_ms >= tables->interval_ms)
        return UINT64_MAX;
    struct busy_table *table;
    pthread_mutex_lock(&tables->lock);
    HASH_FIND_STR(tables->by_id, id, table);
    if (table == NULL) {
        table = heap_alloc(1, sizeof(*table) + strlen(id) + 1);
        memcpy(table->id, id, strlen(id) + 1);
        table->turn_ns = INT64_MAX;
        HASH_ADD_KEYPTR(hh, tables->by_id, table->id, strlen(table->id), table);
    }
    table->changed_ns = system_monotonic_ns();
    table->gap_ns = (int64_t)gap_ms * NS_PER_MS;
    bool is_sooner = table->changed_ns + table->gap_ns < table->turn_ns;
    if (is_sooner)
        table->turn_ns = table->changed_ns + table->gap_ns;
    pthread_mutex_unlock(&tables->lock);
    return is_sooner ? gap_ms : UINT64_MAX;
}

size_t busy_tables_take(struct busy_tables *tables, struct arena *arena, struct map *out)
{
    size_t count = 0;
    int64_t now_ns = system_monotonic_ns();
    pthread_mutex_lock(&tables->lock);
    for (struct busy_table *table = tables->by_id, *next; table != NULL; table = next) {
        next = table->hh.next;
        if (table->turn_ns > now_ns)
            continue;
        map_put(arena, out, bytes_of_text(arena_strdup(arena, table->id)), tables);
        count++;
        /* Versions and files go on expiring after the last commit, so the turns only thin out. */
        int64_t gap_ns = MAX(table->gap_ns, (now_ns - table->changed_ns) / turns_per_period);
        table->turn_ns = now_ns + gap_ns;
        if ((uint64_t)gap_ns / NS_PER_MS >= tables->interval_ms) {
            HASH_DEL(tables->by_id, table);
            free(table);
        }
    }
    pthread_mutex_unlock(&tables->lock);
    return count;
}

uint64_t busy_tables_wait_ms(struct busy_tables *tables)
{
    int64_t turn_ns = INT64_MAX;
    pthread_mutex_lock(&tables->lock);
    for (const struct busy_table *table = tables->by_id; table != NULL; table = table->hh.next)
        turn_ns = MIN(turn_ns, table->turn_ns);
    pthread_mutex_unlock(&tables->lock);
    return turn_ns == INT64_MAX ? UINT64_MAX : system_ms_until(turn_ns);
}
