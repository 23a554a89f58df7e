/* Parsing a body within the memory that all requests share. */
#include "server/base/system.h"
#include "server/router/call.h"

#include <stdatomic.h>

enum {
    parsed_bytes_per_value = 128,
    /* Smaller ones are bounded by the number of connections, and never wait behind large ones. */
    parsed_bytes_small = 64 * 1024,
    share_poll_ms = 5,
    share_wait_ms_max = 3000,
};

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
