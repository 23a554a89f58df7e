/* version/create: a Lance client has staged a manifest beside the table's versions, and asks for
 * it to be published. */
#include "core/history/transaction.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/base/system.h"
#include "server/catalog/receipts.h"
#include "server/catalog/refs.h"
#include "server/commit/held_replies.h"
#include "server/routes/namespace/protocol.h"

#include <inttypes.h>
#include <string.h>

/* A staged manifest is in memory as a file, parsed, and in part decoded, until it is answered. */
enum { bytes_per_file_byte = 4, small_file_bytes = 16 << 10 };

struct staging {
    struct request *request;
    const char *branch;
    const char *given_path;
    uint64_t given_size; /* 0 if none */
    bool is_from_lance;
    struct table_state table;
    struct version_log log;       /* of the branch, with the naming that the client asks for */
    const char *location;         /* of the staged file */
    struct store_call early_read; /* of that file, if the cache knew where it would be */
    bool is_too_late;
    struct attempt attempt;
    struct receipt receipt;
    struct staged_manifest staged;
    const struct manifest *clone_source;
    bool repeated; /* the staged file is gone, and `staged` holds what it was published as */
};

static enum status read_request(struct staging *staging, struct error *err)
{
    static const char *const schemes[] = {"", "V1", "V2", NULL};
    struct json_reader reader;
    struct json_at body;
    TRY(protocol_body(staging->request, NULL, &reader, &body, err));
    staging->branch = protocol_branch(json_member(&body, "branch"));
    staging->given_path = json_read_text(json_need(&body, "manifest_path"));
    staging->given_size = json_read_u64(json_member(&body, "manifest_size"), INT64_MAX);
    /* Lance sends the tag, and never stages the same bytes twice. Another program might do that to
     * repeat a request, which only reading its file can show. */
    staging->is_from_lance = json_member(&body, "e_tag").value != NULL;
    struct json_at version = json_need(&body, "version");
    if (json_integer_value(version.value) < 0)
        json_refuse(&version, "a detached version is no part of the table's history, and is not "
                              "committed through the daemon");
    staging->staged.version = json_read_u64(version, INT64_MAX);
    staging->staged.naming = protocol_choice(json_member(&body, "naming_scheme"), schemes);
    return json_status(&body);
}

/* Whether `name` is <a manifest's name>-<anything plain>, for the version that was asked for. */
static bool accept_name(struct staging *staging, const char *name)
{
    const char *mark = strstr(name, ".manifest-");
    if (mark == NULL || strchr(name, '/') != NULL || !path_is_plain(name))
        return false;
    size_t length = (size_t)(mark - name) + strlen(".manifest");
    uint64_t version;
    enum manifest_naming naming;
    if (!path_parse_manifest_name(arena_strndup(staging->request->arena, name, length), &version,
                                  &naming) ||
        version != staging->staged.version)
        return false;
    if (staging->staged.naming == 0)
        staging->staged.naming = naming;
    return true;
}

static enum status locate(struct staging *staging, struct error *err)
{
    struct arena *arena = staging->request->arena;
    const char *table = staging->table.entry.location;
    const char *chain = refs_branch_location(arena, table, staging->branch);
    const char *folder = arena_printf(arena, "%s/_versions/", chain);
    const char *name = text_after(staging->given_path, protocol_store_path(folder));
    if (name == NULL)
        name = text_after(path_to_location(arena, staging->given_path), folder);
    if (name == NULL)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest %.300s is not in %s; if \"%s\" was dropped or "
                         "renamed since it was opened, the name now stands for another table",
                         staging->given_path, folder, staging->request->id.text);
    if (!accept_name(staging, name))
        return error_set(err, STATUS_INVALID,
                         "\"%.200s\" is not the name of a staged manifest of version %" PRIu64
                         ", which is <its final name>-<uuid>",
                         name, staging->staged.version);
    staging->location = arena_printf(arena, "%s%s", folder, name);
    staging->log = (struct version_log){staging->table.log.store, chain, staging->staged.naming};
    staging->receipt = (struct receipt){staging->table.entry.uid, staging->location + strlen(table),
                                        staging->staged.version};
    return STATUS_OK;
}

/* A call that reads a manifest of the size to be expected, for which memory has been reserved. */
static enum status plan_read(const struct staging *staging, const char *location,
                             struct store_call *get, struct error *err)
{
    const struct manifest *head = staging->table.head;
    uint64_t expected = staging->given_size != 0 ? staging->given_size
                        : head == NULL           ? 0
                                                 : 2 * head->file_size;
    *get =
        (struct store_call){.verb = STORE_GET,
                            .location = location,
                            .bytes_max = MIN(MAX(expected, small_file_bytes), manifest_bytes_max)};
    return request_reserve(staging->request, staging->request->arena,
                           get->bytes_max * bytes_per_file_byte, err);
}

static enum status read_manifest_file(const struct staging *staging, const char *location,
                                      struct bytes *out, struct error *err)
{
    struct request *request = staging->request;
    struct store_call get = staging->early_read;
    if (get.location == NULL || !text_equal(get.location, location)) {
        TRY(plan_read(staging, location, &get, err));
        store_run(staging->log.store, request->arena, &get, 1);
    }
    if (get.status == STATUS_TOO_LARGE) {
        struct store_call stat = {.verb = STORE_STAT, .location = location};
        TRY(store_do(staging->log.store, request->arena, &stat, err));
        TRY(request_reserve(request, request->arena,
                            MIN(stat.size, manifest_bytes_max) * bytes_per_file_byte, err));
        get.bytes_max = manifest_bytes_max;
        store_run(staging->log.store, request->arena, &get, 1);
    }
    TRY(store_call_status(&get, err));
    *out = get.content;
    return STATUS_OK;
}

static enum status find_earlier_outcome(struct staging *staging, struct error *err)
{
    struct arena *arena = staging->request->arena;
    const struct version_log *log = &staging->log;
    const char *published =
        path_of_manifest(arena, log->location, log->naming, staging->staged.version);
    enum status status = read_manifest_file(staging, published, &staging->staged.file, err);
    if (status == STATUS_NOT_FOUND)
        return error_set(err, STATUS_INVALID, "the staged manifest %s does not exist",
                         staging->location);
    TRY(status);
    TRY(receipt_find(log->store, arena, &staging->receipt, staging->staged.file, &staging->repeated,
                     err));
    if (staging->repeated)
        return STATUS_OK;
    return error_conflict(err, staging->staged.version, false,
                          "version %" PRIu64 " exists, and nothing shows that it came from %s, "
                          "which is gone",
                          staging->staged.version, staging->location);
}

static enum status read_transaction(const struct staging *staging, Pb__Transaction **out,
                                    struct error *err)
{
    struct arena *arena = staging->request->arena;
    const struct manifest *manifest = NULL;
    struct bytes encoded;
    if (manifest_parse(staging->staged.file, NULL, &manifest, &encoded, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the staged manifest");
    const char *file = manifest_give(arena, manifest)->header->transaction_file;
    if (encoded.len == 0 && path_is_plain(file)) {
        const char *location =
            arena_printf(arena, "%s/_transactions/%s", staging->log.location, file);
        enum status status = read_manifest_file(staging, location, &encoded, err);
        if (status != STATUS_NOT_FOUND)
            TRY(status);
    }
    return transaction_unpack(arena, encoded, out, err);
}

/* A branch starts as a clone of a version of the same table, which it is then judged against. */
static enum status find_clone_source(struct staging *staging, struct error *err)
{
    struct request *request = staging->request;
    Pb__Transaction *transaction = NULL;
    TRY(read_transaction(staging, &transaction, err));
    if (operation_of(transaction) != OPERATION_CLONE)
        return error_set(err, STATUS_BRANCH_NOT_FOUND,
                         "the table \"%s\" has no branch \"%s\", and only a clone can start one",
                         request->id.text, staging->branch);
    const Pb__Clone *clone = transaction->clone;
    if (clone->as_branch_case == 0 || !text_equal(clone->branch_name, staging->branch))
        return error_set(err, STATUS_INVALID,
                         "the staged manifest starts another branch than \"%s\"", staging->branch);
    const char *parent = NULL;
    if (clone->by_name_case == PB__CLONE__BY_NAME_REF_NAME &&
        !text_equal(clone->ref_name, "main")) {
        parent = clone->ref_name;
        TRY(refs_check_branch_name(parent, err));
    }
    struct table_state source;
    TRY(protocol_table(request, parent, &source, err));
    if (!text_equal(path_to_location(request->arena, clone->ref_path), source.log.location) ||
        clone->ref_version == 0)
        return error_set(err, STATUS_INVALID,
                         "a branch must start from a version of its own table, at %s, but this one "
                         "starts from version %" PRIu64 " of %.300s",
                         source.log.location, clone->ref_version, clone->ref_path);
    return protocol_version(request, &source, clone->ref_version, &staging->clone_source, err);
}

/* Goes by the table as it was last seen, to refuse an attempt that has lost already, or else to
 * plan a read of the staged file beside the calls that find the table as it is. */
static enum status consult_cache(struct staging *staging, struct error *err)
{
    struct request *request = staging->request;
    struct table *table = table_acquire(request->service->tables, &request->id, staging->branch);
    bool is_located =
        table_peek(table, request->arena, &staging->table) && locate(staging, err) == STATUS_OK;
    staging->is_too_late =
        is_located && staging->is_from_lance &&
        table_check_winners(table, staging->staged.version, staging->location, err) != STATUS_OK;
    table_release(table);
    if (staging->is_too_late)
        return err->status;
    return is_located ? plan_read(staging, staging->location, &staging->early_read, err)
                      : STATUS_OK;
}

static enum status find_table(struct staging *staging, struct error *err)
{
    struct request *request = staging->request;
    if (staging->early_read.location != NULL) {
        TRY(tables_read_beside(request->service->tables, request->arena, &request->id,
                               staging->branch, &staging->early_read, &staging->table, err));
        if (staging->table.head != NULL)
            return STATUS_OK;
    }
    return protocol_table(request, staging->branch, &staging->table, err);
}

static enum status prepare(struct staging *staging, struct error *err)
{
    TRY(read_request(staging, err));
    TRY(consult_cache(staging, err));
    enum status found = find_table(staging, err);
    bool tries_again = found == STATUS_TABLE_NOT_FOUND && staging->branch == NULL &&
                       staging->table.entry.withdrawn;
    if (found != STATUS_BRANCH_NOT_FOUND && !tries_again)
        TRY(found);
    TRY(locate(staging, err));
    enum status status = read_manifest_file(staging, staging->location, &staging->staged.file, err);
    if (status == STATUS_NOT_FOUND)
        return find_earlier_outcome(staging, err);
    TRY(status);
    if (staging->given_size != 0 && staging->given_size != staging->staged.file.len)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest has %zu bytes, but manifest_size says %" PRIu64,
                         staging->staged.file.len, staging->given_size);
    return found == STATUS_BRANCH_NOT_FOUND ? find_clone_source(staging, err) : STATUS_OK;
}

static enum status reply_version(const struct staging *staging, const char *tag)
{
    struct version_entry entry = {staging->staged.version, staging->staged.file.len,
                                  system_now_ns()};
    return reply_json(
        staging->request, 200,
        json_pack("{s:o, s:o}", "transaction_id", protocol_transaction_id(entry.version), "version",
                  protocol_version_json(staging->request->arena, &staging->log, &entry, tag)));
}

/* The client need not wait while the staged file is exchanged for a receipt. */
static void reply_and_tidy(const struct staging *staging, const char *tag)
{
    struct arena *arena = arena_new();
    struct store *store = staging->log.store;
    struct store_call calls[] = {
        receipt_call(store, arena, &staging->receipt, staging->staged.file),
        {.verb = STORE_DELETE, .location = arena_strdup(arena, staging->location)},
    };
    reply_version(staging, tag);
    struct error err;
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        if (store_do(store, arena, &calls[i], &err) != STATUS_OK) {
            log_line(LOG_LEVEL_WARN, NULL, "a published manifest stays staged too: %s",
                     err.message);
            break;
        }
    }
    arena_free(arena);
}

/* On a worker of its own, so that the table's next commit does not wait for the tidying. */
static void finish_published(void *argument)
{
    const struct commit_job *job = argument;
    reply_and_tidy(job->context, job->manifest_tag);
}

/* A Lance client declares a table before it writes it, and does not clear up after a refusal. */
static void finish_refused_create(void *argument)
{
    const struct commit_job *job = argument;
    const struct staging *staging = job->context;
    struct request *request = staging->request;
    struct error err;
    if (lifecycle_withdraw(request->service->store, request->arena, &request->id,
                           staging->table.entry.uid, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, request->request_id, "\"%s\" stays declared: %s", request->id.text,
                 err.message);
    job_reply_if_refused(request, job);
}

static void finish(struct commit_job *job)
{
    const struct staging *staging = job->context;
    struct request *request = staging->request;
    enum status status = job->error.status;
    bool is_final = status != STATUS_OK && status != STATUS_CONFLICT &&
                    status != STATUS_OUTCOME_UNKNOWN && !job->error.retryable;
    if (is_final && staging->branch == NULL && staging->table.head == NULL)
        pool_submit_urgent(request->service->pool, finish_refused_create, job);
    else if (!job_reply_if_refused(request, job))
        pool_submit_urgent(request->service->pool, finish_published, job);
}

static void finish_in_turn(struct commit_job *job)
{
    struct staging *staging = job->context;
    attempt_end(staging->request->service->held_replies, &staging->attempt);
}

static void note_write(struct commit_job *job)
{
    struct staging *staging = job->context;
    attempt_will_write(staging->request->service->held_replies, &staging->attempt);
}

static enum status handle_create(struct request *request, struct error *err)
{
    struct staging *staging = NEW(request->arena, struct staging);
    staging->request = request;
    if (prepare(staging, err) != STATUS_OK && !staging->is_too_late)
        return audited_refuse(audited_begin(request, "create_version", &request->id, true), err);
    if (staging->repeated)
        return reply_version(staging, NULL);

    struct commit_job *job = job_for_request(request, staging->branch);
    job->request.staged = &staging->staged;
    if (staging->is_too_late) {
        queue_note_refusal(request->service->queues, job, err);
        attempt_too_late(request->service->held_replies, job);
        return err->status;
    }
    job->staged_at = staging->location;
    job->reads_winner = staging->is_from_lance;
    job->request.clone_source = staging->clone_source;
    job->request.table_uid = staging->table.entry.uid;
    if (!staging->is_from_lance)
        return job_submit(request, job, finish, staging);
    staging->attempt = (struct attempt){.job = job, .reply = finish};
    job->will_write = note_write;
    attempt_begin(request->service->held_replies, &staging->attempt);
    return job_submit(request, job, finish_in_turn, staging);
}

const struct route staged_routes[] = {
    {"POST", "/v1/table/{id}/version/create", SCOPE_TABLE, ROLE_WRITE, handle_create,
     .query = NULL},
    {0},
};
