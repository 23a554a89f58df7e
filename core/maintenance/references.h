/* The files that some versions need. It errs towards too many. One thread. */
#pragma once

#include "core/history/inputs.h"

/* All zeros but for `arena`, in which it lives, is empty. */
struct references {
    struct arena *arena;
    struct map locations;
    /* A file behind a base path counts by its name alone, as one place has many spellings. */
    struct map names;
    /* With managed blobs a row names its blob file, which may be another data file's sidecar. We
     * read no rows, so any blob file may be needed. */
    bool any_blob;
};

/* Adds what `version` of the branch at `location` needs. `earlier`, or NULL, is a version of that
 * branch that has been added. May return STATUS_NEEDS_INPUTS. STATUS_UNSUPPORTED_FEATURE if the
 * version may refer to files in ways that we do not know. */
MUST_USE enum status references_add(struct references *references, struct inputs *inputs,
                                    const char *location, const struct manifest *version,
                                    const struct manifest *earlier, struct error *err);
/* `location` is that of a file, or of an index's folder. */
bool references_has(const struct references *references, const char *location);
