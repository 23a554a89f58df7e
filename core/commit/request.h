/* A request to commit, from either door, and its answer. Plain values; whoever builds a request
 * keeps what it points to alive until the answer comes. core/ never changes a request. */
#pragma once

#include "core/base/choice.h"
#include "core/commit/keys/claim.h"
#include "core/format/manifest.h"
#include "core/format/paths.h"
#include "core/format/selection.h"
#include "core/history/operation.h"
#include "core/schema/diff.h"

/* A change to a column that is named by its path, for project and update_config. */
struct column_edit {
    const char *path;
    bool drop;
    const char *rename; /* or NULL */
    enum choice nullable;
    Pb__MapUpdate *metadata; /* or NULL */
};

typedef LIST(struct column_edit) column_edit_list;
typedef LIST(Pb__Receipt *) receipt_list;

/* A manifest that a Lance client built. It is published as it is, or refused. */
struct staged_manifest {
    struct bytes file;
    uint64_t version; /* that the client asks for */
    enum manifest_naming naming;
};

struct commit_request {
    enum operation operation;
    /* The change; see request_begin. A data file without `fields` binds by the names in its
     * footer. A read_version of 0 means that none was given. */
    Pb__Transaction *transaction;
    /* If set, the operation and the transaction come from it instead. */
    const struct staged_manifest *staged;

    /* The writer's input (append, update, rewrite, data_replacement) or the table's next schema
     * (create, overwrite, merge, project), in place of the transaction's. May be NULL. */
    const struct schema *schema;
    const bool *id_given; /* by position in `schema`; elsewhere its ids are placeholders */
    const struct entries *schema_metadata; /* NULL keeps the table's */
    column_edit_list column_edits;
    LIST(Pb__Conversion *) conversions;
    /* Delete and update: rows at read_version for which we write the deletion files. Their
     * fragments are among the transaction's updated ones, with nothing but an id. */
    row_selection deleted_rows;
    key_claim_list keys;
    const char *index_name;                /* drop_index */
    const struct manifest *clone_source;   /* clone, also when staged */
    struct assignment_request *assignment; /* or NULL; see core/assignment/ */

    const char *data_storage_version; /* create and overwrite; or NULL */
    enum choice semantic_types;       /* create */
    bool stable_row_ids;              /* create */
    bool v1_manifest_names;           /* create */
    bool keeps_fragments;             /* merge: it lists none, and adds columns without files */
    bool lacks_rows;                  /* delete and update: JSON without any list of rows */
    bool must_exist;                  /* an overwrite is not to create the table */
    bool nulls_checked;
    bool holds_writers; /* if it loses a race, until its retry; see server/commit/fairness.h */
    bool dry_run;

    unsigned features;     /* that the client named */
    bool may_alter;        /* whether the caller may do what needs the role alter */
    const char *table_uid; /* these five may be NULL */
    const char *key;
    const char *caller;
    const char *message;
    const char *request_id;
    uint8_t body_hash[16];
    receipt_list receipts; /* sorted by key */
    bool finds_receipts;   /* a dry run that only asks which of them have been committed */
};

/* Sets the operation and gives `request` an empty transaction that holds its Lance form. */
void request_begin(struct arena *arena, struct commit_request *request, enum operation operation);
/* Takes the transaction, the operation and the message from an encoded Lance Transaction. */
MUST_USE enum status request_from_protobuf(struct arena *arena, struct commit_request *request,
                                           struct bytes encoded, struct error *err);

struct commit_result {
    enum operation operation;
    uint64_t version;
    uint64_t read_version; /* as the request or its staged manifest gave it */
    u64_list fragment_ids; /* of new or reserved fragments */
    bool replayed;
    bool recheck_keys;   /* with a conflict: only the keys of new fragments are in the way */
    u64_list upsert_key; /* for an append: the field ids that upserts match on; see key_hint.h */
    const struct policy *policy; /* that it was judged by, or NULL */
    receipt_list receipts;       /* those that were found, for `finds_receipts` */
    bool reaches_back;      /* to old files, so a cleanup must be held off while it is published */
    int64_t newest_file_ns; /* when the last of its data files was written; 0 if none was read */
    finding_list warnings;
    finding_list violations; /* with a refusal that has several causes */
    /* The schemas around the commit; `before` is NULL for a new table, and both for a replay. */
    const struct schema *before, *after;
    diff_list schema_changes;
    struct entries schema_metadata; /* afterwards */
    unsigned features;              /* of the table afterwards */
};
