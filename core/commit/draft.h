/* The next version of a table while it is being made and judged. Everything in it lives in
 * `arena` or is borrowed from the context. One thread. */
#pragma once

#include "core/commit/operation_type.h"
#include "core/commit/request.h"
#include "core/format/rowset.h"
#include "core/history/inputs.h"

/* What the server knows about the table and the world. */
struct commit_context {
    struct inputs *inputs;
    const char *location;
    const struct manifest *head;    /* NULL if the table has no version yet */
    const struct file_index *files; /* of the head */
    const struct policy *policy;    /* or NULL */
    const struct horizon *horizon;  /* or NULL; see horizon.h */
    const char *branch;             /* NULL for main */
    /* The first version, written around the daemon, that lost one of our features; or 0. */
    uint64_t features_lost_at;
    unsigned features_lost;
    int64_t now_ns;
    uint8_t seed[16]; /* random; names new files */
};

/* A file to store before the manifest. */
struct side_object {
    const char *location;
    struct bytes content;
    bool read_soon; /* by the next commits and queries, so worth caching */
};

typedef LIST(struct side_object) side_object_list;

/* A request that is in the plan. */
struct draft_member {
    Pb__Member *record;
    const Pb__Transaction *transaction; /* its own, rebased */
    const struct step *step;            /* or NULL; see assignment/advance.h */
};

struct draft {
    struct arena *arena;
    const struct commit_context *context;
    const struct manifest *head; /* the context's */
    uint64_t version;            /* the one being made */

    /* The request at hand. In a group these move from member to member. */
    const struct commit_request *request;
    struct commit_result *result;
    enum operation operation;
    Pb__Transaction *transaction;      /* a private copy, rebased; it is stored with the version */
    uint64_t read_version;             /* as the request gave it; 0 if none */
    LIST(const struct change *) since; /* the versions after read_version, oldest first */
    size_t first_edit;                 /* the request's edits start here */
    struct followed_rows *followed;    /* see edits/follow.h; NULL unless rewrites came between */
    LIST(Pb__KeySummary *) keys;       /* of the request's claims */
    LIST(struct draft_member) members; /* those before it */
    enum data_version oldest_new_data; /* of the request's new files; DATA_UNKNOWN if none */

    /* The next version. `header` starts as a shallow copy of the head's, or for a restore or a
     * clone of the source's: replace its arrays, never write into them. */
    Pb__Manifest header;
    const struct schema *schema;
    const struct schema *judged; /* the last one that passed judge_schema */
    Pb__IndexSection indices;
    struct bytes dictionaries;
    const struct manifest *origin; /* whose fragments `edits` apply to; NULL if none are kept */
    edit_list edits;               /* new fragments come in the request's order */
    uint64_t next_fragment_id;
    side_object_list side_objects;

    bool *conversions_used;   /* one for each of the request's */
    bool *in_plan;            /* false once the request at hand has failed */
    struct map new_files;     /* from a data file's location to its request's `in_plan` */
    struct map deletion_sets; /* by location */
    uint64_t random_count;
};

/* Whether the operation at hand has any of those effects. */
bool draft_does(const struct draft *draft, unsigned effects);
bool draft_is_semantic(const struct draft *draft);
bool draft_has_stable_row_ids(const struct draft *draft);
/* The version that the request read; the head if it gave none. */
MUST_USE enum status draft_base(struct draft *draft, const struct manifest **out,
                                struct error *err);
/* Fragment `id` of `manifest` as a private copy, or NULL if it has none. */
MUST_USE enum status draft_fragment(struct draft *draft, const struct manifest *manifest,
                                    uint64_t id, Pb__Fragment **out, struct error *err);
/* Fragment `id`, which the request wants to change, as the head and earlier members leave it. */
MUST_USE enum status draft_target_fragment(struct draft *draft, uint64_t id, Pb__Fragment **out,
                                           struct error *err);
/* The rows deleted from a fragment: one from any version, or an edit's `after`. */
MUST_USE enum status draft_deletions(struct draft *draft, const Pb__Fragment *fragment,
                                     const rowset **out, struct error *err);
/* As draft_deletions, for a deletion file that the request brings. */
MUST_USE enum status draft_new_deletions(struct draft *draft, const Pb__Fragment *fragment,
                                         const rowset **out, struct error *err);
/* Gives the fragment a new deletion file that holds `rows`. */
MUST_USE enum status draft_write_deletions(struct draft *draft, Pb__Fragment *fragment,
                                           const rowset *rows, struct error *err);
/* A fragment's physical rows, from a footer where an old table does not record them. */
MUST_USE enum status draft_rows(struct draft *draft, const Pb__Fragment *fragment, uint64_t *out,
                                struct error *err);
enum data_version draft_data_version(const struct draft *draft);
/* Whether the schema and the fragments replace the head's rather than follow from them. */
bool draft_starts_afresh(const struct draft *draft);
/* The first version since read_version that dropped the field or started afresh, or NULL. */
const struct change *draft_field_ended(const struct draft *draft, int32_t field_id);
/* Makes `fields`, which become the draft's, the next schema. */
MUST_USE enum status draft_set_schema(struct draft *draft, Pb__Field **fields, size_t count,
                                      struct error *err);
/* Starts the draft as a copy of `source`. */
void draft_copy_version(struct draft *draft, const struct manifest *source);
/* Moves next_fragment_id on by `count`. */
MUST_USE enum status draft_take_fragment_ids(struct draft *draft, uint64_t count,
                                             struct error *err);
void draft_edit(struct draft *draft, const Pb__Fragment *before, Pb__Fragment *after);
/* The last edit that an earlier member of the group made to the fragment, or NULL. */
const struct fragment_edit *draft_earlier_edit(const struct draft *draft, uint64_t fragment_id);
/* The newest version since read_version that touched the fragment; the head if none says so. */
uint64_t draft_last_writer(const struct draft *draft, uint64_t fragment_id);

/* Unpredictable values for the names of new files. */
uint64_t draft_random(struct draft *draft);
char *draft_uuid(struct draft *draft);
/* `path` is relative to the table. */
void draft_write(struct draft *draft, const char *path, struct bytes content);
PRINTF_LIKE(2, 3) void draft_warn(struct draft *draft, const char *format, ...);
