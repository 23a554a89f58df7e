/* Checks every version of a table, and changes nothing. Blocks on storage; any thread. */
#pragma once

#include "server/store/store.h"

/* Something that is wrong, or that could not be checked, in a range of versions. */
struct verify_finding {
    const char *branch;                   /* NULL for main */
    uint64_t first_version, last_version; /* 0 if it concerns no version */
    bool is_fault;
    const char *message;
};

struct verify_branch {
    const char *name; /* NULL for main */
    uint64_t versions, head;
    uint64_t last_good; /* the newest version that is known to be sound, or 0 */
    bool head_is_torn;  /* its manifest cannot be read, which blocks the table */
};

struct verify_report {
    LIST(struct verify_branch) branches;
    LIST(struct verify_finding *) findings;
};

struct verify_options {
    bool head_only;
    void (*progress)(void *context, double fraction); /* or NULL */
    void *context;
};

/* The report lives in `arena`. */
struct verify_report verify_table(struct store *store, struct arena *arena, const char *location,
                                  const struct verify_options *options);
/* Adds a failure that concerns no version. */
void verify_note(struct arena *arena, struct verify_report *report, const struct error *err);
