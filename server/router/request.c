#include "server/router/call.h"

#include "server/governance/audit.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>

const char *request_header(const struct request *request, const char *name)
{
    const struct http_request *http = call_of(request)->http;
    for (size_t i = 0; i < http->header_count; i++) {
        if (text_equal(http->headers[i].name, name))
            return http->headers[i].value;
    }
    return NULL;
}

const char *request_query(const struct request *request, const char *name)
{
    return target_parameter(&call_of(request)->target, name);
}

const char *request_segment(const struct request *request, const char *name)
{
    const struct call *call = call_of(request);
    return target_segment(&call->target, call->route->pattern, name);
}

enum status request_query_u64(const struct request *request, const char *name, uint64_t max,
                              uint64_t *value, struct error *err)
{
    const char *text = request_query(request, name);
    uint64_t number;
    if (text == NULL)
        return STATUS_OK;
    if (!text_to_u64(text, strlen(text), &number) || number > max)
        return error_set(err, STATUS_INVALID,
                         "parameter \"%s\": expected a whole number up to %" PRIu64
                         ", found \"%s\"",
                         name, max, text);
    *value = number;
    return STATUS_OK;
}

enum status request_query_bool(const struct request *request, const char *name, bool *value,
                               struct error *err)
{
    const char *text = request_query(request, name);
    if (text == NULL)
        return STATUS_OK;
    /* Python's clients send "True". */
    bool yes = strcasecmp(text, "true") == 0 || text_equal(text, "1");
    if (!yes && strcasecmp(text, "false") != 0 && !text_equal(text, "0"))
        return error_set(err, STATUS_INVALID,
                         "parameter \"%s\": expected true or false, found \"%s\"", name, text);
    *value = yes;
    return STATUS_OK;
}

static void return_json_bytes(void *argument)
{
    struct call *call = argument;
    call->json_budget->used -= call->json_bytes;
}

/* Small bodies are bounded by the number of connections, and must get through whatever else does.
 */
static enum status reserve_json_bytes(struct call *call, struct error *err)
{
    enum { bytes_per_value = 128, uncounted_bytes_max = 64 * 1024 };
    struct bytes body = call->request.body;
    size_t estimate = body.len;
    for (size_t i = 0; i < body.len; i++) {
        if (body.data[i] == ',' || body.data[i] == '[' || body.data[i] == '{')
            estimate += bytes_per_value;
    }
    if (estimate <= uncounted_bytes_max || call->json_bytes > 0)
        return STATUS_OK;
    if (atomic_fetch_add(&call->json_budget->used, estimate) > call->json_budget->max) {
        call->json_budget->used -= estimate;
        return error_set(err, STATUS_BUSY,
                         "the large requests under way fill the memory that --max-buffered "
                         "allows; try again");
    }
    call->json_bytes = estimate;
    arena_defer(call->request.arena, return_json_bytes, call);
    return STATUS_OK;
}

enum status request_json(struct request *request, json_t **out, struct error *err)
{
    json_t *value = NULL;
    TRY(reserve_json_bytes((struct call *)request, err));
    if (request->body.len > 0)
        TRY(json_parse(request->arena, request->body, &value, err));
    if (value == NULL || json_is_null(value))
        return json_parse(request->arena, bytes_of_text("{}"), out, err);
    if (!json_is_object(value))
        return error_set(err, STATUS_INVALID, "the body must be a JSON object");
    *out = value;
    return STATUS_OK;
}

bool request_may(const struct request *request, enum role role, const struct object_id *id,
                 bool is_table)
{
    const struct call *call = call_of(request);
    return !call->guarded || (call->token != NULL && token_may(call->token, role, id, is_table));
}

void call_audit_denial(const struct call *call, const struct object_id *id, bool is_table,
                       const struct error *refusal)
{
    const struct request *request = &call->request;
    const char *route =
        call->route == NULL
            ? NULL
            : arena_printf(request->arena, "%s %s", call->route->method, call->route->pattern);
    audit_record(request->service->audit,
                 &(struct audit_event){.object = id->text != NULL ? id->text : "$",
                                       .is_table = is_table && id->count > 0,
                                       .action = "access",
                                       .caller = request->caller,
                                       .request_id = request->request_id,
                                       .detail = route,
                                       .refusal = refusal});
}

enum status request_require(const struct request *request, enum role role,
                            const struct object_id *id, bool is_table, struct error *err)
{
    if (request_may(request, role, id, is_table))
        return STATUS_OK;
    error_set(err, STATUS_FORBIDDEN,
              "this needs the role %s on the %s \"%s\", which the token \"%s\" lacks",
              role_name(role), is_table ? "table" : "namespace", id->text, request->caller);
    call_audit_denial(call_of(request), id, is_table, err);
    return STATUS_FORBIDDEN;
}

bool request_may_see(const struct request *request, const struct object_id *namespace_id)
{
    const struct call *call = call_of(request);
    return !call->guarded || (call->token != NULL && token_may_see(call->token, namespace_id));
}

const struct token *request_token(const struct request *request)
{
    return call_of(request)->token;
}

bool request_stopping(const struct request *request)
{
    return http_stopping(call_of(request)->http);
}
