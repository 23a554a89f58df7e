/* Where the daemon's own keys come from: the places where AWS's own tools look, in their order.
 * Any thread. No error holds a secret. */
#pragma once

#include "server/store/s3/sts.h"

struct credential_sources {
    struct transport *transport;
    bool instance_metadata; /* may ask the instance metadata service */
    int64_t patience_ns;    /* for one fetch, retries included */
};

/* Whether the keys are in the environment, where they never change. */
bool credential_sources_are_fixed(void);
/* Takes keys from the first source that is set up, into `arena`. May wait for the network. */
MUST_USE enum status credential_sources_fetch(const struct credential_sources *sources,
                                              struct arena *arena, struct aws_session *out,
                                              struct error *err);
