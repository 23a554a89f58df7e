/* Files that the build puts into the binary; CMakeLists.txt lists them. Any thread. */
#pragma once

#include "core/base/bytes.h"

struct embedded_file {
    const char *path; /* in the repository, such as "api/openapi.yaml" */
    struct bytes content;
};

/* Generated; ends with a NULL path. */
extern const struct embedded_file embedded_files[];

/* `data` is NULL if there is no such file. */
struct bytes embedded_find(const char *path);
