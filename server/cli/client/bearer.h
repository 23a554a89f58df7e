/* The token that a client subcommand sends: from a command, a file or LANCE_COMMITD_TOKEN. One
 * thread. No error holds the token. */
#pragma once

#include "core/base/error.h"

struct bearer {
    const char *file, *command; /* either may be NULL */
    const char *printed;        /* by the command, and not refused since; or NULL */
};

/* Sets `*out`, in `arena`, to NULL if there is no token. */
MUST_USE enum status bearer_get(struct arena *arena, struct bearer *bearer, const char **out,
                                struct error *err);
/* The daemon refused the token. Returns whether the next one may differ. */
bool bearer_forget(struct bearer *bearer);
