/* Prometheus metrics with a label for each table, for a bounded number of tables. Any thread. */
#pragma once

#include "core/maintenance/health.h"

/* Call before threads start. They are off until then, and with a limit of 0. */
void table_metrics_open(size_t tables_max);
void table_metrics_close(void);
bool table_metrics_are_on(void);

/* Requests for an existing table were answered. `head` is NULL for a branch other than main. */
void table_metrics_note(const char *table, size_t commits, size_t refusals,
                        const struct manifest *head);

/* Only a table that has a label is affected. */
void table_metrics_note_health(const char *table, const struct health_counts *counts);

/* In the text format, in `arena`. `visible` is asked about each table, and with NULL about the sum
 * of those that have no label of their own. */
struct bytes table_metrics_render(struct arena *arena,
                                  bool (*visible)(void *context, const char *table), void *context);
