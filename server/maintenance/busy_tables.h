/* The tables whose retention is too short to wait for the next cleanup of the whole warehouse, and
 * when each is to be cleaned up next. Any thread. */
#pragma once

#include "core/base/map.h"
#include "core/history/retention.h"

struct busy_tables;

/* Every table is cleaned up each `interval_ms` in any case. */
struct busy_tables *busy_tables_new(uint64_t interval_ms);
void busy_tables_free(struct busy_tables *tables);

/* The table has changed. Returns the milliseconds until its cleanup, or UINT64_MAX if that is no
 * sooner than it was. */
uint64_t busy_tables_note(struct busy_tables *tables, const char *id,
                          const struct retention *retention);
/* The ids of those whose turn has come, as keys in `arena`, and how many they are. */
size_t busy_tables_take(struct busy_tables *tables, struct arena *arena, struct map *out);
/* The milliseconds until the next turn, or UINT64_MAX. */
uint64_t busy_tables_wait_ms(struct busy_tables *tables);
