#include "server/router/call.h"

#include "server/governance/audit.h"
#include "server/system.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>

enum {
    parsed_bytes_per_value = 128,
    /* Smaller ones are bounded by the number of connections, and never wait behind large ones. */
    parsed_bytes_small = 64 * 1024,
    share_poll_ms = 5,
    share_wait_ms_max = 3000,
};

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

struct parsed_share {
    struct parsed_budget *budget;
    size_t bytes;
};

static void return_share(void *argument)
{
    struct parsed_share *share = argument;
    share->budget->used -= share->bytes;
}

static bool take_share(struct parsed_share share)
{
    for (size_t used = share.budget->used; used <= share.budget->max;) {
        if (atomic_compare_exchange_weak(&share.budget->used, &used, used + share.bytes))
            return true;
    }
    return false;
}

static size_t estimate_parsed_bytes(struct bytes text)
{
    size_t values = 0;
    for (size_t i = 0; i < text.len; i++)
        values += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
    return text.len + values * parsed_bytes_per_value;
}

enum status request_reserve(const struct request *request, struct arena *arena, size_t bytes,
                            struct error *err)
{
    struct parsed_share share = {call_of(request)->parsed_budget, bytes};
    if (bytes <= parsed_bytes_small)
        return STATUS_OK;
    for (unsigned waited_ms = 0; !take_share(share); waited_ms += share_poll_ms) {
        if (waited_ms >= share_wait_ms_max)
            return error_set(err, STATUS_BUSY,
                             "the large requests under way fill the memory that "
                             "--max-buffered allows; try again");
        system_sleep_ms(share_poll_ms);
    }
    arena_defer(arena, return_share, CLONE(arena, &share));
    return STATUS_OK;
}

void request_charge(struct request *request, size_t bytes)
{
    struct parsed_share share = {call_of(request)->parsed_budget, bytes};
    if (bytes <= parsed_bytes_small)
        return;
    share.budget->used += bytes;
    arena_defer(request->arena, return_share, CLONE(request->arena, &share));
}

size_t request_decoded_bytes_max(const struct request *request)
{
    return call_of(request)->parsed_budget->decoded_max;
}

enum status request_parse_body(const struct request *request, struct arena *arena, json_t **out,
                               struct error *err)
{
    TRY(request_reserve(request, arena, estimate_parsed_bytes(request->body), err));
    return json_parse(arena, request->body, out, err);
}

enum status request_json(struct request *request, json_t **out, struct error *err)
{
    json_t *value = NULL;
    if (request->body.len > 0)
        TRY(request_parse_body(request, request->arena, &value, err));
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
