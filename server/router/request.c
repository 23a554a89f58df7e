#include "server/router/call.h"

#include "server/audit/audit.h"

#include <inttypes.h>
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

bool request_may(const struct request *request, enum role role, const struct object_id *id,
                 bool is_table)
{
    const struct call *call = call_of(request);
    return !call->guarded || (call->token != NULL && token_may(call->token, role, id, is_table));
}

bool request_may_ask(const struct request *request, enum role role, const struct object_id *id,
                     bool is_table)
{
    return request_may(request, role, id, is_table) ||
           (call_of(request)->dry_run && request_may(request, ROLE_DRY_RUN, id, is_table));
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
    if (!call_of(request)->dry_run)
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

const token_list *request_all_tokens(const struct request *request)
{
    return call_of(request)->rules;
}

bool request_stopping(const struct request *request)
{
    return http_stopping(call_of(request)->http);
}
