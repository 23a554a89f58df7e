/* Finds out at start-up whether an S3 store keeps the promises that commits rest on. One thread. */
#pragma once

#include "server/store/task.h"

/* The backend's `probe_root`. Refuses a warehouse that fails; another root becomes read-only. */
MUST_USE enum status s3_probe_root(struct store *store, struct arena *arena,
                                   const struct store_settings *settings, struct store_root *root,
                                   struct error *err);
