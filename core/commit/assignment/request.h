/* What a commit request says about field assignment. Plain values that never change, so any
 * thread may read them. Fields are named as users name them. */
#pragma once

#include "core/format/selection.h"

enum initial_state {
    INITIAL_UNASSIGNED,
    INITIAL_ASSIGNED,
    INITIAL_WRITTEN, /* assigned where the same commit supplies the field */
};

struct tracking {
    const char *field;
    enum initial_state initial;
};

enum invalidation_scope { SCOPE_SELECTED, SCOPE_WRITTEN, SCOPE_EVERYWHERE };

struct invalidation {
    const char *field;
    enum invalidation_scope scope;
    row_selection selected; /* addresses at read_version */
};

enum source_kind {
    SOURCE_RUN,      /* `length` rows from `offset` */
    SOURCE_SET,      /* `rows`, ascending; if NULL, all that the commit removes from the fragment */
    SOURCE_INSERTED, /* `length` new rows */
};

/* Where the next rows of the new fragments came from. */
struct source {
    enum source_kind kind;
    uint32_t fragment_id, offset;
    uint64_t length;
    const rowset *rows;
};

typedef LIST(struct source) source_list;

struct assignment_request {
    LIST(struct tracking) track;
    const char *untrack; /* or NULL */
    LIST(struct invalidation) invalidations;
    /* Each is NULL if not given, which differs from empty. */
    const text_list *written_fields, *inserted_fields;
    const source_list *sources;
    uint64_t computed_from; /* 0 for read_version */
};
