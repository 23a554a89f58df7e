/* Parsing a body within the memory that all requests share. */
#include "server/router/call.h"

enum { parsed_bytes_per_value = 128 };

static size_t estimate_parsed_bytes(struct bytes text)
{
    static const bool begins_value[UINT8_MAX + 1] = {[','] = true, ['['] = true, ['{'] = true};
    size_t values = 0;
    for (size_t i = 0; i < text.len; i++)
        values += begins_value[text.data[i]];
    return text.len + values * parsed_bytes_per_value;
}

enum status request_reserve(const struct request *request, struct arena *arena, size_t bytes,
                            struct error *err)
{
    /* The loop must not wait, and has only one small body at a time. */
    if (request->is_on_loop ||
        budget_reserve(&call_of(request)->parsed_budget->memory, request, arena, bytes))
        return STATUS_OK;
    return error_set(
        err, STATUS_BUSY,
        "the large requests under way fill the memory that --max-buffered allows; try again");
}

void request_charge(struct request *request, size_t bytes)
{
    budget_charge(&call_of(request)->parsed_budget->memory, request, request->arena, bytes);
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

enum status request_parse_read_only(const struct request *request, struct arena *arena,
                                    json_t **out, struct error *err)
{
    TRY(request_reserve(request, arena, estimate_parsed_bytes(request->body), err));
    return json_parse_read_only(arena, request->body, out, err);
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
