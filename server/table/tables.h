/* The tables that the daemon has in memory: a bounded cache of their snapshots. Any thread. The
 * calls that read a table block on storage, so they belong on workers. */
#pragma once

#include "server/table/winners.h"

struct tables *tables_open(struct store *store, size_t cache_bytes);
/* Call once no table is in use. */
void tables_close(struct tables *tables);

/* Told, on the reader's thread, of a table in which tables_read has found something that was not in
 * the cache. It must not block. */
typedef void table_observer(void *context, const struct object_id *id, const char *branch);
/* NULL for none. Once this returns, the one before is not being called. */
void tables_observe(struct tables *tables, table_observer *observer, void *context);

/* Told whenever the cache gets another head or binding for a table that has a version, whoever
 * wrote it. `changed` runs on the thread that brought it, and must neither block nor use `tables`.
 */
struct table_watch {
    void (*changed)(void *context, const struct object_id *id, const char *branch,
                    const struct snapshot *snapshot);
    void *context;
    struct table_watch *next; /* the cache's own */
};

/* Borrows the watch until tables_unwatch, after which it is not being called. */
void tables_watch(struct tables *tables, struct table_watch *watch);
void tables_unwatch(struct tables *tables, struct table_watch *watch);
/* A copy of what was last seen of main, which is empty if the table is not in the cache. This does
 * not count as a use of the table. */
struct snapshot tables_peek(struct tables *tables, const struct object_id *id);

/* A table, or one branch of it, as it is now. Everything lives in the caller's arena. */
struct table_state {
    struct table_entry entry;
    const struct policy *policy; /* or NULL */
    struct version_log log;      /* the branch's */
    const struct manifest *head; /* NULL if there is no version */
    const char *head_tag;        /* the store's tag of the head's file */
};

/* Finds the true head, whoever wrote it. `branch` is NULL for main. A name without a table gives
 * a NULL head, not a failure. Looks at no feature flag. */
MUST_USE enum status tables_read(struct tables *tables, struct arena *arena,
                                 const struct object_id *id, const char *branch,
                                 struct table_state *out, struct error *err);
/* The same, and runs `beside` in its first batch of storage calls. */
MUST_USE enum status tables_read_beside(struct tables *tables, struct arena *arena,
                                        const struct object_id *id, const char *branch,
                                        struct store_call *beside, struct table_state *out,
                                        struct error *err);
/* The same without asking storage, if `version` is the head of main as last seen, and the name was
 * read as standing for the table `uid` within a second. The head may have moved on since. */
bool tables_recall(struct tables *tables, struct arena *arena, const struct object_id *id,
                   const char *uid, uint64_t version, struct table_state *out);

/* The cache's entry for one branch of one name. */
struct table;

/* The entry stays in memory until it is released. */
struct table *table_acquire(struct tables *tables, const struct object_id *id, const char *branch);
void table_release(struct table *table);
/* Both last as long as the entry. The branch is NULL for main. */
const struct object_id *table_id(const struct table *table);
const char *table_branch(const struct table *table);

/* A copy of what was last seen. */
struct snapshot table_snapshot(struct table *table);
/* Keeps a copy of `snapshot`; with `replacing`, only if nobody has offered another since that one.
 */
void table_offer_snapshot(struct table *table, const struct snapshot *snapshot,
                          const struct snapshot *replacing);

/* The same as a state, however old it is. False unless that has a head. */
bool table_peek(struct table *table, struct arena *arena, struct table_state *out);

/* The functions of winners.h, for the table's winners and what was last seen of it. */
void table_add_winner(struct table *table, const struct snapshot *snapshot, const char *staged);
MUST_USE enum status table_check_winners(struct table *table, uint64_t version, const char *staged,
                                         struct error *err);
bool table_find_winner(struct table *table, uint64_t version, struct winner *out);

/* The one object, the table's commit queue, that is cached and evicted with the entry. The first
 * call makes it. */
void *table_attach(struct table *table, void *(*make)(struct table *table, void *context),
                   void (*release)(void *attached), void *context);
/* How much of the cache that object takes. */
void table_set_attached_memory(struct table *table, size_t bytes);
