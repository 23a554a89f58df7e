#include "server/audit/audit.h"
#include "server/audit/audit_search.h"
#include "server/base/system.h"
#include "tests/unit/store_fixture.h"

#include <inttypes.h>

static bool all_visible(void *context, struct arena *scratch, const Pb__AuditEvent *event)
{
    (void)context, (void)scratch, (void)event;
    return true;
}

static struct audit_page search_once(struct audit *audit, struct audit_search *search)
{
    struct audit_page page;
    search->visible = all_visible;
    search->until_ns = search->until_ns != 0 ? search->until_ns : INT64_MAX;
    search->limit = search->limit != 0 ? search->limit : 1000;
    ck_assert_msg(audit_search(audit_log_of(audit), arena, search, &page, &err) == STATUS_OK, "%s",
                  err.message);
    return page;
}

/* Every page, as a daemon that has just started would find them. */
static struct audit_page search_all(struct audit_search search)
{
    struct audit *audit = audit_open(store);
    struct audit_page all = {0},
                      page = {.more = true, .next = search.oldest_first ? 0 : UINT64_MAX};
    while (page.more) {
        search.position = page.next;
        page = search_once(audit, &search);
        for (size_t i = 0; i < page.hits.count; i++)
            LIST_PUSH(arena, &all.hits, page.hits.items[i]);
    }
    audit_close(audit);
    return all;
}

static void flush(struct audit *audit)
{
    ck_assert_msg(audit_flush(audit, &err) == STATUS_OK, "%s", err.message);
}

static void record(struct audit *audit, const char *table, const struct error *refusal)
{
    audit_record(audit, &(struct audit_event){table, true, "drop_table", .refusal = refusal});
}

/* `caller` is NULL for a version without members. */
static void note_version(struct audit *audit, uint64_t version, int64_t time_ns, const char *caller)
{
    Pb__Member member = PB__MEMBER__INIT, *members[] = {&member};
    member.caller = (char *)caller;
    Pb__Transaction transaction = PB__TRANSACTION__INIT;
    transaction.members = members;
    transaction.n_members = caller != NULL;
    member.operation = "append";
    audit_version(
        audit, "t", "uid", NULL,
        &(struct change){.version = version, .time_ns = time_ns, .transaction = &transaction},
        NULL);
}

enum { long_log = 64 * 3 + 10, rare_at = 70 };

/* A segment for each event, of which one is a refusal. */
static void write_long_log(void)
{
    struct audit *audit = audit_open(store);
    struct error refusal;
    error_set(&refusal, STATUS_FORBIDDEN, "no");
    for (int i = 0; i < long_log; i++) {
        record(audit, arena_printf(arena, "n%d$t%d", i % 3, i), i == rare_at ? &refusal : NULL);
        flush(audit);
    }
    audit_close(audit);
}

START_TEST(a_rare_event_is_found_without_reading_the_log)
{
    write_long_log();
    uint64_t before = store_call_count(store, STORE_GET);
    struct audit_page page = search_all((struct audit_search){.outcome = OUTCOME_REFUSED});
    ck_assert_uint_eq(page.hits.count, 1);
    ck_assert_str_eq(page.hits.items[0].event->object, "n1$t70");
    /* Ten segments without an index, three indices, and the one that matches. */
    ck_assert_uint_eq(store_call_count(store, STORE_GET) - before, 10 + 3 + 1);

    int64_t time_ns = page.hits.items[0].event->time_ns;
    page = search_all((struct audit_search){.since_ns = time_ns, .until_ns = time_ns});
    ck_assert_uint_eq(page.hits.count, 1);
}
END_TEST

START_TEST(pages_of_any_size_give_each_match_once_in_order)
{
    write_long_log();
    for (size_t limit = 1; limit < 100; limit *= 7) {
        struct audit_search search = {.namespace_id = "n2", .limit = limit};
        struct audit_page back = search_all(search);
        search.oldest_first = true;
        struct audit_page forth = search_all(search);
        ck_assert_uint_eq(back.hits.count, long_log / 3);
        ck_assert_uint_eq(forth.hits.count, long_log / 3);
        for (size_t i = 0; i < forth.hits.count; i++) {
            const char *expected = arena_printf(arena, "n2$t%zu", i * 3 + 2);
            ck_assert_str_eq(forth.hits.items[i].event->object, expected);
            ck_assert_str_eq(back.hits.items[back.hits.count - 1 - i].event->object, expected);
        }
    }
}
END_TEST

START_TEST(a_missing_index_is_built_again_and_missing_segments_are_passed_over)
{
    write_long_log();
    const char *index = "_catalog/audit/000000000000/000000000127.index1";
    ck_assert_int_eq(run(STORE_STAT, index, "", 0).status, STATUS_OK);
    run(STORE_DELETE, index, "", 0);
    run(STORE_DELETE, "_catalog/audit/000000000000/000000000003.segment", "", 0);
    ck_assert_uint_eq(search_all((struct audit_search){0}).hits.count, long_log - 1);
    ck_assert_int_eq(run(STORE_STAT, index, "", 0).status, STATUS_OK);
}
END_TEST

START_TEST(the_log_goes_on_after_its_oldest_folders_are_removed)
{
    struct audit *audit = audit_open(store);
    record(audit, "old", NULL);
    audit_close(audit);
    /* As if 4,096 * 65 segments had been written and removed before it. */
    const char *first = "_catalog/audit/000000000000/000000000000.segment";
    struct bytes segment = run(STORE_GET, first, "", 0).content;
    struct store_call move = {.verb = STORE_CREATE,
                              .location = at("_catalog/audit/000000000065/000000266240.segment"),
                              .parts = &segment,
                              .part_count = 1};
    ck_assert_int_eq(store_do(store, arena, &move, &err), STATUS_OK);
    ck_assert_int_eq(store_remove_tree(store, at("_catalog/audit/000000000000"), &err), STATUS_OK);

    audit = audit_open(store);
    record(audit, "new", NULL);
    audit_close(audit);
    uint64_t before = store_call_count(store, STORE_GET);
    struct audit_page page = search_all((struct audit_search){0});
    ck_assert_uint_eq(page.hits.count, 2);
    ck_assert_str_eq(page.hits.items[0].event->object, "new");
    ck_assert_uint_eq(store_call_count(store, STORE_GET) - before, 2);
}
END_TEST

START_TEST(a_version_is_logged_once_however_late_it_is_noted_again)
{
    int64_t long_ago = system_now_ns() - 1000 * (int64_t)NS_PER_SECOND;
    struct audit *first = audit_open(store), *second = audit_open(store);
    note_version(first, 1, long_ago, "ops");
    note_version(first, 1, long_ago, "ops");
    note_version(first, 2, long_ago + 1, NULL);
    note_version(first, 3, long_ago + 2, NULL);
    flush(first);
    write_long_log();
    note_version(second, 1, long_ago, NULL);
    note_version(second, 2, long_ago + 1, "etl"); /* its publisher knows better */
    note_version(second, 3, long_ago + 2, NULL);
    note_version(second, 1, long_ago + 3, "ci"); /* another version under the same number */
    flush(second);
    note_version(first, 2, long_ago + 1, "etl");
    audit_close(first);
    audit_close(second);

    struct audit_page page =
        search_all((struct audit_search){.table = "t", .oldest_first = true, .limit = 1});
    const char *found = "";
    for (size_t i = 0; i < page.hits.count; i++)
        found = arena_printf(arena, "%s%" PRIu64 ":%s ", found, page.hits.items[i].event->version,
                             page.hits.items[i].event->caller);
    ck_assert_str_eq(found, "1:ops 3: 2:etl 1:ci ");
}
END_TEST

START_TEST(a_flood_while_storage_fails_is_counted_and_crowds_nothing_out)
{
    enum { flood = 20000 };
    ck_assert_int_eq(run(STORE_CREATE, "_catalog/audit", "in the way", 0).status, STATUS_OK);
    struct audit *audit = audit_open(store);
    record(audit, "before", NULL);
    ck_assert_int_ne(audit_flush(audit, &err), STATUS_OK);
    struct error refusal;
    error_set(&refusal, STATUS_FORBIDDEN, "%900s", "no");
    for (int i = 0; i < flood; i++)
        record(audit, "flooded", &refusal);
    record(audit, "after", NULL);
    note_version(audit, 1, system_now_ns(), "ops");
    run(STORE_DELETE, "_catalog/audit", "", 0);
    audit_close(audit);

    ck_assert_uint_eq(search_all((struct audit_search){.outcome = OUTCOME_ACCEPTED}).hits.count, 3);
    size_t kept = search_all((struct audit_search){.table = "flooded"}).hits.count;
    ck_assert_uint_lt(kept, flood / 2);
    struct audit_page gap = search_all((struct audit_search){.action = "audit"});
    ck_assert_uint_eq(gap.hits.count, 1);
    ck_assert_ptr_nonnull(
        text_after(gap.hits.items[0].event->error,
                   arena_printf(arena, "%zu refusals and 0 other", flood - kept)));
}
END_TEST

START_TEST(a_damaged_or_newer_segment_is_reported)
{
    const char *const contents[] = {"garbage", "\x08\x02"};
    const enum status expected[] = {STATUS_DAMAGED, STATUS_UNSUPPORTED_FEATURE};
    run(STORE_CREATE, "_catalog/audit/000000000000/000000000000.segment", contents[_i], 0);
    struct audit *audit = audit_open(store);
    struct audit_page page;
    struct audit_search search = {.position = UINT64_MAX, .until_ns = INT64_MAX, .limit = 1};
    ck_assert_int_eq(audit_search(audit_log_of(audit), arena, &search, &page, &err), expected[_i]);
    ck_assert_ptr_nonnull(strstr(err.message, "000000000000.segment"));

    /* Damage does not stop the log from growing, but another format does. */
    note_version(audit, 1, system_now_ns(), "ops");
    ck_assert_int_eq(audit_flush(audit, &err), _i == 0 ? STATUS_OK : STATUS_UNSUPPORTED_FEATURE);
    audit_close(audit);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_rare_event_is_found_without_reading_the_log);
    tcase_add_test(tests, pages_of_any_size_give_each_match_once_in_order);
    tcase_add_test(tests, a_missing_index_is_built_again_and_missing_segments_are_passed_over);
    tcase_add_test(tests, the_log_goes_on_after_its_oldest_folders_are_removed);
    tcase_add_test(tests, a_version_is_logged_once_however_late_it_is_noted_again);
    tcase_add_test(tests, a_flood_while_storage_fails_is_counted_and_crowds_nothing_out);
    tcase_add_loop_test(tests, a_damaged_or_newer_segment_is_reported, 0, 2);
}
