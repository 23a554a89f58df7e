/* Which tables are due for upkeep: a few numbers for each table, kept in memory. Tables that this
 * daemon changes are judged again within a second, and a survey of the warehouse finds the others.
 * No survey runs unless someone asks for the list. Any thread. */
#pragma once

#include "core/maintenance/health.h"
#include "server/catalog/object_id.h"
#include "server/service.h"

/* Uses the service's store and tables. */
struct board *board_open(const struct service *service);
/* Ends the waits of board_list, now and from now on. Call when shutdown begins. */
void board_end_waits(struct board *board);
void board_close(struct board *board);

/* Call before reading a table, and give the result to board_note. A NULL `health` says that there
 * is no such table. */
uint64_t board_tick(struct board *board);
void board_note(struct board *board, uint64_t tick, const char *table, const struct health *health);
/* The table, or any table in the namespace, has changed without a commit. */
void board_doubt(struct board *board, const struct object_id *id, bool is_table);

struct due_table {
    const char *id;
    struct due due;
    struct health_counts counts;
};

struct due_list {
    LIST(struct due_table) tables; /* in no order */
    bool is_complete;              /* no survey was still under way, and the last one saw all */
};

/* Starts a survey if the last one is old or `fresh` is set, and waits for it for up to `wait_ms`.
 * Blocks on storage. The list lives in `arena`. */
struct due_list board_list(struct board *board, struct arena *arena, bool fresh, uint64_t wait_ms);
