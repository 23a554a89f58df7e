/* The commit route, and the one that asks which receipts have been committed. */
#include "api/commit_json.h"
#include "api/receipt_json.h"
#include "api/snapshot_json.h"
#include "server/base/system.h"
#include "server/routes/job.h"
#include "server/routes/lookup.h"

#include <string.h>
#include <strings.h>

enum { key_bytes_max = 256, parsed_bytes_per_byte = 16, small_append_bytes_max = 2 << 10 };

static void reply(struct commit_job *job)
{
    struct request *request = job->context;
    if (job_reply_if_refused(request, job))
        return;
    json_t *body = commit_result_to_json(request->arena, &job->result, job->request.dry_run);
    json_object_set_new(body, "location", json_text(job->location));
    json_object_set_new(body, "table_uid", json_text(job->uid));
    if (job->request.dry_run)
        json_object_set_new(body, "storage_options",
                            pairs_to_json(store_client_options(request->service->store,
                                                               request->arena, job->location)));
    reply_json(request, 200, body);
}

static void set_body_hash(struct commit_request *commit, struct bytes body)
{
    uint8_t digest[32];
    system_sha256(body, digest);
    memcpy(commit->body_hash, digest, sizeof(commit->body_hash));
}

static enum status read_key(const struct request *request, const char **key, struct error *err)
{
    *key = request_header(request, "idempotency-key");
    if (*key != NULL &&
        (**key == '\0' || strlen(*key) > key_bytes_max || !bytes_are_text(bytes_of_text(*key))))
        return error_set(err, STATUS_INVALID,
                         "Idempotency-Key: expected 1 to %d bytes of UTF-8 text", key_bytes_max);
    return STATUS_OK;
}

static bool is_protobuf(const struct request *request)
{
    static const char *const types[] = {"application/x-protobuf", "application/protobuf"};
    const char *type = request_header(request, "content-type");
    for (size_t i = 0; type != NULL && i < ARRAY_LEN(types); i++) {
        if (strncasecmp(type, types[i], strlen(types[i])) == 0)
            return true;
    }
    return false;
}

static enum status read_protobuf(struct request *request, struct arena *scratch,
                                 struct commit_request *commit, struct error *err)
{
    TRY(request_reserve(request, scratch, request->body.len * wire_swell_max, err));
    set_body_hash(commit, request->body);
    TRY(request_from_protobuf(request->arena, commit, request->body, err));
    if (strlen(commit->transaction->uuid) > key_bytes_max)
        return error_set(err, STATUS_INVALID, "the transaction's uuid is longer than %d bytes",
                         key_bytes_max);
    return STATUS_OK;
}

static enum status read_json(struct request *request, struct arena *scratch,
                             struct commit_request *commit, struct error *err)
{
    if (request->body.len == 0)
        return error_set(err, STATUS_INVALID,
                         "the body is empty; expected JSON such as {\"operation\": "
                         "\"append\", \"files\": [\"a.lance\"]}");
    json_t *body;
    TRY(request_parse_read_only(request, scratch, &body, err));
    TRY(commit_from_json(request->arena, body, commit, err));
    /* The same request in other spacing or key order is a repeat. */
    if (commit->key != NULL)
        set_body_hash(commit, json_canonical(scratch, body));
    return STATUS_OK;
}

static enum status read_body(struct request *request, struct commit_request *commit,
                             struct error *err)
{
    /* For what is not needed while the commit waits, such as the parsed JSON. */
    struct arena *scratch = arena_new_for(request->body.len * parsed_bytes_per_byte);
    size_t limit = request_decoded_bytes_max(request);
    arena_set_limit(request->arena, limit);
    enum status status =
        (is_protobuf(request) ? read_protobuf : read_json)(request, scratch, commit, err);
    if (arena_is_full(request->arena))
        status = error_set(err, STATUS_TOO_LARGE,
                           "once decoded, the commit takes over the limit of %zu bytes, which "
                           "follows from --max-commit-body; send several commits",
                           limit);
    arena_set_limit(request->arena, 0);
    /* Twice, since the committer works on a copy. */
    request_charge(request, 2 * arena_size(request->arena));
    arena_free(scratch);
    return status;
}

static enum status read_job(struct request *request, struct commit_job *job, struct error *err)
{
    TRY(request_query_bool(request, "dry_run", &job->request.dry_run, err));
    TRY(lookup_branch(request, &job->branch, err));
    TRY(read_key(request, &job->request.key, err));
    TRY(read_body(request, &job->request, err));
    if (job->branch != NULL && job->request.operation == OPERATION_CREATE)
        return error_set(err, STATUS_INVALID,
                         "a branch starts from a version of its table; use branches/create");
    job->request.must_exist = job->branch != NULL;
    return STATUS_OK;
}

/* Other operations can be much work in few bytes, such as an update of "all" the rows. A key cannot
 * be given twice, so a body that begins like this is an append or is refused. */
static bool is_small_append(struct bytes body)
{
    static const char *const starts[] = {"{\"operation\":\"append\"", "{\"operation\": \"append\""};
    for (size_t i = 0; body.len <= small_append_bytes_max && i < ARRAY_LEN(starts); i++) {
        struct bytes start = bytes_of_text(starts[i]);
        if (bytes_equal(start, (struct bytes){body.data, MIN(body.len, start.len)}))
            return true;
    }
    return false;
}

static enum status handle_commit(struct request *request, struct error *err)
{
    struct commit_job *job = job_for_request(request, NULL);
    enum status status = read_job(request, job, err);
    if (status == STATUS_OK)
        job_submit(request, job, reply, request);
    else
        queue_note_refusal(request->service->queues, job, err);
    return status;
}

static void reply_with_receipts(struct commit_job *job)
{
    struct request *request = job->context;
    if (!job_reply_if_refused(request, job))
        reply_json(request, 200,
                   json_pack("{s:o}", "receipts", receipts_to_json(&job->result.receipts)));
}

/* Only a table's committer may read its journal, so the question waits in the queue. */
static enum status handle_receipts(struct request *request, struct error *err)
{
    struct commit_job *job = job_for_request(request, NULL);
    json_t *json;
    TRY(lookup_branch(request, &job->branch, err));
    TRY(request_json(request, &json, err));
    struct json_reader reader;
    struct json_at body = json_root(&reader, request->arena, json, err);
    json_only(&body, "receipts");
    request_begin(request->arena, &job->request, OPERATION_APPEND);
    job->request.receipts = receipts_from_json(json_need(&body, "receipts"));
    job->request.dry_run = job->request.finds_receipts = true;
    TRY(json_status(&body));
    return job_submit(request, job, reply_with_receipts, request);
}

const struct route commit_routes[] = {
    {"POST", "/v1/table/{id}/commit", SCOPE_TABLE, ROLE_WRITE, handle_commit,
     .query = "dry_run branch", .large_body = true, .is_quick = is_small_append},
    {"POST", "/v1/table/{id}/receipts", SCOPE_TABLE, ROLE_WRITE, handle_receipts,
     .query = "branch"},
    {0},
};
