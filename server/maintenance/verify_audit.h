/* Checks that a warehouse's audit log can be read. Blocks on storage; any thread. */
#pragma once

#include "server/maintenance/verify.h"

/* Adds a finding for each segment that does not decode. One that has been deleted is no fault,
 * since that is how a log is trimmed. */
void verify_audit(struct store *store, struct arena *arena, struct verify_report *report);
