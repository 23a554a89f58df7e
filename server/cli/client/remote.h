/* The daemon, as the client subcommands reach it. One thread. */
#pragma once

#include "api/json.h"
#include "server/cli/client/bearer.h"
#include "server/cli/options.h"

/* A subcommand exits with 0, with EXIT_REFUSED when the daemon says no, and with EXIT_UNANSWERED
 * when it could not ask or got no verdict. */
enum { EXIT_REFUSED = 1, EXIT_UNANSWERED = EXIT_USAGE };

struct remote {
    struct arena *arena;
    const char *url, *ca_file;
    struct bearer bearer;
    bool json; /* --json */
    text_list operands;
    void *curl;
};

/* As options_parse, adding the options that every client subcommand has. */
MUST_USE bool remote_parse(struct remote *remote, struct arena *arena,
                           const struct cli_usage *usage, int argc, char **argv, int *exit_code);

/* Such as /v1/table/team%24events/history, for `kind` "table" and `tail` "history". */
const char *remote_path(struct remote *remote, const char *kind, const char *id, const char *tail);
/* `path` with one more parameter, unless `value` is NULL. */
const char *remote_query(struct remote *remote, const char *path, const char *name,
                         const char *value);

struct answer {
    long status;  /* 0 if the daemon did not answer */
    json_t *body; /* the arena's; always an object, which for a failure has "error" */
};

/* Takes the caller's reference to `body`, which may be NULL. */
struct answer remote_call(struct remote *remote, const char *method, const char *path,
                          json_t *body);
bool answer_ok(const struct answer *answer);
bool answer_has_reason(const struct answer *answer, const char *reason);
/* Reports a failure, with --json on standard output too, and returns the exit code. */
int remote_fail(struct remote *remote, const struct answer *answer);
/* Prints the body, as JSON or with `print`, or reports the failure. Returns the exit code. */
int remote_show(struct remote *remote, const struct answer *answer,
                void (*print)(struct arena *arena, const json_t *body));

/* Follows page_token until `limit` items (0: all) of the list `key` are gathered in one body. */
struct answer remote_pages(struct remote *remote, const char *path, const char *key, size_t limit);
