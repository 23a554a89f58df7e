/* What store.h promises of both stores. tests/integration/storage/test_s3.py runs this on S3 too.
 */
#include "server/base/system.h"
#include "tests/unit/store_fixture.h"

#include <pthread.h>

START_TEST(create_keeps_what_is_there_and_put_replaces_it)
{
    const char *name = "a b/$+=%41&?#é";
    ck_assert_int_eq(run(STORE_GET, name, "", 0).status, STATUS_NOT_FOUND);
    struct store_call first = run(STORE_CREATE, name, "one", 0);
    ck_assert_msg(first.status == STATUS_OK, "%s", first.failure);
    const char *others[] = {"two", "", "ne", "gone"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        ck_assert_int_eq(run(STORE_CREATE, name, others[i], 0).status, STATUS_EXISTS);
    ck_assert_str_eq(run(STORE_CREATE, name, "one", 0).tag, first.tag);
    ck_assert_str_eq(run(STORE_STAT, name, "", 0).tag, first.tag);
    ck_assert_str_eq(run(STORE_LIST, "a b", "", 0).entries.items[0].name, name + 4);

    ck_assert_int_eq(run(STORE_PUT, name, "two", 0).status, STATUS_OK);
    struct store_call second = run(STORE_GET, name, "", 0);
    ck_assert(bytes_equal(second.content, bytes_of_text("two")));
    ck_assert_str_ne(second.tag, first.tag);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(run(STORE_DELETE, name, "", 0).status, STATUS_OK);
    ck_assert_int_eq(run(STORE_STAT, name, "", 0).status, STATUS_NOT_FOUND);
}
END_TEST

START_TEST(tails_and_limits)
{
    ck_assert_int_eq(run(STORE_CREATE, "digits", "0123456789", 0).status, STATUS_OK);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(run(STORE_CREATE, "empty", "", 0).status, STATUS_OK);
    ck_assert_int_eq(run(STORE_CREATE, "empty", "x", 0).status, STATUS_EXISTS);
    struct store_call calls[] = {{.location = at("digits"), .tail = 3, .bytes_max = 3},
                                 {.location = at("digits"), .tail = 99},
                                 {.location = at("empty"), .tail = 3},
                                 {.location = at("digits"), .bytes_max = 9}};
    store_run(store, arena, calls, ARRAY_LEN(calls));
    ck_assert(bytes_equal(calls[0].content, bytes_of_text("789")));
    ck_assert_uint_eq(calls[0].size, 10);
    ck_assert_int_gt(calls[0].modified_ns, 0);
    ck_assert(bytes_equal(calls[1].content, bytes_of_text("0123456789")));
    ck_assert_int_eq(calls[2].status, STATUS_OK);
    ck_assert_uint_eq(calls[2].size + calls[2].content.len, 0);
    ck_assert_int_eq(calls[3].status, STATUS_TOO_LARGE);
}
END_TEST

static const char *listed(const char *after, size_t limit, bool recursive)
{
    struct store_call call = {STORE_LIST, at("f"), .after = after, .limit = limit,
                              .recursive = recursive};
    ck_assert_int_eq(store_do(store, arena, &call, &err), STATUS_OK);
    const char *text = "";
    for (size_t i = 0; i < call.entries.count; i++)
        text = arena_printf(arena, "%s%s%s ", text, call.entries.items[i].name,
                            call.entries.items[i].is_folder ? "/" : "");
    return arena_printf(arena, "%s%s", text, call.more ? "..." : "");
}

START_TEST(listings_are_ordered_and_paged)
{
    ck_assert_str_eq(listed(NULL, 0, false), "");
    const char *names[] = {"f/b", "f/a/x", "f/a/y/z", "f/a.c", "f/a0", "fg"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        ck_assert_int_eq(run(STORE_CREATE, names[i], "abc", 0).status, STATUS_OK);
    ck_assert_str_eq(listed(NULL, 0, false), "a.c a/ a0 b ");
    ck_assert_str_eq(listed(NULL, 2, false), "a.c a/ ...");
    ck_assert_str_eq(listed("a.c", 1, false), "a/ ...");
    ck_assert_str_eq(listed("a/", 1, false), "a0 ...");
    ck_assert_str_eq(listed("a0", 5, false), "b ");
    ck_assert_str_eq(listed("a/x", 0, true), "a/y/z a0 b ");
    struct store_call details = {STORE_LIST, at("f"), .details = true};
    ck_assert_int_eq(store_do(store, arena, &details, &err), STATUS_OK);
    ck_assert_uint_eq(details.entries.items[0].size, 3);
    ck_assert_int_gt(details.entries.items[0].modified_ns, 0);

    ck_assert_int_eq(store_remove_tree(store, at("f"), &err), STATUS_OK);
    ck_assert_str_eq(listed(NULL, 0, true), "");
    ck_assert_int_eq(run(STORE_STAT, "fg", "", 0).status, STATUS_OK);
}
END_TEST

START_TEST(listings_span_pages)
{
    enum { count = 1010, batch = 101 };
    struct store_call *calls = NEW_ARRAY(arena, struct store_call, count);
    for (size_t i = 0; i < count; i++)
        calls[i] =
            (struct store_call){STORE_PUT, .location = at(arena_printf(arena, "f/%04zu", i))};
    for (size_t i = 0; i < count; i += batch)
        store_run(store, arena, calls + i, batch);
    struct store_call list = run(STORE_LIST, "f", "", 0);
    ck_assert_uint_eq(list.entries.count, count);
    ck_assert_str_eq(list.entries.items[count - 1].name, "1009");

    for (size_t i = 0; i < count; i++)
        calls[i].verb = STORE_STAT;
    store_run(store, arena, calls, 300);
    for (size_t i = 0; i < 300; i++)
        ck_assert_int_eq(store_call_status(&calls[i], &err), STATUS_OK);
}
END_TEST

START_TEST(long_batches_and_many_parts_are_whole)
{
    struct bytes parts[3000];
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        parts[i] = bytes_of_text(i % 7 == 0 ? "" : arena_printf(arena, "%zu,", i));
    struct store_call calls[70];
    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        calls[i] = (struct store_call){.verb = STORE_CREATE,
                                       .location = at(arena_printf(arena, "%zu/%zu", i % 3, i)),
                                       .parts = parts,
                                       .part_count = ARRAY_LEN(parts) - i};
    store_run(store, arena, calls, ARRAY_LEN(calls));
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        struct store_call get = {.location = calls[i].location, .make_durable = true};
        ck_assert_int_eq(store_do(store, arena, &get, &err), STATUS_OK);
        ck_assert(bytes_equal(get.content, bytes_join(arena, parts, calls[i].part_count)));
        ck_assert_str_eq(get.tag, calls[i].tag);
    }
}
END_TEST

enum { race_rounds = 20, racers = 8 };

static void *race(void *wins)
{
    struct arena *own = arena_new();
    struct bytes name = bytes_of_text(arena_printf(own, "%p", wins));
    for (int i = 0; i < race_rounds; i++) {
        const char *location = arena_printf(own, "%s/race/%d/won", store_warehouse(store), i);
        struct store_call call = {
            .verb = STORE_CREATE, .location = location, .parts = &name, .part_count = 1};
        store_run(store, own, &call, 1);
        ck_assert(call.status == STATUS_OK || call.status == STATUS_EXISTS);
        *(int *)wins += call.status == STATUS_OK;
    }
    arena_free(own);
    return NULL;
}

START_TEST(each_name_has_one_winner)
{
    pthread_t threads[racers];
    int wins[racers] = {0}, total = 0;
    for (int i = 0; i < racers; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, race, &wins[i]), 0);
    for (int i = 0; i < racers; i++) {
        pthread_join(threads[i], NULL);
        total += wins[i];
    }
    ck_assert_int_eq(total, race_rounds);
}
END_TEST

/* The outcome of creating `last` after `first` and forty other objects. */
static enum status create_after(const char *first, const char *last, int64_t until_ns)
{
    struct bytes content = bytes_of_text(last);
    struct store_call calls[42];
    for (size_t i = 0; i < ARRAY_LEN(calls); i++)
        calls[i] = (struct store_call){.verb = STORE_CREATE,
                                       .location = at(arena_printf(arena, "%s-%zu", last, i)),
                                       .parts = &content,
                                       .part_count = 1};
    calls[0].location = at(first);
    calls[41].location = at(last);
    store_run_then_create(store, arena, calls, ARRAY_LEN(calls), until_ns);
    ck_assert_int_eq(run(STORE_STAT, last, "", 0).status,
                     calls[41].status == STATUS_OK ? STATUS_OK : STATUS_NOT_FOUND);
    return calls[41].status;
}

START_TEST(the_last_create_needs_all_the_others_in_time)
{
    ck_assert_int_eq(create_after("free", "a", INT64_MAX), STATUS_OK);
    ck_assert_int_eq(create_after("a", "b", INT64_MAX), STATUS_SKIPPED);
    ck_assert_int_eq(create_after("../outside", "c", INT64_MAX), STATUS_SKIPPED);
    ck_assert_int_eq(create_after("late", "d", system_monotonic_ns()), STATUS_SKIPPED);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, create_keeps_what_is_there_and_put_replaces_it);
    tcase_add_test(tests, tails_and_limits);
    tcase_add_test(tests, listings_are_ordered_and_paged);
    tcase_add_test(tests, listings_span_pages);
    tcase_add_test(tests, long_batches_and_many_parts_are_whole);
    tcase_add_test(tests, each_name_has_one_winner);
    tcase_add_test(tests, the_last_create_needs_all_the_others_in_time);
}
