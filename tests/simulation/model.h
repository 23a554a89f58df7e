/* The table as a set of numbered rows. The model watches every change to storage, works out which
 * manifests are true versions, and checks each against what its requests meant. It belongs to the
 * fiber that is running, and never yields. */
#pragma once

#include "core/format/manifest.h"
#include "core/format/rowset.h"
#include "core/history/operation.h"
#include "server/commit/job.h"

/* What a client means to do, however often it is sent. */
struct intent {
    const char *name; /* its idempotency key, and its commit message */
    enum operation operation;
    const char *json;
    const rowset *removes, *adds; /* row numbers */
    uint64_t restores;            /* a version */
    bool is_keyed;
    bool was_in_doubt; /* a try ended without a definite answer */
    bool was_refused;

    uint64_t landed_in; /* the version, or 0 */
    u64_list fragment_ids;
};

/* A data file. Its rows are numbers that only the model keeps. */
struct data_file {
    const char *name;
    uint32_t *rows;
    size_t row_count;
    size_t versions; /* that exist and have it */
};

struct model_fragment {
    uint32_t id;
    struct data_file *file;
    const rowset *deleted; /* offsets */
    const char *deletion_file;
};

struct model_version {
    uint64_t number;
    const struct manifest *manifest;
    const char *transaction_file;
    LIST(struct model_fragment) fragments;
    const rowset *rows;
    bool exists, is_from_daemon;
};

struct intent *model_new_intent(enum operation operation);
struct data_file *model_new_file(const uint32_t *rows, size_t count);
uint32_t model_new_row(void);
/* The manifest that names this transaction file is that intent's. */
void model_note_manifest(const char *transaction_file, struct intent *intent);

/* 0 before the first version. */
uint64_t model_head(void);
const struct model_version *model_version(uint64_t number);
/* The requests that are in a true version. */
size_t model_commit_count(void);

/* Storage has just gained or lost the object. */
void model_saw_create(const char *location, struct bytes content);
void model_saw_delete(const char *location);
/* A daemon has answered a try. */
void model_saw_answer(struct intent *intent, const struct commit_job *job);
