#include "tests/fuzz/fuzz.h"

void fuzz_one(struct arena *arena, struct bytes input)
{
    struct error err;
    struct commit_request request = {0};
    if (request_from_protobuf(arena, &request, input, &err) == STATUS_OK)
        fuzz_commit(arena, &request);
}
