/* What store.c hands to a backend, and the steps that all backends take. */
#pragma once

#include "server/store/store.h"

/* The warehouse, or another place that the operator allows. Unchanged once the store is open. */
struct store_root {
    const struct store_backend *backend;
    void *state;            /* the backend's */
    const char *location;   /* with no "/" at the end, so empty for the top of the file system */
    const char *alias;      /* as it was given, which may pass through links; or NULL */
    const char *bucket;     /* on S3, else NULL */
    int fd;                 /* on disk */
    const char *unwritable; /* why nothing may be written there, or NULL */
    bool issues_keys;
};

/* A call whose location has been checked. */
struct store_task {
    struct store_call *call;
    int root_fd;        /* on disk */
    const char *bucket; /* on S3, else NULL */
    const char *path;   /* under the root or in the bucket; no empty, "." or ".." part */
};

/* What is wrong with a relative path, or NULL. One "/" may end it. */
const char *path_fault(const char *path);
char *path_without_end_slashes(struct arena *arena, const char *path);

/* What the last call of store_run_then_create waits for. */
struct store_gate {
    const struct store_call *others;
    size_t count;
    int64_t until_ns;
};

/* Asked once the others have ended. If it is shut, fails `last`. */
bool gate_admits(struct arena *arena, const struct store_gate *gate, struct store_call *last);

PRINTF_LIKE(4, 5)
void call_fail(struct arena *arena, struct store_call *call, enum status status, const char *format,
               ...);
bool call_writes(const struct store_call *call);
uint64_t call_content_size(const struct store_call *call);
bool call_content_equals(const struct store_call *call, struct bytes found);
/* Whether a listing that starts at `after` includes the entry. */
bool call_wants_entry(const struct store_call *call, const struct store_entry *entry);
/* Sorts the entries and applies `limit`. */
void call_finish_listing(struct store_call *call);
