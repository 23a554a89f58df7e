/* Did a write land, and was the head built on it?
 *
 * Creating a manifest only if its name is absent is the commit. But cleanup frees the names of old
 * versions, so a write that was held up can succeed under a number that another version once had.
 * It is then stranded behind the head, where no reader looks, and must not count as a commit. A
 * manifest does not name its parent, so this is decided from contents and version numbers. Times
 * play no part, because clocks step. Any thread. */
#pragma once

#include "core/format/manifest.h"

enum landing {
    LANDING_BUILT_ON, /* it is the head, or the head descends from it */
    LANDING_STRANDED, /* the next version was built on another one of the same number */
    LANDING_UNKNOWN,  /* what would tell has been cleaned up or written over */
};

struct landing_version {
    const struct manifest *manifest;    /* NULL if there is none */
    const Pb__Transaction *transaction; /* NULL if it is unreadable */
};

struct landing_facts {
    struct landing_version ours;
    struct landing_version later; /* the first version after ours that exists */
    /* The version just before ours, if it was found after ours was, and no tag or branch spares it
     * from cleanup. If the answer without it is BUILT_ON, it makes no difference. */
    struct landing_version parent;
};

/* Works in `scratch`. */
enum landing landing_of(struct arena *scratch, const struct landing_facts *facts);
