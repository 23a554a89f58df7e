/* Lance's MemWAL is a write-ahead log in a folder of its own. The table knows of it only through
 * one system index, which says how far each shard has been copied in. The draft's thread. */
#pragma once

#include "core/commit/draft.h"

/* Records the progress that the draft's update or update_mem_wal_state brings, if any. */
MUST_USE enum status mem_wal_advance(struct draft *draft, struct error *err);
/* Checks that a staged manifest records that progress and no other. */
MUST_USE enum status mem_wal_check_staged(struct draft *draft, struct error *err);
/* Forgets how far an index has followed the log once the draft changes that index. Lance then
 * keeps the log's own copies, until it has seen that the index covers them. */
MUST_USE enum status mem_wal_follow_indices(struct draft *draft, struct error *err);
