/* The store on S3, or on anything that speaks its protocol. Any thread. */
#pragma once

#include "server/store/backend.h"

/* It reads the settings and the AWS_* variables when it is opened. */
extern const struct store_backend s3_backend;
