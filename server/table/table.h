/* The inside of the table cache, for the files of server/table/ only. */
#pragma once

#include "server/table/follower.h"
#include "server/table/tables.h"

#include <pthread.h>
#include <uthash.h>

struct tables {
    const struct service *service;
    struct tables_settings settings;
    struct checkpointer *checkpointer;
    pthread_mutex_t lock; /* for the rest, and each table's place in the cache */
    struct table *by_name;
    struct table *idle; /* those without users, the least recently used first */
    size_t memory;
};

/* One branch of one name. */
struct table {
    struct tables *tables;
    struct arena *arena;
    struct object_id id;
    const char *branch;

    UT_hash_handle hh;
    struct table *prev, *next;
    size_t users, memory;

    pthread_mutex_t lock; /* for this paragraph */
    pthread_cond_t arrived;
    struct snapshot snapshot;
    struct commit_job *queue;
    size_t queue_length;
    bool running; /* some worker is the committer */
    size_t follower_memory;

    /* The committer's. */
    struct follower follower;
    struct prefetch *ahead;  /* for the next group, or NULL */
    int64_t hold_until_ns;   /* until then, only staged manifests are taken */
    unsigned holds_in_a_row; /* since a staged manifest was last published */
    bool moved_by_our_route; /* the head is not a staged manifest's */
};

/* The table stays in memory until it is released. */
struct table *table_acquire(struct tables *tables, const struct object_id *id, const char *branch);
void table_release(struct table *table);
/* A copy of what was last seen. */
struct snapshot table_snapshot(struct table *table);
/* Keeps a copy of `snapshot`; with `replacing`, only if nobody has offered another since that one.
 */
void table_offer_snapshot(struct table *table, const struct snapshot *snapshot,
                          const struct snapshot *replacing);
