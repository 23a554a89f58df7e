/* Writes a file's bytes. A large file goes to the device piece by piece, so that other threads'
 * small syncs wait for one piece and not for all of it. Any thread. */
#pragma once

#include "core/base/bytes.h"

/* Around each batch of disk calls. */
void disk_work_begins(void);
void disk_work_ends(void);
/* Within a batch. The file still has to be synced. False comes with errno. */
bool disk_write(int fd, const struct bytes *parts, size_t count);
