/* How every route that commits hands its request to the table's queue. The handler's thread. */
#pragma once

#include "server/commit/queue.h"
#include "server/router/request.h"

/* A job for the route's table, with all that says who asks, in the request's arena. */
struct commit_job *job_for_request(struct request *request, const char *branch);
/* Queues the job; `done` must see to the reply, and finds `context` in the job. The handler must
 * leave the request alone from here on, and return what this returns. */
enum status job_submit(struct request *request, struct commit_job *job,
                       void (*done)(struct commit_job *job), void *context);
/* Replies with the job's refusal, if it was refused. */
bool job_reply_if_refused(struct request *request, const struct commit_job *job);
