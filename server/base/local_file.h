/* The operator's own files, such as configuration, which lie outside any store. Any thread. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

/* Reads a file or a pipe into `arena`, with a NUL after the content. STATUS_NOT_FOUND if it is
 * missing; errors name the path. */
MUST_USE enum status local_file_read(struct arena *arena, const char *path, size_t bytes_max,
                                     struct bytes *out, struct error *err);
