#include "server/table/object_cache.h"
#include "tests/unit/store_fixture.h"

struct reading {
    const char *name;
    enum status verdict;
    struct bytes found;
};

static enum status read_object(void *context, struct inputs *inputs, struct error *failure)
{
    struct reading *reading = context;
    const struct input *input;
    TRY(inputs_object(inputs, at(reading->name), 1 << 20, false, &input, failure));
    reading->found = input->bytes;
    return reading->verdict;
}

/* Whether the store was asked. */
static bool fetches(struct object_cache *cache, struct reading *reading)
{
    struct version_log log = {store, at("table"), NAMING_V2};
    uint64_t before = store_call_count(store, STORE_GET);
    ck_assert_int_eq(object_cache_run(cache, &log, arena, read_object, reading, &err),
                     reading->verdict);
    return store_call_count(store, STORE_GET) > before;
}

static void put(const char *name, int size)
{
    const char *content = arena_printf(arena, "%*s", size, name);
    ck_assert_int_eq(run(STORE_PUT, name, content, 0).status, STATUS_OK);
}

START_TEST(evicts_the_longest_unused_and_spares_its_readers)
{
    struct object_cache *cache = object_cache_new(45000);
    struct reading objects[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}, {.name = "d"}};
    for (size_t i = 0; i < ARRAY_LEN(objects); i++) {
        put(objects[i].name, 10000);
        ck_assert(fetches(cache, &objects[i]) && !fetches(cache, &objects[i]));
    }
    ck_assert(!fetches(cache, &objects[0]));
    put("e", 10000);
    ck_assert(fetches(cache, &(struct reading){.name = "e"}));
    ck_assert(!fetches(cache, &objects[0]));
    ck_assert(fetches(cache, &(struct reading){.name = "b"}));
    object_cache_free(cache);
    ck_assert_uint_eq(objects[1].found.data[9999], 'b');
}
END_TEST

START_TEST(keeps_neither_rejected_nor_oversized_objects)
{
    struct object_cache *cache = object_cache_new(45000);
    struct reading rejected = {.name = "a", .verdict = STATUS_DAMAGED}, large = {.name = "b"};
    put("a", 10);
    put("b", 20000);
    for (int round = 0; round < 2; round++)
        ck_assert(fetches(cache, &rejected) && fetches(cache, &large));
    object_cache_free(cache);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, evicts_the_longest_unused_and_spares_its_readers);
    tcase_add_test(tests, keeps_neither_rejected_nor_oversized_objects);
}
