/* What only the disk store has to get right. Both stores' common contract is tested in
 * tests/integration/test_store_contract.py. */
#include "server/store/store.h"
#include "server/system.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct arena *arena;
static struct store *store;
static struct error err;
static char top[] = "/tmp/store-test-XXXXXX";

static const char *at(const char *path)
{
    return arena_printf(arena, "%s/%s", store_warehouse(store), path);
}

static void set_up(void)
{
    arena = arena_new();
    ck_assert_ptr_nonnull(mkdtemp(top));
    struct store_settings settings = {.warehouse = arena_printf(arena, "%s/new/house/", top)};
    ck_assert_int_eq(store_open(&settings, &store, &err), STATUS_OK);
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void tear_down(void)
{
    store_close(store);
    arena_free(arena);
    ck_assert_int_eq(nftw(top, remove_one, 16, FTW_DEPTH | FTW_PHYS), 0);
}

static struct store_call run(enum store_verb verb, const char *path, const char *text,
                             uint64_t stamp)
{
    struct bytes part = bytes_of_text(text);
    struct store_call call = {
        .verb = verb, .location = at(path), .parts = &part, .part_count = 1, .stamp = stamp};
    store_run(store, arena, &call, 1);
    return call;
}

START_TEST(links_and_dots_do_not_lead_out)
{
    ck_assert_int_eq(close(creat(arena_printf(arena, "%s/secret", top), 0600)), 0);
    ck_assert_int_eq(symlink(top, at("out")), 0);
    ck_assert_int_eq(symlink(arena_printf(arena, "%s/secret", top), at("file")), 0);
    for (enum store_verb verb = STORE_GET; verb <= STORE_LIST; verb++) {
        ck_assert_int_eq(run(verb, "out/secret", "x", 0).status, STATUS_FORBIDDEN);
        ck_assert_int_eq(run(verb, "../../secret", "x", 0).status, STATUS_INVALID);
    }
    ck_assert_int_eq(run(STORE_GET, "file", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(run(STORE_CREATE, "file", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(run(STORE_CREATE, "out/a/b", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(run(STORE_LIST, "out", "", 0).status, STATUS_FORBIDDEN);
    ck_assert_int_eq(store_remove_tree(store, at("out"), &err), STATUS_FORBIDDEN);
    ck_assert_int_eq(store_remove_tree(store, at(""), &err), STATUS_FORBIDDEN);
    ck_assert(!store_allows(store, arena_printf(arena, "%s2/a", store_warehouse(store))));

    ck_assert_int_eq(run(STORE_CREATE, "t/a/b", "x", 0).status, STATUS_OK);
    ck_assert_int_eq(symlink(top, at("t/a/out")), 0);
    ck_assert_int_eq(store_remove_tree(store, at("t"), &err), STATUS_OK);
    ck_assert_int_ne(access(at("t"), F_OK), 0);
    ck_assert_int_eq(access(arena_printf(arena, "%s/secret", top), F_OK), 0);
}
END_TEST

START_TEST(odd_files_are_not_objects)
{
    ck_assert_int_eq(mkfifo(at("fifo"), 0600), 0);
    ck_assert_int_eq(mkdir(at("folder"), 0700), 0);
    for (int i = 0; i < 2; i++) {
        const char *name = i == 0 ? "fifo" : "folder";
        ck_assert_int_eq(run(STORE_GET, name, "", 0).status, STATUS_NOT_FOUND);
        ck_assert_int_eq(run(STORE_STAT, name, "", 0).status, STATUS_NOT_FOUND);
        ck_assert_int_eq(run(STORE_CREATE, name, "", 0).status, STATUS_DAMAGED);
    }
    ck_assert_int_eq(run(STORE_CREATE, "fifo/a", "", 0).status, STATUS_DAMAGED);
    ck_assert_uint_eq(run(STORE_LIST, "fifo", "", 0).entries.count, 0);
}
END_TEST

START_TEST(stamps_follow_only_our_own_writes)
{
    ck_assert_int_eq(run(STORE_CREATE, "v/first", "x", 0).status, STATUS_OK);
    uint64_t stamp = 0;
    /* A busy machine may pause us in the link, and then the stamp is rightly given up. */
    for (int i = 0; i < 100 && stamp == 0; i++) {
        stamp = run(STORE_LIST, "v", "", 0).stamp;
        stamp = run(STORE_CREATE, arena_printf(arena, "v/%d", i), "x", stamp).stamp;
    }
    ck_assert(run(STORE_LIST, "v", "", stamp).unchanged);

    system_sleep_ms(20);
    ck_assert_int_eq(unlink(at("v/first")), 0);
    ck_assert(!run(STORE_LIST, "v", "", stamp).unchanged);
    ck_assert_uint_eq(run(STORE_CREATE, "v/last", "x", stamp).stamp, 0);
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

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, links_and_dots_do_not_lead_out);
    tcase_add_test(tests, odd_files_are_not_objects);
    tcase_add_test(tests, stamps_follow_only_our_own_writes);
    tcase_add_test(tests, long_batches_and_many_parts_are_whole);
    tcase_add_test(tests, each_name_has_one_winner);
}
