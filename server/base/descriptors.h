/* Shares the process's limit on open files between clients and storage. Any thread. */
#pragma once

#include <stddef.h>

/* Raises the soft limit to the hard one, and divides it. Returns how many connections from clients
 * there is room for, up to `wanted`; storage gets the rest. Call once, before any thread starts.
 * Without this call storage is not limited. */
size_t descriptors_divide(size_t wanted);

/* Waits until a batch of storage calls may open at least `least`, which is at most 8. Returns how
 * many it may open, up to `wanted`. After three seconds it returns `least` all the same, since the
 * batches that hold the files may be waiting for this one; opening a file may then fail. */
size_t descriptors_take(size_t least, size_t wanted);
void descriptors_return(size_t count);
/* How many connections to storage may stay open between batches. */
size_t descriptors_idle_max(void);
