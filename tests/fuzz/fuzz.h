/* What the libFuzzer targets share. Each defines fuzz_one, and aborts where a promise is broken. */
#pragma once

#include "core/commit/request.h"

#include <assert.h>

/* `input` is in a heap block of its exact size. The arena is freed afterwards. */
void fuzz_one(struct arena *arena, struct bytes input);

/* The input up to its first NUL. */
const char *fuzz_text(struct arena *arena, struct bytes input);
/* The schema of the sample tables. */
const struct schema *fuzz_schema(void);
/* Plans the request on each sample table, and checks that what it would publish reads back. */
void fuzz_commit(struct arena *arena, struct commit_request *request);
