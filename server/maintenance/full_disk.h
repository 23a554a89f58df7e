/* Cleanup records a horizon before it removes anything, and a full disk has no room for that
 * record. So it first removes a little of what needs no horizon. Blocks on storage; any thread. */
#pragma once

#include "server/maintenance/cleanup_plan.h"

/* Removes some of what `plan` has doomed until the disk has room, and adds that to `versions` and
 * `files`. Does nothing if there is room, as there always is on S3. */
MUST_USE enum status full_disk_make_room(const struct cleanup_plan *plan, const char *uid,
                                         doomed_list *versions, doomed_list *files,
                                         struct error *err);
