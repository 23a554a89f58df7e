/* One store call as a series of S3 requests: which comes next, and what a reply means.
 * Used by the thread that runs the batch. */
#pragma once

#include "server/store/s3/sigv4.h"
#include "server/store/s3/transport.h"
#include "server/store/task.h"

struct s3_operation {
    const struct store_task *task;
    struct arena *arena; /* the caller's */

    const char *page_token;
    bool reading_back; /* CREATE: the next request looks at what has the name */
    bool name_taken;   /* CREATE: the store answered 412 */
    bool in_doubt;     /* a write may have landed, or may yet */
    const char *cause; /* of the last failure */
};

enum s3_step {
    S3_DONE,     /* the call has its result */
    S3_CONTINUE, /* send the next request at once */
    S3_RETRY,    /* the same, after a pause; or give up */
};

/* Why a CREATE is STATUS_EXISTS, when it was the store that enforced the condition. */
extern const char s3_condition_failed[];

/* Fills in all but the host and the path; `exchange` gets the limits on the reply. */
void s3_operation_request(const struct s3_operation *operation, struct sigv4_request *request,
                          struct exchange *exchange);
enum s3_step s3_operation_reply(struct s3_operation *operation, const struct exchange *reply);
/* Fails the call with the last cause. */
void s3_operation_give_up(struct s3_operation *operation);
