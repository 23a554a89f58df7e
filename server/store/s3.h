/* The store on S3, or on anything that speaks its protocol. Any thread. */
#pragma once

#include "server/store/task.h"

struct s3;

/* Reads the settings and the AWS_* variables. It lives in `arena`, and closes with it. */
MUST_USE enum status s3_open(struct arena *arena, const struct store_settings *settings,
                             struct s3 **out, struct error *err);
void s3_run(struct s3 *s3, struct arena *arena, const struct store_task *tasks, size_t count);
/* As store_client_options. */
text_list s3_client_options(const struct s3 *s3, struct arena *arena, const char *bucket);
