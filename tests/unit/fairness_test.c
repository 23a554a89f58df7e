#include "server/base/system.h"
#include "server/commit/fairness.h"
#include "tests/unit/unit.h"

static int64_t at(int64_t seconds)
{
    return (1000 + seconds) * NS_PER_SECOND;
}

/* The route commits, and a Lance client loses to it. Returns the seconds of the hold. */
static int64_t lose_at(struct fairness *fairness, int64_t seconds)
{
    fairness_note_version(fairness, false, at(seconds));
    fairness_note_staged_loss(fairness, at(seconds));
    return (fairness_held_until(fairness, at(seconds)) - at(seconds)) / NS_PER_SECOND;
}

START_TEST(the_hold_grows_while_the_client_stays_away)
{
    struct fairness fairness = {0};
    ck_assert_int_eq(lose_at(&fairness, 0), 1);
    ck_assert_int_eq(fairness_held_until(&fairness, at(1)), 0);
    ck_assert_int_eq(lose_at(&fairness, 2), 2);
    ck_assert_int_eq(lose_at(&fairness, 5), 4);
    ck_assert_int_eq(lose_at(&fairness, 10), 8);
    ck_assert_int_eq(lose_at(&fairness, 19), 8);
}
END_TEST

START_TEST(the_hold_falls_when_the_contention_ends)
{
    struct fairness grown = {0};
    for (int64_t seconds = 0; seconds <= 27; seconds += 9)
        lose_at(&grown, seconds);
    ck_assert_int_eq(fairness_held_until(&grown, at(27)), at(35));
    static const int64_t hold_after_quiet[][2] = {{9, 8}, {10, 4}, {20, 2}, {30, 1}, {3600, 1}};
    for (size_t i = 0; i < ARRAY_LEN(hold_after_quiet); i++) {
        struct fairness fairness = grown;
        ck_assert_int_eq(lose_at(&fairness, 35 + hold_after_quiet[i][0]), hold_after_quiet[i][1]);
    }
}
END_TEST

START_TEST(a_staged_version_ends_the_hold)
{
    struct fairness fairness = {0};
    lose_at(&fairness, 0);
    ck_assert_int_eq(lose_at(&fairness, 2), 2);
    fairness_note_version(&fairness, true, at(3));
    ck_assert_int_eq(fairness_held_until(&fairness, at(3)), 0);
    ck_assert_int_eq(lose_at(&fairness, 3), 1);
}
END_TEST

START_TEST(only_a_loss_to_our_own_route_is_held_for)
{
    struct fairness fairness = {0};
    fairness_note_version(&fairness, true, at(0));
    fairness_note_staged_loss(&fairness, at(0));
    ck_assert_int_eq(fairness_held_until(&fairness, at(0)), 0);
    fairness_note_version(&fairness, false, at(1));
    fairness_note_foreign_version(&fairness);
    fairness_note_staged_loss(&fairness, at(1));
    ck_assert_int_eq(fairness_held_until(&fairness, at(1)), 0);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, the_hold_grows_while_the_client_stays_away);
    tcase_add_test(tests, the_hold_falls_when_the_contention_ends);
    tcase_add_test(tests, a_staged_version_ends_the_hold);
    tcase_add_test(tests, only_a_loss_to_our_own_route_is_held_for);
}
