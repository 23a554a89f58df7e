/* The catalog's records as JSON, each with a format version. Results live in the arena. */
#pragma once

#include "api/json.h"
#include "server/catalog/record.h"

/* A value that no other write has. */
char *document_token(struct arena *arena);
/* Starts reading a record; one that was never written reads as an empty object. End with
 * document_close, which reports a damaged record or a newer format. */
struct json_at document_open(struct json_reader *reader, struct arena *arena,
                             const struct record *record, struct error *err);
MUST_USE enum status document_close(const struct json_at *root, const char *folder);
/* The stored form of `body`, whose reference it takes. `token` may be NULL for a new one. */
struct bytes document_render(struct arena *arena, const char *token, json_t *body);
/* As record_write. Takes the caller's reference to `body`. `token` may be NULL for a new one. */
MUST_USE enum status document_write(struct store *store, struct arena *arena, const char *folder,
                                    uint64_t previous, const char *token, json_t *body,
                                    struct error *err);
/* After attempt number `attempt` (from 0) ended in `status`: whether it lost a race and another
 * is due, which it then waits for. */
bool document_retry(enum status status, unsigned attempt);
