#include "api/commit_json.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(struct arena *arena, struct bytes input)
{
    struct error err;
    json_t *body;
    struct commit_request request = {0};
    if (json_parse_read_only(arena, input, &body, &err) == STATUS_OK &&
        commit_from_json(arena, body, &request, &err) == STATUS_OK)
        fuzz_commit(arena, &request);
}
