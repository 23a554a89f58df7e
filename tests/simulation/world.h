/* What the parts of one simulated run share. All of it belongs to the one fiber that is running. */
#pragma once

#include "core/commit/request.h"
#include "server/service.h"
#include "server/store/store.h"
#include "tests/simulation/scheduler.h"

/* Each seed turns some hazards on and others off, since with all of them at once few commits would
 * get far enough to meet any. An `odds` of n is one time in n, and 0 is never. */
struct hazards {
    size_t daemons, clients;
    int64_t latency_ns, think_ns;
    uint64_t failure_odds;    /* a storage call fails and has done nothing */
    uint64_t lost_reply_odds; /* a write lands, and its sender is not told */
    uint64_t late_write_odds; /* a write is given up on, and lands later */
    uint64_t stall_odds;      /* a call takes seconds, and then succeeds */
    int64_t crash_every_ns;   /* on average; 0 for never */
    int64_t clock_step_ns;    /* the largest; 0 for none */
    bool mostly_appends;      /* by many clients, so that versions are shared */
    bool often_compacts;      /* and clients read old versions, so that commits pass rewrites */
    bool audit_outages, renames, restores, small_cache;
    bool plain_writers, staged_writers, lance_cleanup, daemon_cleanup;
    bool lingering_clients; /* some wait longer than cleanup's grace before they commit */
};

/* A safety rule that is switched off, to prove that the simulation would notice. */
enum sabotage {
    SABOTAGE_NONE,
    SABOTAGE_READ_BACK, /* a write of unknown outcome is taken for one that lost its race */
    SABOTAGE_LANDING,   /* every manifest that was created counts as built on */
    SABOTAGE_GAPS,      /* versions that vanished unread raise no doubt about a key */
    SABOTAGE_KEY_AGE,   /* keys expire by the wall clock alone */
    SABOTAGE_ORDER,     /* rewrites that declare keeps_order reverse their rows */
    SABOTAGE_COUNT,
};

struct daemon {
    struct process *process;
    struct machine *machine;
    struct service service;
    bool is_up;
    LIST(struct event *) awaited; /* by the callers of its requests */
};

enum { daemons_max = 3, name_count = 3 };

struct world {
    struct hazards hazards;
    enum sabotage sabotage;
    struct arena *arena;       /* lasts for the run */
    struct machine store_host; /* its wall clock dates the objects */
    struct process outside;    /* clients, plain Lance and the network, which never crash */
    struct store *store;       /* theirs: it has latency, but does not fail */
    struct daemon daemons[daemons_max];
    const char *location, *uid; /* of the one table */
    size_t name;                /* the one of `table_name` that it last got */
    bool is_calm;               /* the hazards have ended */
    bool audit_is_down;
    size_t actors; /* that have yet to end */
};

extern struct world world;

#define WAREHOUSE "/warehouse"
#define KEY_WINDOW (2 * HOUR)
#define CLEANUP_GRACE (30 * MINUTE)

/* storage.c: one bucket in memory, behind a network that fails as the hazards say. */
struct store *storage_open(bool fails);
/* Reads an object at once and without a trace; NULL data if it is absent. */
struct bytes storage_peek(struct arena *arena, const char *location);

/* daemons.c */
void daemon_start(struct daemon *daemon);
void daemon_crash(struct daemon *daemon);
/* Ends it as SIGTERM does. No request may be under way. */
void daemon_stop(struct daemon *daemon);
/* Runs `work` on one of a daemon's workers, and waits until `*done` is set or the daemon has died.
 * Returns whether it was set. */
bool daemon_call(struct daemon *daemon, void (*work)(void *), void *argument, struct event *done);
/* One that is up, after waiting for one if need be. */
struct daemon *daemon_choose(void);
struct object_id table_name(size_t index);

/* clients.c. Each returns when its work has ended, one way or another. */
void client_create_table(void);
void client_make_one_commit(void);
/* A fresh append through that daemon, which must succeed. */
void client_prove_progress(struct daemon *daemon);

/* upkeep.c */
void upkeep_clean_as_lance(void);
void upkeep_clean_as_daemon(void);
void upkeep_rename(void);
void upkeep_check_names(void);
void upkeep_check_audit(void);
