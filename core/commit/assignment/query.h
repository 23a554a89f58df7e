/* Finds the live rows of one version that match a condition on assignment. It works through the
 * fragments in batches, so that the caller can free each batch's inputs. One thread. */
#pragma once

#include "core/commit/assignment/expression.h"
#include "core/commit/assignment/row_map.h"
#include "core/commit/assignment/state.h"
#include "core/format/selection.h"

struct assigned_question {
    const char *where;          /* NULL matches every live row */
    const row_selection *among; /* NULL for the whole table */
    uint64_t start;             /* the address from which rows are returned */
    uint64_t limit;             /* of returned rows */
    bool counts;                /* if false, the work ends with the page */
};

struct assigned_query {
    /* The answer, once `done`. Without `counts`, the two totals mean nothing. */
    uint64_t count, total_rows;
    struct row_map rows;
    bool more;     /* rows match beyond the page, */
    uint64_t next; /* from this address */
    bool done;

    struct arena *arena;
    const struct manifest *manifest;
    const char *location;
    struct assigned_question question;
    struct expression expression;
    struct state *states; /* one for each of the expression's fields */
    struct fragment_cursor cursor;
    size_t selected_done;
    uint64_t returned, returned_bytes;
};

/* Checks the question and reads nothing. Borrows all that it is given. */
MUST_USE enum status assigned_query_begin(struct arena *arena, const struct manifest *manifest,
                                          const char *location,
                                          const struct assigned_question *question,
                                          struct assigned_query *out, struct error *err);
/* Reads the roots. These inputs must last as long as the query. */
MUST_USE enum status assigned_query_open(struct assigned_query *query, struct inputs *inputs,
                                         struct error *err);
/* Works through the next batch, and keeps nothing of its inputs. */
MUST_USE enum status assigned_query_step(struct assigned_query *query, struct inputs *inputs,
                                         struct error *err);
