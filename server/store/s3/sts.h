/* Requests for temporary keys: to STS, and the retries that every other source of keys shares.
 * Any thread. No error holds a secret. */
#pragma once

#include "server/base/transport.h"
#include "server/store/s3/aws_endpoints.h"
#include "server/store/s3/sigv4.h"

struct aws_call {
    struct transport *transport;
    struct arena *arena; /* holds the results */
    int64_t deadline_ns; /* on the monotonic clock */
};

struct aws_session {
    struct aws_keys keys;
    int64_t expires_ns; /* on the wall clock; 0 if the source names no time */
};

struct sts_role {
    const char *arn, *session_name;
    const char *policy;  /* narrows what the role allows; or NULL */
    unsigned duration_s; /* 0 for the default */
};

/* Runs the exchange until it gets a 200. Failures that may pass are tried a few more times. */
MUST_USE enum status aws_ask(const struct aws_call *call, const char *who,
                             struct exchange *exchange, struct error *err);
/* Refuses keys that are incomplete, cannot go into a header, or have expired. */
MUST_USE enum status aws_session_check(const struct aws_session *session, struct error *err);

/* AssumeRole, signed with `keys`. */
MUST_USE enum status sts_assume(const struct aws_call *call, const struct aws_endpoint *endpoint,
                                const struct sts_role *role, const struct aws_keys *keys,
                                struct aws_session *out, struct error *err);
/* AssumeRoleWithWebIdentity. */
MUST_USE enum status sts_assume_with_token(const struct aws_call *call,
                                           const struct aws_endpoint *endpoint,
                                           const struct sts_role *role, const char *token,
                                           struct aws_session *out, struct error *err);
