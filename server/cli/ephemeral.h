/* A throwaway warehouse, filled from a folder of schemas and policies. */
#pragma once

#include "core/base/error.h"
#include "server/service.h"

/* Makes a temporary directory, which goes with all in it when `arena` does. */
MUST_USE enum status ephemeral_make(struct arena *arena, const char **directory, struct error *err);

/* Sets the policies in `folder` and creates its tables under them. Errors name the file. */
MUST_USE enum status ephemeral_load(const struct service *service, const char *folder,
                                    struct error *err);
