/* One store call as a series of S3 requests: which comes next, and what a reply means.
 * Used by the thread that runs the batch. */
#pragma once

#include "server/base/transport.h"
#include "server/store/s3/s3_listing.h"
#include "server/store/s3/sigv4.h"
#include "server/store/task.h"

struct s3_operation {
    const struct store_task *task;
    struct arena *arena; /* the caller's */
    struct s3_dialect *dialect;

    struct s3_listing listing;
    bool with_checksum;
    bool reading_back; /* CREATE: the next request looks at what has the name */
    bool name_taken;   /* CREATE: the store answered 412 */
    bool in_doubt;     /* a write may have landed, or may yet */
    const char *cause; /* of the last failure */
};

enum s3_step {
    S3_DONE,      /* the call has its result */
    S3_CONTINUE,  /* send the next request at once */
    S3_RETRY,     /* the same, after a pause; or give up */
    S3_SLOW_DOWN, /* likewise, but the store is only busy */
    S3_NEW_KEYS,  /* send it again if there are newer keys; or give up */
};

/* Why a CREATE is STATUS_EXISTS, when it was the store that enforced the condition. */
extern const char s3_condition_failed[];

/* How the cause of a failure starts when the store has answered 403 to keys that it knows. */
extern const char s3_access_denied[];

struct s3_operation s3_operation_begin(struct arena *arena, struct s3_dialect *dialect,
                                       const struct store_task *task);
/* Fills in all but the host and the path; `exchange` gets the limits on the reply. */
void s3_operation_request(const struct s3_operation *operation, struct sigv4_request *request,
                          struct exchange *exchange);
enum s3_step s3_operation_reply(struct s3_operation *operation, const struct exchange *reply);
/* Fails the call with the last cause. */
void s3_operation_give_up(struct s3_operation *operation);
