#include "server/base/system.h"
#include "server/commit/pacing.h"
#include "tests/unit/unit.h"

static int64_t at(int64_t ms)
{
    return (1000 + ms) * NS_PER_MS;
}

/* A round of one version, which ends at `end_ms`. */
static void run_round(struct pacing *pacing, size_t answered, size_t waiting, int64_t took_ms,
                      int64_t end_ms)
{
    pacing_begin_round(pacing, at(end_ms - took_ms));
    pacing_note_group(pacing, answered, took_ms * NS_PER_MS);
    pacing_end_round(pacing, waiting, at(end_ms));
}

START_TEST(a_lone_writer_never_waits)
{
    struct pacing pacing = {0};
    for (int64_t ms = 10; ms < 100; ms += 10) {
        run_round(&pacing, 1, 0, 10, ms);
        ck_assert_int_eq(pacing_waits_until(&pacing, 1, at(ms)), 0);
    }
}
END_TEST

START_TEST(a_single_burst_does_not_wait)
{
    struct pacing pacing = {0};
    run_round(&pacing, 1, 63, 10, 10);
    ck_assert_int_eq(pacing_waits_until(&pacing, 63, at(10)), 0);
}
END_TEST

START_TEST(a_busy_table_waits_for_its_writers_but_not_for_long)
{
    struct pacing pacing = {0};
    run_round(&pacing, 1, 5, 10, 10);
    run_round(&pacing, 5, 1, 10, 20);
    ck_assert_int_eq(pacing_waits_until(&pacing, 5, at(20)), at(50));
    ck_assert_int_eq(pacing_waits_until(&pacing, 6, at(20)), 0);
    ck_assert_int_eq(pacing_waits_until(&pacing, 5, at(50)), 0);
    run_round(&pacing, 6, 0, 5000, 6000);
    ck_assert_int_eq(pacing_waits_until(&pacing, 1, at(6000)), at(6000 + pacing_wait_ms_max));
}
END_TEST

START_TEST(the_last_writer_waits_once_for_those_who_left)
{
    struct pacing pacing = {0};
    run_round(&pacing, 8, 8, 10, 10);
    run_round(&pacing, 16, 0, 10, 20);
    ck_assert_int_eq(pacing_waits_until(&pacing, 1, at(21)), at(50));
    run_round(&pacing, 1, 0, 10, 60);
    ck_assert_int_eq(pacing_waits_until(&pacing, 1, at(61)), 0);
}
END_TEST

START_TEST(only_a_slow_store_waits_for_all_of_many_writers)
{
    struct pacing pacing = {0};
    run_round(&pacing, 1, 63, 10, 10);
    run_round(&pacing, 63, 1, 10, 20);
    ck_assert_int_eq(pacing_waits_until(&pacing, pacing_large_group - 1, at(20)), at(50));
    ck_assert_int_eq(pacing_waits_until(&pacing, pacing_large_group, at(20)), 0);
    run_round(&pacing, 63, 1, 50, 100);
    ck_assert_int_eq(pacing_waits_until(&pacing, 63, at(100)), at(250));
    ck_assert_int_eq(pacing_waits_until(&pacing, 64, at(100)), 0);
}
END_TEST

static size_t expected_after(size_t writers, int64_t checking_ms, int64_t writing_ms)
{
    struct pacing pacing = {0};
    pacing_note_group(&pacing, writers, (checking_ms + writing_ms) * NS_PER_MS);
    pacing_note_version(&pacing, checking_ms * NS_PER_MS, writing_ms * NS_PER_MS);
    pacing_end_round(&pacing, 0, at(0));
    return pacing.expected;
}

START_TEST(many_writers_go_in_halves_only_if_checking_outlasts_writing)
{
    ck_assert_uint_eq(expected_after(200, 150, 55), 100);
    ck_assert_uint_eq(expected_after(200, 60, 55), 200);
    ck_assert_uint_eq(expected_after(200, 150, 400), 200);
    ck_assert_uint_eq(expected_after(63, 150, 55), 63);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, a_lone_writer_never_waits);
    tcase_add_test(tests, a_single_burst_does_not_wait);
    tcase_add_test(tests, a_busy_table_waits_for_its_writers_but_not_for_long);
    tcase_add_test(tests, the_last_writer_waits_once_for_those_who_left);
    tcase_add_test(tests, only_a_slow_store_waits_for_all_of_many_writers);
    tcase_add_test(tests, many_writers_go_in_halves_only_if_checking_outlasts_writing);
}
