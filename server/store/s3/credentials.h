/* The keys that sign the daemon's own requests, renewed in the background before they expire.
 * Any thread. No error holds a secret. Deadlines are on the monotonic clock. */
#pragma once

#include "server/store/s3/credential_sources.h"

struct credentials;

/* Borrows the transport in `sources`. Starts the first fetch, and does not wait for it. */
struct credentials *credentials_open(const struct credential_sources *sources);
void credentials_close(struct credentials *credentials);
/* Copies valid keys into `arena`. It waits only if there are none, until `deadline_ns` at most. */
MUST_USE enum status credentials_get(struct credentials *credentials, struct arena *arena,
                                     int64_t deadline_ns, struct aws_keys *out, struct error *err);
/* The store turned `keys` down. Looks for others, and waits for them until `deadline_ns`, which may
 * have passed. If there are others, replaces `keys` with copies in `arena` and returns true. */
bool credentials_replace(struct credentials *credentials, struct arena *arena, int64_t deadline_ns,
                         struct aws_keys *keys);
