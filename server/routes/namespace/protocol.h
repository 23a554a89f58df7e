/* What the routes of the Lance Namespace REST protocol share. Runs on the request's worker;
 * results live in the request's arena. */
#pragma once

#include "server/catalog/lifecycle.h"
#include "server/catalog/listing.h"
#include "server/router/request.h"
#include "server/routes/job.h"
#include "server/routes/namespace/guard.h"
#include "server/table/tables.h"

/* Starts reading the body, which may have `keys` beside those that every request has. Lance
 * clients make some calls of their own accord, and a newer one must not be locked out by a key
 * that it adds; there `keys` is NULL, for any. An `id` must agree with the route's. */
MUST_USE enum status protocol_body(struct request *request, const char *keys,
                                   struct json_reader *reader, struct json_at *body,
                                   struct error *err);
/* The position of the value among `choices`, which end in NULL; 0 if it is absent. Case and
 * underscores do not matter. */
unsigned protocol_choice(struct json_at at, const char *const *choices);
/* An object of text values, borrowed; or NULL. */
json_t *protocol_properties(struct json_at at);
/* A new reference to `properties`, or to an empty object for NULL. */
json_t *protocol_properties_json(json_t *properties);
/* A branch's name; NULL for main. */
const char *protocol_branch(struct json_at at);
MUST_USE enum status protocol_query_branch(const struct request *request, const char **out,
                                           struct error *err);

struct page {
    size_t limit;
    const char *token; /* NULL on the first page */
};

/* From the query or, failing that, from `body`, which may be NULL. */
MUST_USE enum status protocol_page(const struct request *request, const struct json_at *body,
                                   struct page *out, struct error *err);
/* The page that the query asks for, of the tables or namespaces that the caller may see. */
MUST_USE enum status protocol_listing(struct request *request, bool recursive, struct listing *out,
                                      struct error *err);
/* Replies {key: items, "page_token": token}. Takes the reference to `items`. */
enum status protocol_reply_page(struct request *request, const char *key, json_t *items,
                                const char *token);

/* Reads the route's table or its branch, which must exist. The head is NULL if it is only
 * declared. */
MUST_USE enum status protocol_table(struct request *request, const char *branch,
                                    struct table_state *out, struct error *err);
/* One of its versions; the head for 0. */
MUST_USE enum status protocol_version(struct request *request, const struct table_state *state,
                                      uint64_t version, const struct manifest **out,
                                      struct error *err);
/* Both in one, for a version whose flags must let us read it. */
MUST_USE enum status protocol_snapshot(struct request *request, const char *branch,
                                       uint64_t version, const struct manifest **out,
                                       struct error *err);
/* The names of a version's indices, sorted, without Lance's own. */
text_list protocol_index_names(struct arena *arena, const struct manifest *manifest);
/* Adds the location and what a client needs to commit there; see credentials_add_options. */
MUST_USE enum status protocol_add_access(struct request *request, const char *location,
                                         const struct manifest *manifest, bool vend, json_t *reply,
                                         struct error *err);

/* A location as Lance's object store names it: without scheme, bucket or leading slash. */
const char *protocol_store_path(const char *location);
/* The protocol's TableVersion. `tag` may be NULL. */
json_t *protocol_version_json(struct arena *arena, const struct version_log *log,
                              const struct version_entry *version, const char *tag);

/* Submits the job, whose reply will be the new version or the refusal. */
enum status protocol_commit(struct request *request, struct commit_job *job);
/* The id under which transaction/describe finds a version. */
json_t *protocol_transaction_id(uint64_t version);

/* A change that makes no version, from its judgement by policy to its entry in the audit trail. */
struct audited_change {
    struct request *request;
    const char *action;
    struct object_id id;
    bool is_table;
    const char *detail; /* or NULL */
    finding_list findings;
    struct lifecycle_change lifecycle;
};

/* `lifecycle` is ready to run for a table. */
struct audited_change *audited_begin(struct request *request, const char *action,
                                     const struct object_id *id, bool is_table);
/* Asks policy whether versions of the table may be deleted. */
MUST_USE enum status audited_guard_versions(struct audited_change *change,
                                            const struct table_state *state, struct error *err);
/* Records the outcome and returns `status`. */
enum status audited_end(const struct audited_change *change, enum status status,
                        const struct error *err);
/* Records the refusal in `err` and replies with it. */
enum status audited_refuse(const struct audited_change *change, const struct error *err);
/* Records the success and replies. Takes the caller's reference to `reply`. */
enum status audited_reply(const struct audited_change *change, json_t *reply);
