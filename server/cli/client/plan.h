/* How a daemon's warehouse differs from a folder of definitions and policies. The daemon judges
 * each difference; this only asks. Results live in the remote's arena; one thread. */
#pragma once

#include "server/cli/client/remote.h"
#include "server/cli/schema_folder.h"

/* The exit code of `plan` when there are differences, and none is refused. */
enum { EXIT_DIFFERENT = 3 };

enum plan_action {
    PLAN_CREATE_NAMESPACE,
    PLAN_SET_POLICY,
    PLAN_CREATE_TABLE,
    PLAN_CHANGE_TABLE,
    PLAN_DROP_TABLE,
    PLAN_EXTRA_TABLE,  /* it is not in the files, and is left alone */
    PLAN_EXTRA_POLICY, /* the same */
    PLAN_SAME_TABLE, /* no difference, but the daemon has yet to record the definition as applied */
};

enum plan_verdict { PLAN_OK, PLAN_REFUSED, PLAN_UNKNOWN };

struct plan_item {
    enum plan_action action;
    struct object_id id;
    bool is_table;
    json_t *wanted; /* the file's rules or definition, or NULL */
    json_t *live;   /* for a policy, the daemon's reply about it */
    json_t *reply;  /* of the dry run, or NULL */
    enum plan_verdict verdict;
    /* Changes when the live object or its file does, so that a saved plan can be compared. */
    const char *fingerprint;
};

struct plan {
    struct remote *remote;
    bool drop_tables;
    bool whole_warehouse;  /* also where the folder has no file at its top */
    bool current_policies; /* definitions must also pass the policies that are in force now */

    LIST(struct plan_item) items; /* in the order in which to apply them */
    size_t tables;                /* in the files */
};

/* Returns 0, or the exit code of a failure that it has reported. */
int plan_make(struct plan *plan, const schema_folder *folder);
/* 0, EXIT_DIFFERENT, EXIT_REFUSED or EXIT_UNANSWERED. */
int plan_exit_code(const struct plan *plan);
const char *plan_policy_path(struct remote *remote, const struct object_id *id, bool is_table);

/* For people, for a pull request, and for scripts and `apply --plan`. */
void plan_print(const struct plan *plan);
void plan_print_markdown(const struct plan *plan);
json_t *plan_to_json(const struct plan *plan);
/* Such as "create table team$events". */
const char *plan_item_title(struct arena *arena, const struct plan_item *item);
