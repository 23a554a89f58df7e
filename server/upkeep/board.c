/* Every change to a table, and every reading of one, takes a tick from one counter. A reading
 * replaces an entry only if it began after the reading that the entry has, and an entry is out of
 * date while its last change has a later tick than its reading. So surveys, requests and commits
 * may overlap in any way. */
#include "server/upkeep/board.h"

#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/catalog/listing.h"
#include "server/metrics.h"
#include "server/table/tables.h"
#include "server/table_metrics.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum {
    recheck_ms = 1000,
    survey_threads = 16,
    tables_per_page = 1000,
    /* A survey goes past a table that is out of reach, but not through a store that is down. */
    failures_in_a_row_max = 2 * survey_threads,
    survey_pause_ms_min = 10000,
    /* The pause after a survey, or a recheck, is at least this many times as long as it took. */
    pause_factor = 20,
};

struct entry {
    uint64_t read_tick, changed_tick;
    bool needs_storage; /* the cache of tables may not know of the change */
    struct health_counts counts;
    struct due due_busy, due_idle;
    int64_t idle_ns;
    UT_hash_handle hh;
    char id[];
};

struct board {
    const struct service *service;
    struct table_watch watch;
    struct background *rechecks, *surveys;
    int64_t recheck_after_ns; /* used by the thread of `rechecks` alone */
    atomic_bool is_ending;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t survey_ended;
    struct entry *entries;
    uint64_t tick;
    /* A survey is needed that begins after `wanted_tick`. The last one began at `begun_tick`, and
     * the last that has ended at `ended_tick`. */
    uint64_t wanted_tick, begun_tick, ended_tick;
    int64_t survey_expires_ns; /* on the monotonic clock */
    bool survey_failed;
};

uint64_t board_tick(struct board *board)
{
    pthread_mutex_lock(&board->lock);
    uint64_t tick = ++board->tick;
    pthread_mutex_unlock(&board->lock);
    return tick;
}

/* Under the lock. */
static struct entry *entry_of(struct board *board, const char *id)
{
    struct entry *entry;
    HASH_FIND_STR(board->entries, id, entry);
    if (entry == NULL) {
        entry = heap_alloc(1, sizeof(*entry) + strlen(id) + 1);
        memcpy(entry->id, id, strlen(id) + 1);
        HASH_ADD_KEYPTR(hh, board->entries, entry->id, strlen(entry->id), entry);
    }
    return entry;
}

static void remove_entry(struct board *board, struct entry *entry)
{
    HASH_DEL(board->entries, entry);
    free(entry);
}

static struct due due_at(const struct entry *entry, int64_t now_ns)
{
    return now_ns >= entry->idle_ns ? entry->due_idle : entry->due_busy;
}

void board_note(struct board *board, uint64_t tick, const char *table, const struct health *health)
{
    pthread_mutex_lock(&board->lock);
    struct entry *entry = entry_of(board, table);
    if (health != NULL && tick > entry->read_tick) {
        entry->read_tick = tick;
        entry->needs_storage &= entry->changed_tick > tick;
        entry->counts = health->counts;
        entry->due_busy = health->busy.due;
        entry->due_idle = health->idle.due;
        entry->idle_ns = health->idle_ns;
        table_metrics_note_health(table, &health->counts);
    } else if (health == NULL && tick > MAX(entry->read_tick, entry->changed_tick)) {
        remove_entry(board, entry);
    }
    pthread_mutex_unlock(&board->lock);
    background_wake(board->rechecks, recheck_ms);
}

static void note_change(struct board *board, const char *table, bool needs_storage)
{
    pthread_mutex_lock(&board->lock);
    struct entry *entry = entry_of(board, table);
    entry->changed_tick = ++board->tick;
    entry->needs_storage |= needs_storage;
    pthread_mutex_unlock(&board->lock);
    background_wake(board->rechecks, recheck_ms);
}

static void on_change(void *context, const struct object_id *id, const char *branch,
                      const struct snapshot *snapshot)
{
    (void)snapshot;
    if (branch == NULL)
        note_change(context, id->text, false);
}

void board_doubt(struct board *board, const struct object_id *id, bool is_table)
{
    pthread_mutex_lock(&board->lock);
    struct entry *entry = NULL;
    if (is_table)
        HASH_FIND_STR(board->entries, id->text, entry);
    else
        board->wanted_tick = ++board->tick;
    /* Until a list is asked for, nothing would ever remove the entry of a table that is gone. */
    bool matters = is_table && board->begun_tick != 0;
    if (entry != NULL && !matters)
        remove_entry(board, entry);
    pthread_mutex_unlock(&board->lock);
    if (matters)
        note_change(board, id->text, true);
}

enum source { FROM_CACHE, FROM_CACHE_OR_STORAGE, FROM_STORAGE };

/* It leaves the cache of tables as it is, so that a survey does not push the busy tables out. A
 * table that cannot be read counts as having nothing due. */
static enum status read_table(struct board *board, const char *table, enum source source)
{
    struct arena *arena = arena_new();
    struct object_id id;
    struct snapshot snapshot = {0};
    struct health health;
    struct error err;
    uint64_t tick = board_tick(board);
    enum status status = object_id_parse(arena, table, NULL, &id, &err);
    if (status == STATUS_OK)
        snapshot = tables_peek(board->service->tables, &id);
    bool is_known = source != FROM_STORAGE && snapshot.head != NULL;
    if (status == STATUS_OK && !is_known && source != FROM_CACHE)
        status = snapshot_refresh(board->service->store, &id, NULL, &snapshot, NULL, &err);
    if (status == STATUS_OK && snapshot.head != NULL)
        status = health_of(arena, snapshot.head, snapshot.binding->policy, &health, &err);
    if (status != STATUS_UNAVAILABLE && (is_known || source != FROM_CACHE))
        board_note(board, tick, table,
                   status == STATUS_OK && snapshot.head != NULL ? &health : NULL);
    snapshot_release(&snapshot);
    arena_free(arena);
    return status;
}

/* Reads the tables whose entries are out of date. False if some are left. */
static bool catch_up(struct board *board, bool may_ask_storage, int64_t deadline_ns)
{
    struct arena *arena = arena_new();
    text_list changed[2] = {0}; /* by `needs_storage` */
    pthread_mutex_lock(&board->lock);
    for (const struct entry *entry = board->entries; entry != NULL; entry = entry->hh.next) {
        if (entry->changed_tick > entry->read_tick)
            LIST_PUSH(arena, &changed[entry->needs_storage], arena_strdup(arena, entry->id));
    }
    pthread_mutex_unlock(&board->lock);

    size_t count = changed[false].count + (may_ask_storage ? changed[true].count : 0), done = 0;
    for (size_t i = 0; i < count && system_monotonic_ns() < deadline_ns; i++) {
        enum status status =
            i < changed[false].count
                ? read_table(board, changed[false].items[i],
                             may_ask_storage ? FROM_CACHE_OR_STORAGE : FROM_CACHE)
                : read_table(board, changed[true].items[i - changed[false].count], FROM_STORAGE);
        done += status != STATUS_UNAVAILABLE;
    }
    arena_free(arena);
    return done == count;
}

/* Keeps the metrics current, from memory alone, so that they show when no worker is running. */
static uint64_t recheck(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct board *board = context;
    int64_t began_ns = system_monotonic_ns();
    if (began_ns < board->recheck_after_ns)
        return system_ms_until(board->recheck_after_ns);
    catch_up(board, false, began_ns + NS_PER_SECOND);
    int64_t ended_ns = system_monotonic_ns(), now_ns = system_now_ns(), next_ns = INT64_MAX;
    board->recheck_after_ns = ended_ns + (ended_ns - began_ns) * pause_factor;

    uint64_t due_tables[WORK_COUNT] = {0};
    pthread_mutex_lock(&board->lock);
    for (const struct entry *entry = board->entries; entry != NULL; entry = entry->hh.next) {
        for (enum work work = 0; work < WORK_COUNT; work++)
            due_tables[work] += (due_at(entry, now_ns).work & WORK_BIT(work)) != 0;
        if (entry->idle_ns > now_ns && entry->due_idle.work != entry->due_busy.work)
            next_ns = MIN(next_ns, entry->idle_ns);
    }
    pthread_mutex_unlock(&board->lock);
    metrics_due_tables(due_tables);
    return next_ns == INT64_MAX ? BACKGROUND_IDLE
                                : (uint64_t)(next_ns - now_ns) / NS_PER_MS + recheck_ms;
}

/* One page of a survey, which several threads work through. */
struct survey_page {
    struct board *board;
    const id_list *tables;
    atomic_size_t next, failures, failures_in_a_row;
};

static bool gives_up(const struct survey_page *page)
{
    return page->board->is_ending || page->failures_in_a_row >= failures_in_a_row_max;
}

static void survey_tables(void *argument)
{
    struct survey_page *page = argument;
    for (size_t i; !gives_up(page) && (i = page->next++) < page->tables->count;) {
        const char *table = page->tables->items[i].text;
        if (read_table(page->board, table, FROM_STORAGE) == STATUS_UNAVAILABLE) {
            page->failures++;
            page->failures_in_a_row++;
        } else if (!gives_up(page)) {
            page->failures_in_a_row = 0;
        }
    }
}

static enum status survey_all(struct board *board, struct arena *arena, struct error *err)
{
    struct object_id root, after;
    TRY(object_id_parse(arena, "$", NULL, &root, err));
    enum status status = STATUS_OK;
    size_t failures = 0;
    for (bool more = true, is_first = true; more && status == STATUS_OK; is_first = false) {
        struct arena *scratch = arena_new();
        struct listing listing = {
            .after = is_first ? NULL : &after, .limit = tables_per_page, .recursive = true};
        status = listing_tables(board->service->store, scratch, &root, &listing, err);
        struct survey_page page = {.board = board, .tables = &listing.found};
        struct pool *pool = pool_new(survey_threads);
        for (size_t i = 0; status == STATUS_OK && i < MIN(listing.found.count, survey_threads); i++)
            pool_submit(pool, survey_tables, &page);
        pool_free(pool);
        failures += page.failures;
        if (gives_up(&page))
            status = error_set(err, STATUS_UNAVAILABLE, "storage keeps failing");
        more = status == STATUS_OK && listing.more;
        if (more)
            status = object_id_parse(arena, listing.found.items[listing.found.count - 1].text, NULL,
                                     &after, err);
        arena_free(scratch);
    }
    if (status == STATUS_OK && failures > 0)
        return error_set(err, STATUS_UNAVAILABLE, "%zu tables could not be read", failures);
    return status;
}

static uint64_t survey(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct board *board = context;
    pthread_mutex_lock(&board->lock);
    bool is_wanted = board->wanted_tick > board->begun_tick;
    uint64_t tick = board->begun_tick = is_wanted ? ++board->tick : board->begun_tick;
    pthread_mutex_unlock(&board->lock);
    if (!is_wanted)
        return BACKGROUND_IDLE;

    int64_t began_ns = system_monotonic_ns();
    struct arena *arena = arena_new();
    struct error err;
    bool failed = survey_all(board, arena, &err) != STATUS_OK;
    arena_free(arena);
    if (failed && !board->is_ending)
        log_line(LOG_LEVEL_WARN, NULL, "the search for tables that need upkeep is incomplete: %s",
                 err.message);

    int64_t now_ns = system_monotonic_ns();
    pthread_mutex_lock(&board->lock);
    for (struct entry *entry = board->entries, *next; !failed && entry != NULL; entry = next) {
        next = entry->hh.next;
        if (MAX(entry->read_tick, entry->changed_tick) < tick)
            remove_entry(board, entry);
    }
    board->ended_tick = tick;
    board->survey_failed = failed;
    board->survey_expires_ns = now_ns + MAX((int64_t)survey_pause_ms_min * NS_PER_MS,
                                            (now_ns - began_ns) * (failed ? 1 : pause_factor));
    pthread_cond_broadcast(&board->survey_ended);
    pthread_mutex_unlock(&board->lock);
    background_wake(board->rechecks, 0);
    return BACKGROUND_IDLE;
}

static bool await_survey(struct board *board, bool fresh, int64_t deadline_ns)
{
    pthread_mutex_lock(&board->lock);
    bool is_old =
        board->begun_tick == board->ended_tick && system_monotonic_ns() >= board->survey_expires_ns;
    if (fresh || is_old)
        board->wanted_tick = ++board->tick;
    uint64_t wanted = board->wanted_tick;
    if (wanted > board->begun_tick)
        background_wake(board->surveys, 0);
    while (board->ended_tick < wanted && !board->is_ending &&
           system_wait_until(&board->survey_ended, &board->lock, deadline_ns))
        continue;
    bool is_complete = board->ended_tick > wanted && !board->survey_failed;
    pthread_mutex_unlock(&board->lock);
    return is_complete;
}

struct due_list board_list(struct board *board, struct arena *arena, bool fresh, uint64_t wait_ms)
{
    int64_t deadline_ns = system_monotonic_ns() + (int64_t)wait_ms * NS_PER_MS;
    struct due_list list = {.is_complete = await_survey(board, fresh, deadline_ns)};
    list.is_complete &= catch_up(board, true, deadline_ns + NS_PER_SECOND);
    int64_t now_ns = system_now_ns();
    pthread_mutex_lock(&board->lock);
    for (const struct entry *entry = board->entries; entry != NULL; entry = entry->hh.next) {
        if (due_at(entry, now_ns).work != 0)
            LIST_PUSH(arena, &list.tables,
                      (struct due_table){arena_strdup(arena, entry->id), due_at(entry, now_ns),
                                         entry->counts});
    }
    pthread_mutex_unlock(&board->lock);
    return list;
}

struct board *board_open(const struct service *service)
{
    struct board *board = heap_alloc(1, sizeof(*board));
    board->service = service;
    pthread_mutex_init(&board->lock, NULL);
    pthread_cond_init(&board->survey_ended, NULL);
    board->rechecks = background_start(recheck, board, BACKGROUND_IDLE);
    board->surveys = background_start(survey, board, BACKGROUND_IDLE);
    board->watch = (struct table_watch){.changed = on_change, .context = board};
    tables_watch(service->tables, &board->watch);
    return board;
}

void board_end_waits(struct board *board)
{
    pthread_mutex_lock(&board->lock);
    board->is_ending = true;
    pthread_cond_broadcast(&board->survey_ended);
    pthread_mutex_unlock(&board->lock);
}

void board_close(struct board *board)
{
    board_end_waits(board);
    tables_unwatch(board->service->tables, &board->watch);
    background_free(board->surveys);
    background_free(board->rechecks);
    struct entry *entry = board->entries;
    HASH_CLEAR(hh, board->entries);
    for (struct entry *next; entry != NULL; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
    pthread_cond_destroy(&board->survey_ended);
    pthread_mutex_destroy(&board->lock);
    free(board);
}
