/* Storage: local directories and S3, behind one blocking interface with batch calls. A store is
 * shared by all threads; a call belongs to the thread that runs it.
 *
 * Objects are named by location: an absolute path or s3://bucket/key. A location must lie under
 * one of the store's roots, and on disk be reached without symbolic links (STATUS_FORBIDDEN). */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

struct store;
struct store_backend;

enum store_verb {
    STORE_GET,    /* the whole object, or its last `tail` bytes */
    STORE_STAT,   /* size, time and tag only */
    STORE_CREATE, /* only if absent, whole or not at all, durably; makes missing folders */
    STORE_PUT,    /* the same, but replaces */
    STORE_DELETE, /* a missing object is no failure */
    STORE_LIST,   /* what is directly in a folder; a missing folder is empty */
};

struct store_entry {
    const char *name; /* relative to the folder, with no "/" at the end */
    bool is_folder;
    uint64_t size; /* these two are filled in with `details` */
    int64_t modified_ns;
};

struct store_call {
    enum store_verb verb;
    const char *location;

    uint64_t tail;      /* GET: 0 for everything */
    uint64_t bytes_max; /* GET: a larger answer is STATUS_TOO_LARGE; 0 for no limit */
    bool make_durable;  /* GET, STAT: someone else wrote it; on disk, sync it and its folder */

    const struct bytes *parts; /* CREATE, PUT: the content, in pieces */
    size_t part_count;
    /* CREATE: the name is random and nobody looks for it before this succeeds, so a crash may
     * leave part of the object there. On disk that saves a sync. */
    bool unreferenced;
    bool may_trail; /* see store_run_then_create */

    /* LIST. Entries come in the byte order of their names, where a folder sorts as "name/". */
    const char *after; /* start after this name ("name/" for a folder), or NULL */
    size_t limit;      /* 0 for all */
    bool recursive;    /* the objects at any depth, and no folders */
    bool details;
    bool temporaries; /* on disk: only the files of unfinished writes, which are otherwise hidden */

    /* A folder's stamp changes whenever a name in it does; 0 is unknown, and all that S3 gives.
     * LIST sets it, and if it was passed in and still holds, sets `unchanged` in place of entries.
     * CREATE moves it past its own write if it held until then, and otherwise sets it to 0.
     * It can miss a change made within milliseconds of the one that it records. */
    uint64_t stamp;
    /* LIST: the stamp need only follow names with this ending, which is a constant and the same in
     * every call for the folder. */
    const char *stamp_suffix;

    /* STATUS_OK, STATUS_NOT_FOUND, STATUS_EXISTS (CREATE: other bytes are there),
     * STATUS_UNAVAILABLE (nothing was written) or STATUS_OUTCOME_UNKNOWN (a write may have landed,
     * or may yet, and reading back did not settle it). A CREATE that finds the very same bytes in
     * place succeeds, so contents that compete for a name must be unique. A bad
     * location is STATUS_INVALID or STATUS_FORBIDDEN. What is no regular file is not found, and
     * STATUS_DAMAGED when it is in the way of a write. */
    enum status status;
    const char *failure; /* the cause in one line, free of secrets */
    struct bytes content;
    uint64_t size; /* of the whole object */
    int64_t modified_ns;
    const char *tag; /* GET, STAT, CREATE: differs once the object has been replaced */
    bool needs_sync; /* GET, STAT: without `make_durable`, a crash might still take it away */
    LIST(struct store_entry) entries;
    bool more; /* LIST stopped at `limit` */
    bool unchanged;
};

/* Runs the calls, in parallel and in no order, within the store's deadline. Results are in
 * `arena`. */
void store_run(struct store *store, struct arena *arena, struct store_call *calls, size_t count);
/* The same, but the last call, a CREATE, takes effect only after all the others have succeeded, and
 * only before `until_ns` on the monotonic clock. If not, it is STATUS_SKIPPED and has done nothing.
 * On disk its bytes are written beside theirs. Elsewhere the order costs a round trip, so if all
 * the others have `may_trail`, the CREATE runs beside them whatever becomes of them. Returns
 * whether it did. */
bool store_run_then_create(struct store *store, struct arena *arena, struct store_call *calls,
                           size_t count, int64_t until_ns);
/* A finished call's status, with the location and the cause in `err`. */
MUST_USE enum status store_call_status(const struct store_call *call, struct error *err);
/* Runs one call and returns store_call_status. */
MUST_USE enum status store_do(struct store *store, struct arena *arena, struct store_call *call,
                              struct error *err);

struct store_settings {
    const char *warehouse;    /* a directory, made if missing, or s3://bucket/prefix */
    const char *const *roots; /* further places where tables and base paths may lie */
    size_t root_count;
    unsigned deadline_ms; /* for a batch, retries included; 0 for the default */
    bool read_only;       /* make nothing, and do not probe create-if-absent */
    const char *s3_ca_file;
    const char *s3_addressing; /* "path", "virtual" or NULL to choose */
    bool s3_instance_metadata; /* may ask the instance metadata service for credentials */
    const char *s3_vend_role;  /* the ARN of the role whose keys store_issue_keys gives; or NULL */
    unsigned s3_vend_duration_s;
    /* Serves every root, in place of the backend that its location calls for; or NULL. */
    const struct store_backend *backend;
    void *backend_state;
};

MUST_USE enum status store_open(const struct store_settings *settings, struct store **out,
                                struct error *err);
void store_close(struct store *store);
/* The warehouse's location, with symbolic links resolved. Lasts as long as the store. */
const char *store_warehouse(const struct store *store);
/* Whether the location lies under a root. */
bool store_allows(const struct store *store, const char *location);
/* Removes a folder and all in it. */
MUST_USE enum status store_remove_tree(struct store *store, const char *location,
                                       struct error *err);
/* What a Lance client needs to reach the location, without secrets: keys and values in turn. */
text_list store_client_options(const struct store *store, struct arena *arena,
                               const char *location);

/* What keys for a client may reach. */
struct store_scope {
    const char *table;
    bool may_write; /* add files and stage manifests; never publish or delete a version */
    /* To read only: other tables, and folders of data files, without any table inside them. */
    text_list base_tables, base_folders;
};

struct store_keys {
    const char *id, *secret, *token;
    int64_t expires_ns;       /* on the wall clock */
    const char *session_name; /* under which the store's own logs show them; no secret */
};

/* Whether store_issue_keys can cover the location. */
bool store_issues_keys(const struct store *store, const char *location);
/* Short-lived keys, in `arena`, for locations of which store_issues_keys holds. May wait for the
 * network. STATUS_UNSUPPORTED if keys cannot be limited to this scope. */
MUST_USE enum status store_issue_keys(struct store *store, struct arena *arena,
                                      const struct store_scope *scope, struct store_keys *out,
                                      struct error *err);

/* Calls made so far; any thread. */
uint64_t store_call_count(const struct store *store, enum store_verb verb);
