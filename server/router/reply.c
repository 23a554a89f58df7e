#include "server/router/call.h"

#include "server/base/log.h"
#include "server/base/system.h"
#include "server/metrics.h"

#include <string.h>

/* The HTTP status and the Lance Namespace error code of each failure. */
static const struct {
    int http_status, code;
} failures[STATUS_COUNT] = {
    [STATUS_INVALID] = {400, 13},
    [STATUS_TOO_LARGE] = {413, 13},
    [STATUS_TYPE_MISMATCH] = {400, 20},
    [STATUS_EXTENSION_MISMATCH] = {400, 20},
    [STATUS_FILE_MISMATCH] = {400, 20},
    [STATUS_SCHEMA_MISMATCH] = {400, 20},
    [STATUS_UPGRADE_BLOCKED] = {400, 20},
    [STATUS_POLICY_VIOLATION] = {400, 13},
    [STATUS_KEY_REUSED] = {400, 13},
    [STATUS_UNSUPPORTED] = {406, 0},
    [STATUS_UNSUPPORTED_FEATURE] = {406, 0},
    [STATUS_CONFLICT] = {409, 14},
    [STATUS_OUTCOME_UNKNOWN] = {503, 17},
    [STATUS_DAMAGED] = {409, 19},
    [STATUS_NOT_FOUND] = {404, 13},
    [STATUS_EXISTS] = {409, 14},
    [STATUS_NAMESPACE_NOT_FOUND] = {404, 1},
    [STATUS_NAMESPACE_EXISTS] = {409, 2},
    [STATUS_NAMESPACE_NOT_EMPTY] = {409, 3},
    [STATUS_TABLE_NOT_FOUND] = {404, 4},
    [STATUS_TABLE_EXISTS] = {409, 5},
    [STATUS_VERSION_NOT_FOUND] = {404, 11},
    [STATUS_COLUMN_NOT_FOUND] = {404, 12},
    [STATUS_INDEX_NOT_FOUND] = {404, 6},
    [STATUS_TAG_NOT_FOUND] = {404, 8},
    [STATUS_TAG_EXISTS] = {409, 9},
    [STATUS_BRANCH_NOT_FOUND] = {404, 22},
    [STATUS_BRANCH_EXISTS] = {409, 23},
    [STATUS_TRANSACTION_NOT_FOUND] = {404, 10},
    [STATUS_METHOD_NOT_ALLOWED] = {405, 0},
    [STATUS_UNAUTHENTICATED] = {401, 16},
    [STATUS_FORBIDDEN] = {403, 15},
    [STATUS_BUSY] = {429, 21},
    [STATUS_UNAVAILABLE] = {503, 17},
    [STATUS_INTERNAL] = {500, 18},
};

static const char *phrase_of(int http_status)
{
    static const struct {
        int http_status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {201, "Created"},
        {204, "No Content"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {406, "Not Acceptable"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {429, "Too Many Requests"},
        {500, "Internal Server Error"},
        {503, "Service Unavailable"},
    };
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++) {
        if (phrases[i].http_status == http_status)
            return phrases[i].phrase;
    }
    return "";
}

/* Lance clients ask about tables and versions that do not exist as part of their ordinary work. */
static enum log_level level_of(int http_status)
{
    if (http_status < 400 || http_status == 404)
        return LOG_LEVEL_DEBUG;
    if (http_status < 500)
        return LOG_LEVEL_INFO;
    return http_status == 503 ? LOG_LEVEL_WARN : LOG_LEVEL_ERROR;
}

static void log_reply(const struct call *call, int http_status, const struct error *err,
                      int64_t duration_ns)
{
    enum { path_bytes_max = 1024 };
    if (!log_wants(level_of(http_status)))
        return;
    const char *target = call->http->target, *caller = call->request.caller;
    struct bytes path = {(const uint8_t *)target, MIN(strcspn(target, "?"), path_bytes_max)};
    json_t *members = json_pack(
        "{s:o,s:o,s:i,s:s*,s:s*,s:f}", "method", json_text(call->http->method), "path",
        json_text_of(path), "status", http_status, "reason",
        err == NULL ? NULL : status_reason(err->status), "caller",
        caller[0] == '\0' ? NULL : caller, "duration_ms", (double)duration_ns / NS_PER_MS);
    log_members(level_of(http_status), call->request.request_id,
                err == NULL ? "answered" : err->message, members);
}

static void add_header(struct call *call, const char *name, const char *value)
{
    LIST_PUSH(call->request.arena, &call->reply_headers, (struct http_header){name, value});
}

void reply_header(struct request *request, const char *name, const char *value)
{
    /* A line break would let a value add headers of its own. */
    add_header((struct call *)request, arena_strdup(request->arena, name),
               arena_strndup(request->arena, value, strcspn(value, "\r\n")));
}

static enum status finish(struct request *request, int http_status, const char *content_type,
                          struct bytes body, const struct error *err)
{
    struct call *call = (struct call *)request;
    if (content_type != NULL)
        add_header(call, "content-type", content_type);
    add_header(call, "x-content-type-options", "nosniff");
    add_header(call, "x-request-id", request->request_id);

    int64_t duration_ns = system_monotonic_ns() - call->started_ns;
    metrics_request(err == NULL ? STATUS_OK : err->status, duration_ns);
    log_reply(call, http_status, err, duration_ns);
    http_reply(call->http, &(struct http_response){.status = http_status,
                                                   .phrase = phrase_of(http_status),
                                                   .headers = call->reply_headers.items,
                                                   .header_count = call->reply_headers.count,
                                                   .body = body});
    arena_free(request->arena);
    return STATUS_OK;
}

enum status reply_bytes(struct request *request, int http_status, const char *content_type,
                        struct bytes body)
{
    return finish(request, http_status, content_type, body, NULL);
}

enum status reply_json(struct request *request, int http_status, json_t *body)
{
    return finish(request, http_status, "application/json", json_render(request->arena, body),
                  NULL);
}

enum status reply_error(struct request *request, const struct error *err, json_t *extra)
{
    enum status status = failures[err->status].http_status != 0 ? err->status : STATUS_INTERNAL;
    int http_status = failures[status].http_status;
    json_t *body = json_pack("{s:i,s:s,s:o,s:b,s:s}", "code", failures[status].code, "reason",
                             status_reason(status), "error", json_text(err->message), "retryable",
                             err->retryable, "instance", request->request_id);
    if (err->field[0] != '\0')
        json_object_set_new(body, "field", json_text(err->field));
    if (err->other_version != 0)
        json_object_set_new(body, "conflicting_version", json_u64(err->other_version));
    json_object_update_new(body, extra);

    if (err->retryable && (http_status == 429 || http_status == 503))
        reply_header(request, "retry-after", "1");
    if (status == STATUS_UNAUTHENTICATED)
        reply_header(request, "www-authenticate", "Bearer");
    return finish(request, http_status, "application/json", json_render(request->arena, body), err);
}
