#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_new();
    fuzz_one(arena, (struct bytes){data, size});
    arena_free(arena);
    return 0;
}

const char *fuzz_text(struct arena *arena, struct bytes input)
{
    return arena_strndup(arena, (const char *)input.data, input.len);
}
