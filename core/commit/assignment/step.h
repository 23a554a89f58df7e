/* One version's effect on assignment state while it is worked out; shared by the files behind
 * advance.h. Everything lives in the draft's arena. One thread, the draft's.
 *
 *   tracked.c      which fields the next version tracks, and whose state each continues
 *   sources.c      where the rows of the new fragments came from
 *   writes.c       the cells that the commit writes
 *   history.c      what happened since the request looked: renames, moves, invalidations
 *   state_write.c  the new roots and bitmaps */
#pragma once

#include "core/commit/assignment/moves.h"
#include "core/commit/assignment/request.h"
#include "core/commit/assignment/state.h"

struct tracked {
    const struct field *field;         /* in the draft's schema */
    const Pb__AssignmentState *stored; /* the state that it continues; NULL to start empty */
    const struct tracking *starts;     /* if this commit starts the tracking */

    struct row_map assigned, cleared; /* at the next version's addresses; `cleared` wins */
    struct row_map overwritten;       /* the existing rows that get a value, at the head's */
    bool is_written;
    bool moved_rows_written; /* so their state is not carried */
};

struct step {
    struct draft *draft;
    struct arena *arena;
    const struct assignment_request *request; /* never NULL */
    LIST(struct tracked) fields;              /* by field id */
    struct map edits;                         /* by fragment id */
    Pb__AssignmentChange record;

    move_list moves;
    bool sources_unknown;   /* then there are no `moves`, and every tracked field is written */
    struct row_map left;    /* the rows that moved or may have, at the head's addresses */
    struct row_map arrived; /* the targets of `moves` */
};

struct step step_begin(struct draft *draft);
struct state_source step_source(const struct step *step);
/* NULL if the commit leaves the fragment alone. */
const struct fragment_edit *step_edit(const struct step *step, uint32_t fragment_id);
/* A fragment's physical rows in the next version; 0 if it is not there. */
uint32_t step_rows(const struct step *step, uint32_t fragment_id);

/* Fills in `fields`, with the initial state of those that start. */
MUST_USE enum status tracked_bind(struct step *step, struct error *err);
/* Finds in the draft's schema what the request means by `name`. */
MUST_USE enum status tracked_lookup(struct step *step, const char *name, const struct field **out,
                                    struct error *err);
/* The same, for a field that must be tracked. */
MUST_USE enum status tracked_require(struct step *step, const char *name, struct tracked **out,
                                     struct error *err);

/* Fills in `moves`, `left` and `arrived`, and puts them on record. */
MUST_USE enum status sources_trace(struct step *step, struct error *err);

/* Fills in what each tracked field is given. */
MUST_USE enum status writes_collect(struct step *step, struct error *err);
/* The existing rows in which the commit writes any field, at the next version's addresses.
 * `field` is the one that has to know. */
MUST_USE enum status writes_rows(struct step *step, const char *field, struct row_map *out,
                                 struct error *err);
/* Whether `written_fields` names every tracked field. */
MUST_USE enum status writes_cover_tracked(struct step *step, bool *out, struct error *err);

/* The id at the head of a field of the version that the request read. */
MUST_USE enum status history_follow_field(const struct step *step, const struct field *field,
                                          int32_t *out, struct error *err);
/* Adds the addresses that rows of the version read have had since. */
MUST_USE enum status history_follow_rows(struct step *step, struct row_map *rows,
                                         struct error *err);
/* A conflict if an overwritten cell was invalidated after its value's inputs were read. */
MUST_USE enum status history_check_fresh(struct step *step, struct error *err);
/* Whether a change gave existing rows new addresses, or may have. */
bool history_moves_rows(const struct change *change);

/* Applies `assigned` and `cleared`, writes what changed, and sets the header's states. */
MUST_USE enum status state_write(struct step *step, struct error *err);
