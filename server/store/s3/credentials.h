/* The keys that sign S3 requests, found where AWS's own tools look, and renewed before they
 * expire. Any thread. No error holds a secret. */
#pragma once

#include "core/base/error.h"
#include "server/store/s3/sigv4.h"
#include "server/store/s3/transport.h"

struct credentials;

/* Borrows both. Fetches nothing yet. */
struct credentials *credentials_open(struct transport *transport, const char *region,
                                     bool instance_metadata);
void credentials_close(struct credentials *credentials);
/* Copies valid keys into `arena`. Waits for new ones until `deadline_ns` at most. */
MUST_USE enum status credentials_get(struct credentials *credentials, struct arena *arena,
                                     int64_t deadline_ns, struct aws_keys *out, struct error *err);
/* The store turned the keys down, so look for newer ones soon. */
void credentials_refused(struct credentials *credentials);
