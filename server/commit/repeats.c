#include "server/commit/repeats.h"

#include <inttypes.h>
#include <string.h>

/* Takes job `i`, which has its answer, out of the group. The others keep their order. */
static void retire(struct group *group, size_t i)
{
    group->count--;
    memmove(group->jobs + i, group->jobs + i + 1, (group->count - i) * sizeof(*group->jobs));
}

static enum status check_built_on(struct group *group, uint64_t number, struct error *err)
{
    struct landing_reader reader = snapshot_landing_reader(
        group->context->store, group->arena, &group->snapshot, group->context->branch);
    struct version ours;
    enum landing landing = LANDING_UNKNOWN;
    enum status status =
        versions_read_one(&reader.log, group->arena, group->snapshot.head, number, &ours, err);
    if (status == STATUS_OK)
        status = landing_read(&reader, &ours, NULL, &landing, err);
    if (status == STATUS_UNAVAILABLE || landing == LANDING_BUILT_ON)
        return status;
    return error_set(err, STATUS_OUTCOME_UNKNOWN,
                     "this manifest is version %" PRIu64 ", but the table does not show that later "
                     "versions were built on it; look at the newest before committing again",
                     number);
}

/* In each of the next three, success means a repeat if `result.replayed` is set, and otherwise that
 * the job has yet to be planned. */

static enum status find_staged_repeat(struct group *group, struct commit_job *job)
{
    const struct staged_manifest *staged = job->request.staged;
    const struct manifest *head = group->snapshot.head;
    if (head != NULL && staged->naming != group->snapshot.naming)
        return error_set(
            &job->error, STATUS_INVALID,
            "the table names its manifests in the scheme V%d, and Lance cannot open a mixture",
            group->snapshot.naming);
    if (head == NULL || staged->version > head->version)
        return STATUS_OK;
    struct version_log log = snapshot_log(group->context->store, &group->snapshot);
    struct store_call get = {
        .verb = STORE_GET,
        .location = path_of_manifest(group->arena, log.location, log.naming, staged->version),
        .bytes_max = staged->file.len};
    enum status status = store_do(log.store, group->arena, &get, &job->error);
    if (status == STATUS_UNAVAILABLE)
        return status;
    if (status != STATUS_OK || !bytes_equal(get.content, staged->file))
        return STATUS_OK;
    if (staged->version < head->version)
        TRY(check_built_on(group, staged->version, &job->error));
    job->result.version = staged->version;
    job->result.replayed = true;
    job->manifest_tag = get.tag;
    return STATUS_OK;
}

static enum status find_keyed_repeat(struct group *group, struct commit_job *job)
{
    const struct commit_request *request = &job->request;
    const Pb__KeyRecord *earlier;
    TRY(journal_find(group->follower->journal, group->arena, request, &earlier, &job->error));
    if (earlier == NULL)
        return STATUS_OK;
    if (!bytes_equal(wire_bytes(earlier->body_hash),
                     (struct bytes){request->body_hash, sizeof(request->body_hash)}))
        return error_set(
            &job->error, STATUS_KEY_REUSED,
            "this Idempotency-Key or transaction uuid committed another body as version %" PRIu64
            "; give each commit a key of its own",
            earlier->version);
    job->result.version = earlier->version;
    job->result.fragment_ids =
        (u64_list){earlier->fragment_ids, earlier->n_fragment_ids, earlier->n_fragment_ids};
    job->result.replayed = true;
    return STATUS_OK;
}

/* A commit is refused whole if one of its receipts has been committed, because its files hold the
 * rows of all of them. */
static enum status find_receipts(struct group *group, struct commit_job *job)
{
    const struct commit_request *request = &job->request;
    for (size_t i = 0; i < request->receipts.count; i++) {
        Pb__Receipt *earlier;
        TRY(journal_find_receipt(group->follower->journal, group->arena, request->caller,
                                 request->receipts.items[i]->key, &earlier, &job->error));
        if (earlier == NULL)
            continue;
        if (!request->finds_receipts)
            return error_conflict(&job->error, earlier->version, false,
                                  "the receipt \"%s\" was committed in version %" PRIu64,
                                  earlier->key, earlier->version);
        LIST_PUSH(group->arena, &job->result.receipts, earlier);
    }
    return STATUS_OK;
}

static enum status find_repeat(struct group *group, struct commit_job *job)
{
    const struct binding *binding = group->snapshot.binding;
    shared_keep(job->arena, binding->shared);
    job->location = binding->location;
    job->uid = binding->entry.uid;
    job->result = (struct commit_result){.operation = job->result.operation};
    if (job->request.table_uid != NULL && !text_equal(job->request.table_uid, job->uid))
        return error_conflict(
            &job->error, 0, false,
            "\"%s\" now stands for the table %s, not %.64s, which was dropped or renamed",
            job->id.text, job->uid, job->request.table_uid);
    if (job->request.staged != NULL)
        return find_staged_repeat(group, job);
    TRY(find_keyed_repeat(group, job));
    return job->result.replayed ? STATUS_OK : find_receipts(group, job);
}

void repeats_answer(struct group *group)
{
    for (size_t i = group->count; i > 0; i--) {
        struct commit_job *job = group->jobs[i - 1];
        job->error.status = find_repeat(group, job);
        if (job->error.status != STATUS_OK || job->result.replayed || job->request.finds_receipts)
            retire(group, i - 1);
    }
}

/* Whether a request can get this outcome because it has already been carried out. */
static bool could_be_repeat(enum status status)
{
    return status == STATUS_OK || status == STATUS_CONFLICT || status == STATUS_FILE_MISMATCH ||
           status == STATUS_TABLE_EXISTS || status == STATUS_VERSION_NOT_FOUND ||
           status == STATUS_COLUMN_NOT_FOUND || status == STATUS_INDEX_NOT_FOUND;
}

bool repeats_answer_doubted(struct group *group)
{
    const struct journal *journal = group->follower->journal;
    size_t before = group->count;
    for (size_t i = group->count; i > 0; i--) {
        struct commit_job *job = group->jobs[i - 1];
        if (!could_be_repeat(job->error.status) ||
            !journal_doubts(journal, &job->request, job->result.newest_file_ns))
            continue;
        const char *refusal =
            job->error.status == STATUS_OK
                ? ""
                : arena_printf(group->arena, " (as a new request: %.600s)", job->error.message);
        error_set(
            &job->error, STATUS_OUTCOME_UNKNOWN,
            "versions before %" PRIu64 " were cleaned up before their keys were recorded, and this "
            "request may be among them; look at the table, and if it is not there send it again "
            "with the newest version as read_version%s",
            journal_state(journal)->gap_end_version, refusal);
        retire(group, i - 1);
    }
    return group->count < before;
}
