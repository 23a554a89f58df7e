#include "server/routes/job.h"

struct commit_job *job_for_request(struct request *request, const char *branch)
{
    struct commit_job *job = NEW(request->arena, struct commit_job);
    job->arena = request->arena;
    job->submitter_must_return = request->is_on_loop;
    job->id = request->id;
    job->branch = branch;
    job->request.operation = OPERATION_UNKNOWN;
    job->request.features = request->features;
    job->request.may_alter = request_may_ask(request, ROLE_ALTER, &request->id, true);
    job->request.caller = request->caller;
    job->request.request_id = request->request_id;
    return job;
}

enum status job_submit(struct request *request, struct commit_job *job,
                       void (*done)(struct commit_job *job), void *context)
{
    job->done = done;
    job->context = context;
    queue_submit(request->service->queues, job);
    return STATUS_OK;
}

bool job_reply_if_refused(struct request *request, const struct commit_job *job)
{
    if (job->error.status == STATUS_OK)
        return false;
    const finding_list *violations = &job->result.violations;
    json_t *extra = json_object();
    if (violations->count > 0)
        json_object_set_new(extra, "violations", json_findings(violations));
    if (job->result.recheck_keys)
        json_object_set_new(extra, "recheck_keys", json_true());
    reply_error(request, &job->error, extra);
    return true;
}
