/* Gives tables their names and takes them away. Each change takes effect with one write, so of two
 * that race, on any daemons, one wins, and a crash leaves it done or not done. Any thread. */
#pragma once

#include "api/json.h"
#include "server/catalog/listing.h"

/* What a change is about to do to the name `id`. */
enum lifecycle_step {
    STEP_DROP,
    STEP_DEREGISTER,
    STEP_RENAME,
    STEP_REGISTER,
    STEP_UNDROP,
    STEP_REDECLARE,     /* a declared table without a version gives way to another of its name */
    STEP_TAKE_LOCATION, /* use a location that belongs, or last belonged, to that other name */
};

struct lifecycle_change {
    struct store *store;
    struct arena *arena;
    struct object_id id;
    struct object_id new_id; /* rename */
    const char *location;    /* register, and optionally declare; as the client gave it */
    json_t *properties;      /* declare and register, or NULL; afterwards, the table's */
    bool overwrite;          /* register */
    bool may_repeat;         /* declare: it may take over a declaration that has no version */
    const struct drop *drop; /* undrop: a kept one, of any name */
    const char *caller;
    const char *uid;  /* drop: refuse if the name stands for another table; or NULL */
    uint64_t keep_ms; /* drop: how long the files are kept; the judge sets it */
    /* May refuse a step. Called again if a race is lost. */
    enum status (*judge)(struct lifecycle_change *change, enum lifecycle_step step,
                         const struct object_id *id, const struct table_entry *entry,
                         struct error *err);
    void *context;

    struct object_id former_name; /* at STEP_REGISTER: the location's last; may have no parts */
    struct table_entry entry;     /* afterwards, the table's */
    int64_t kept_until_ns;        /* after a drop; 0 if the files were not kept */
};

MUST_USE enum status lifecycle_declare(struct lifecycle_change *change, struct error *err);
MUST_USE enum status lifecycle_register(struct lifecycle_change *change, struct error *err);
MUST_USE enum status lifecycle_deregister(struct lifecycle_change *change, struct error *err);
MUST_USE enum status lifecycle_rename(struct lifecycle_change *change, struct error *err);
/* Also deletes the table's files, unless they are to be kept. The table is dropped even if that
 * fails, which is logged. */
MUST_USE enum status lifecycle_drop(struct lifecycle_change *change, struct error *err);
MUST_USE enum status lifecycle_undrop(struct lifecycle_change *change, struct error *err);
/* Takes back the declaration of the table `uid`, unless it has a version. The name keeps its
 * location, so a first version that is published there all the same makes the table. */
MUST_USE enum status lifecycle_withdraw(struct store *store, struct arena *arena,
                                        const struct object_id *id, const char *uid,
                                        struct error *err);
