/* A version as plain Lance manifests. Released Lance decodes a file by the manifest's type, so
 * each view holds the fragments whose files agree in layout, and says those layouts. Any thread. */
#pragma once

#include "core/format/manifest.h"
#include "core/format/rowset.h"

struct view {
    struct bytes manifest; /* a Manifest message, as Lance's `serialized_manifest` takes it */
    u64_list fragment_ids;
};

typedef LIST(struct view) view_list;

struct view_options {
    /* Keeps the real version and the indices, which Lance then reads from that version's file. */
    bool indices;
    /* By position in the schema, the fields whose layouts matter; NULL for all. A view must not
     * be used to read the others. */
    const bool *fields;
    const rowset *fragments; /* the ids of those to include; NULL for all */
};

/* How the data files of a version differ from those of another. Deletions do not count. */
struct view_changes {
    rowset *fresh;     /* fragments that are new, or have other files */
    u64_list outdated; /* the other version's fragments that are gone, or have other files */
};

MUST_USE enum status view_find_changes(struct arena *arena, const struct manifest *manifest,
                                       const struct manifest *other, struct view_changes *out,
                                       struct error *err);

/* At least one view, and together every fragment once. Results live in `arena`. */
MUST_USE enum status view_split(struct arena *arena, const struct manifest *manifest,
                                struct view_options options, view_list *out, struct error *err);
