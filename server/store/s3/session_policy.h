/* The IAM session policy that limits vended keys to one table. A pure function; any thread. */
#pragma once

#include "server/store/store.h"

struct session_policy_settings {
    const char *partition; /* of the ARNs, such as "aws" */
    bool with_kms; /* allow the use of KMS keys through S3; other stores refuse the actions */
};

/* Every location in `scope` starts with s3://. STATUS_UNSUPPORTED if no policy can say it. */
MUST_USE enum status session_policy(struct arena *arena,
                                    const struct session_policy_settings *settings,
                                    const struct store_scope *scope, const char **out,
                                    struct error *err);
