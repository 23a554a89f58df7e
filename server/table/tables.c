#include "server/table/tables.h"

#include "server/base/system.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

struct tables {
    struct store *store;
    size_t cache_bytes;
    pthread_mutex_t lock; /* for the rest, and each table's place in the cache */
    struct table *by_name;
    struct table *idle; /* those without users, the least recently used first */
    size_t memory;
    table_observer *observer;
    void *observer_context;
    struct table_watch *watches;
};

struct table {
    struct tables *tables;
    struct arena *arena;
    struct object_id id;
    const char *branch;

    UT_hash_handle hh;
    struct table *prev, *next;
    size_t users, memory;

    pthread_mutex_t lock; /* for the rest */
    struct snapshot snapshot;
    struct winners *winners;
    void *attached;
    size_t attached_memory;
};

struct tables *tables_open(struct store *store, size_t cache_bytes)
{
    struct tables *tables = heap_alloc(1, sizeof(*tables));
    tables->store = store;
    tables->cache_bytes = cache_bytes;
    pthread_mutex_init(&tables->lock, NULL);
    return tables;
}

void tables_observe(struct tables *tables, table_observer *observer, void *context)
{
    pthread_mutex_lock(&tables->lock);
    tables->observer = observer;
    tables->observer_context = context;
    pthread_mutex_unlock(&tables->lock);
}

static void tell_observer(struct tables *tables, const struct object_id *id, const char *branch)
{
    pthread_mutex_lock(&tables->lock);
    if (tables->observer != NULL)
        tables->observer(tables->observer_context, id, branch);
    pthread_mutex_unlock(&tables->lock);
}

void tables_watch(struct tables *tables, struct table_watch *watch)
{
    pthread_mutex_lock(&tables->lock);
    LL_PREPEND(tables->watches, watch);
    pthread_mutex_unlock(&tables->lock);
}

void tables_unwatch(struct tables *tables, struct table_watch *watch)
{
    pthread_mutex_lock(&tables->lock);
    LL_DELETE(tables->watches, watch);
    pthread_mutex_unlock(&tables->lock);
}

static void tell_watches(const struct table *table, const struct snapshot *snapshot)
{
    struct tables *tables = table->tables;
    pthread_mutex_lock(&tables->lock);
    for (const struct table_watch *watch = tables->watches; watch != NULL; watch = watch->next)
        watch->changed(watch->context, &table->id, table->branch, snapshot);
    pthread_mutex_unlock(&tables->lock);
}

static void table_free(struct table *table)
{
    assert(table->users == 0);
    snapshot_release(&table->snapshot);
    free(table->winners);
    pthread_mutex_destroy(&table->lock);
    arena_free(table->arena);
}

/* Unlocks the cache, after taking idle tables out until it fits `bytes_max`. */
static void shrink_and_unlock(struct tables *tables, size_t bytes_max)
{
    struct table *evicted = NULL, *table, *next;
    while (tables->memory > bytes_max && tables->idle != NULL && tables->by_name != NULL) {
        table = tables->idle;
        DL_DELETE(tables->idle, table);
        HASH_DEL(tables->by_name, table);
        tables->memory -= table->memory;
        LL_PREPEND(evicted, table);
    }
    pthread_mutex_unlock(&tables->lock);
    for (table = evicted; table != NULL; table = next) {
        next = table->next;
        table_free(table);
    }
}

void tables_close(struct tables *tables)
{
    pthread_mutex_lock(&tables->lock);
    shrink_and_unlock(tables, 0);
    pthread_mutex_destroy(&tables->lock);
    free(tables);
}

static struct table *table_new(struct tables *tables, const struct object_id *id,
                               const char *branch)
{
    struct arena *arena = arena_new();
    struct table *table = NEW(arena, struct table);
    table->tables = tables;
    table->arena = arena;
    table->id = (struct object_id){NEW_ARRAY(arena, const char *, id->count), id->count,
                                   arena_strdup(arena, id->text)};
    for (size_t i = 0; i < id->count; i++)
        table->id.parts[i] = arena_strdup(arena, id->parts[i]);
    table->branch = branch == NULL ? NULL : arena_strdup(arena, branch);
    pthread_mutex_init(&table->lock, NULL);
    return table;
}

struct table *table_acquire(struct tables *tables, const struct object_id *id, const char *branch)
{
    struct arena *scratch = branch == NULL ? NULL : arena_new();
    const char *name = branch == NULL ? id->text : arena_printf(scratch, "%s@%s", id->text, branch);
    struct table *table;
    pthread_mutex_lock(&tables->lock);
    HASH_FIND_STR(tables->by_name, name, table);
    if (table == NULL) {
        table = table_new(tables, id, branch);
        name = arena_strdup(table->arena, name);
        HASH_ADD_KEYPTR(hh, tables->by_name, name, strlen(name), table);
    } else if (table->users == 0) {
        DL_DELETE(tables->idle, table);
    }
    table->users++;
    pthread_mutex_unlock(&tables->lock);
    arena_free(scratch);
    return table;
}

static size_t table_memory(struct table *table)
{
    pthread_mutex_lock(&table->lock);
    size_t bytes =
        arena_size(table->arena) + table->attached_memory + winners_memory(table->winners);
    if (table->snapshot.binding != NULL)
        bytes += arena_size(table->snapshot.binding->shared->arena);
    if (table->snapshot.head != NULL)
        bytes += manifest_memory(table->snapshot.head, NULL);
    pthread_mutex_unlock(&table->lock);
    return bytes;
}

void table_release(struct table *table)
{
    struct tables *tables = table->tables;
    pthread_mutex_lock(&tables->lock);
    assert(table->users > 0);
    if (--table->users > 0) {
        pthread_mutex_unlock(&tables->lock);
        return;
    }
    tables->memory -= table->memory;
    table->memory = table_memory(table);
    tables->memory += table->memory;
    DL_APPEND(tables->idle, table);
    /* A table larger than the cache stays beside it for as long as it is the one in use. */
    size_t bytes_max = tables->cache_bytes;
    shrink_and_unlock(tables,
                      table->memory > bytes_max / 2 ? bytes_max / 2 + table->memory : bytes_max);
}

const struct object_id *table_id(const struct table *table)
{
    return &table->id;
}

const char *table_branch(const struct table *table)
{
    return table->branch;
}

void *table_attach(struct table *table, void *(*make)(struct table *table, void *context),
                   void (*release)(void *attached), void *context)
{
    pthread_mutex_lock(&table->lock);
    if (table->attached == NULL) {
        table->attached = make(table, context);
        arena_defer(table->arena, release, table->attached);
    }
    void *attached = table->attached;
    pthread_mutex_unlock(&table->lock);
    return attached;
}

void table_set_attached_memory(struct table *table, size_t bytes)
{
    pthread_mutex_lock(&table->lock);
    table->attached_memory = bytes;
    pthread_mutex_unlock(&table->lock);
}

struct snapshot table_snapshot(struct table *table)
{
    pthread_mutex_lock(&table->lock);
    struct snapshot snapshot = snapshot_copy(&table->snapshot);
    pthread_mutex_unlock(&table->lock);
    return snapshot;
}

struct snapshot tables_peek(struct tables *tables, const struct object_id *id)
{
    struct table *table;
    pthread_mutex_lock(&tables->lock);
    HASH_FIND_STR(tables->by_name, id->text, table);
    struct snapshot snapshot = table == NULL ? (struct snapshot){0} : table_snapshot(table);
    pthread_mutex_unlock(&tables->lock);
    return snapshot;
}

void table_offer_snapshot(struct table *table, const struct snapshot *snapshot,
                          const struct snapshot *replacing)
{
    struct snapshot spare = snapshot_copy(snapshot);
    pthread_mutex_lock(&table->lock);
    if (replacing == NULL || (replacing->binding == table->snapshot.binding &&
                              replacing->head == table->snapshot.head)) {
        struct snapshot old = table->snapshot;
        table->snapshot = spare;
        spare = old;
    }
    pthread_mutex_unlock(&table->lock);
    if (snapshot->head != NULL &&
        (spare.head != snapshot->head || spare.binding != snapshot->binding))
        tell_watches(table, snapshot);
    snapshot_release(&spare);
}

static struct table_state state_of(struct store *store, struct arena *arena,
                                   const struct snapshot *snapshot)
{
    shared_keep(arena, snapshot->binding->shared);
    return (struct table_state){.entry = snapshot->binding->entry,
                                .policy = snapshot->binding->policy,
                                .log = snapshot_log(store, snapshot),
                                .head = manifest_give(arena, manifest_ref(snapshot->head)),
                                .head_tag = arena_strdup(arena, snapshot->head_tag)};
}

bool table_peek(struct table *table, struct arena *arena, struct table_state *out)
{
    struct snapshot snapshot = table_snapshot(table);
    bool has_head = snapshot.head != NULL;
    if (has_head)
        *out = state_of(table->tables->store, arena, &snapshot);
    snapshot_release(&snapshot);
    return has_head;
}

void table_add_winner(struct table *table, const struct snapshot *snapshot, const char *staged)
{
    pthread_mutex_lock(&table->lock);
    winners_add(&table->winners, snapshot, staged);
    pthread_mutex_unlock(&table->lock);
}

enum status table_check_winners(struct table *table, uint64_t version, const char *staged,
                                struct error *err)
{
    pthread_mutex_lock(&table->lock);
    enum status status = winners_check(table->winners, &table->snapshot, version, staged, err);
    pthread_mutex_unlock(&table->lock);
    return status;
}

bool table_find_winner(struct table *table, uint64_t version, struct winner *out)
{
    pthread_mutex_lock(&table->lock);
    bool found = winners_find(table->winners, &table->snapshot, version, out);
    pthread_mutex_unlock(&table->lock);
    return found;
}

/* Returns NULL if the snapshot has nothing to test yet. */
static const struct probe *probe_beside(struct store *store, struct arena *arena,
                                        const struct snapshot *snapshot, struct store_call *beside)
{
    if (snapshot->binding == NULL) {
        store_run(store, arena, beside, 1);
        return NULL;
    }
    struct probe probe = snapshot_probe(arena, snapshot);
    probe.calls[probe.count] = *beside;
    store_run(store, arena, probe.calls, probe.count + 1);
    *beside = probe.calls[probe.count];
    return CLONE(arena, &probe);
}

enum status tables_read(struct tables *tables, struct arena *arena, const struct object_id *id,
                        const char *branch, struct table_state *out, struct error *err)
{
    return tables_read_beside(tables, arena, id, branch, NULL, out, err);
}

enum status tables_read_beside(struct tables *tables, struct arena *arena,
                               const struct object_id *id, const char *branch,
                               struct store_call *beside, struct table_state *out,
                               struct error *err)
{
    struct store *store = tables->store;
    struct table *table = table_acquire(tables, id, branch);
    struct snapshot cached = table_snapshot(table), snapshot = snapshot_copy(&cached);
    int64_t started_ns = system_monotonic_ns();
    const struct probe *probe =
        beside == NULL ? NULL : probe_beside(store, arena, &snapshot, beside);
    enum status status = snapshot_refresh(store, id, branch, &snapshot, probe, err);
    if (status == STATUS_OK) {
        snapshot.read_ns = started_ns;
        table_offer_snapshot(table, &snapshot, &cached);
        *out = state_of(store, arena, &snapshot);
        if (snapshot.head != NULL &&
            (snapshot.head != cached.head || snapshot.binding != cached.binding))
            tell_observer(tables, id, branch);
    }
    snapshot_release(&snapshot);
    snapshot_release(&cached);
    table_release(table);
    return status;
}

bool tables_recall(struct tables *tables, struct arena *arena, const struct object_id *id,
                   const char *uid, uint64_t version, struct table_state *out)
{
    struct table *table = table_acquire(tables, id, NULL);
    struct snapshot snapshot = table_snapshot(table);
    bool known = snapshot.head != NULL && snapshot.head->version == version &&
                 text_equal(snapshot.binding->entry.uid, uid) && snapshot.read_ns != 0 &&
                 system_monotonic_ns() - snapshot.read_ns < NS_PER_SECOND;
    if (known)
        *out = state_of(tables->store, arena, &snapshot);
    snapshot_release(&snapshot);
    table_release(table);
    return known;
}
