#include "server/base/system.h"
#include "server/commit/rotation.h"
#include "tests/unit/unit.h"

/* As on S3: a client is back 200 ms after its reply, and an attempt takes 150. */
enum { return_ms = 200, attempt_ms = 150 };

static int64_t at(int64_t ms)
{
    return (1000 + ms) * NS_PER_MS;
}

/* An attempt that begins at `ms` and wins. Returns whether its reply is held. */
static bool win(struct rotation *rotation, bool others_are_held, int64_t ms)
{
    rotation_begin_attempt(rotation, at(ms));
    bool holds = rotation_note_win(rotation, others_are_held, false, attempt_ms * NS_PER_MS,
                                   at(ms + attempt_ms));
    if (!holds)
        rotation_note_release(rotation, false, at(ms + attempt_ms));
    return holds;
}

/* Two clients collide, and the winner is held when it wins again at once, at 500 ms. */
static struct rotation with_one_sleeper(void)
{
    struct rotation rotation = {0};
    rotation_begin_attempt(&rotation, at(0));
    ck_assert(!win(&rotation, false, 0));
    rotation_note_loss(&rotation, at(attempt_ms));
    ck_assert(win(&rotation, false, attempt_ms + return_ms));
    return rotation;
}

START_TEST(the_winner_waits_until_the_sleeper_has_won)
{
    struct rotation rotation = with_one_sleeper();
    ck_assert_int_gt(rotation_next_release(&rotation, at(500)), at(3000));
    ck_assert(win(&rotation, true, 1500));
    ck_assert_int_eq(rotation_next_release(&rotation, at(1650)), at(1650));

    /* From now on each is released when the other has won. */
    for (int64_t ms = 1650; ms < 60000; ms += return_ms + attempt_ms) {
        ck_assert_int_eq(rotation_next_release(&rotation, at(ms)), at(ms));
        rotation_note_release(&rotation, true, at(ms));
        ck_assert_int_gt(rotation_next_release(&rotation, at(ms)), at(ms + return_ms));
        ck_assert(win(&rotation, true, ms + return_ms));
    }
}
END_TEST

START_TEST(a_sleeper_that_never_wakes_costs_no_more_than_the_budget)
{
    struct rotation rotation = with_one_sleeper();
    int64_t due_ns = rotation_next_release(&rotation, at(500));
    ck_assert_int_lt(due_ns, at(500 + rotation_budget_ms_max * 6 / 5));
    ck_assert_int_eq(rotation_next_release(&rotation, due_ns), due_ns);
    rotation_note_release(&rotation, true, due_ns);
    for (int64_t ms = 13000; ms < 60000; ms += return_ms + attempt_ms)
        ck_assert(!win(&rotation, false, ms));
}
END_TEST

START_TEST(a_crowd_of_sleepers_gets_less_time_than_a_few)
{
    struct rotation few = with_one_sleeper(), crowd = few;
    for (int i = 0; i < 30; i++)
        rotation_note_too_late(&crowd, at(500));
    ck_assert_int_gt(rotation_next_release(&few, at(500)), at(500 + 2 * rotation_budget_ms_min));
    ck_assert_int_lt(rotation_next_release(&crowd, at(500)),
                     at(500 + rotation_budget_ms_min * 6 / 5));
}
END_TEST

START_TEST(a_client_that_follows_another_by_chance_is_not_held)
{
    struct rotation rotation = {0};
    ck_assert(!win(&rotation, false, 0));
    rotation_note_too_late(&rotation, at(200));
    rotation_begin_attempt(&rotation, at(350));
    ck_assert(!rotation_note_win(&rotation, false, true, attempt_ms * NS_PER_MS, at(500)));
}
END_TEST

START_TEST(a_winner_that_takes_its_time_is_not_held)
{
    struct rotation rotation = {0};
    ck_assert(!win(&rotation, false, 0));
    rotation_note_too_late(&rotation, at(200));
    ck_assert(!win(&rotation, false, 5000));
}
END_TEST

START_TEST(clients_that_have_finished_do_not_keep_the_rest)
{
    struct rotation rotation = with_one_sleeper();
    ck_assert(win(&rotation, true, 1500));
    int64_t now_ns = at(1650);
    for (int released = 0; released < 100; released++) {
        now_ns = rotation_next_release(&rotation, now_ns);
        rotation_note_release(&rotation, true, now_ns);
    }
    ck_assert_int_le(now_ns, at(1650 + 6 * (return_ms + attempt_ms)));
}
END_TEST

/* Both clients have won, and the first was released at 1650 ms. The second is held. */
static struct rotation taking_turns(void)
{
    struct rotation rotation = with_one_sleeper();
    ck_assert(win(&rotation, true, 1500));
    rotation_note_release(&rotation, true, at(1650));
    return rotation;
}

/* An attempt that begins at `ms`, wins and is held. Returns whether it passed its turn on early. */
static bool hands_over(struct rotation *rotation, int64_t ms)
{
    rotation_begin_attempt(rotation, at(ms));
    bool is_early = rotation_hand_over(rotation, at(ms), at(ms + attempt_ms / 2));
    ck_assert(rotation_note_win(rotation, true, true, attempt_ms * NS_PER_MS, at(ms + attempt_ms)));
    return is_early;
}

START_TEST(the_next_client_starts_during_the_write_and_no_other_after_it)
{
    struct rotation rotation = taking_turns();
    for (int64_t ms = 1850; ms < 60000; ms += attempt_ms / 2 + return_ms) {
        ck_assert(hands_over(&rotation, ms));
        ck_assert_int_gt(rotation_next_release(&rotation, at(ms + attempt_ms)),
                         at(ms + attempt_ms + return_ms));
    }
}
END_TEST

START_TEST(no_client_starts_early_while_the_table_is_kept_for_a_sleeper)
{
    struct rotation rotation = taking_turns();
    rotation_note_too_late(&rotation, at(1700));
    ck_assert(!hands_over(&rotation, 1850));
}
END_TEST

START_TEST(no_client_starts_early_once_one_has_looked_too_soon)
{
    struct rotation rotation = taking_turns();
    ck_assert(hands_over(&rotation, 1850));
    rotation_note_too_late(&rotation, at(2050));
    ck_assert(win(&rotation, true, 2600));
    rotation_note_release(&rotation, true, at(2750));
    ck_assert(win(&rotation, true, 2950));
    rotation_note_release(&rotation, true, at(20000));
    ck_assert(!hands_over(&rotation, 20200));
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_test(tests, the_winner_waits_until_the_sleeper_has_won);
    tcase_add_test(tests, a_sleeper_that_never_wakes_costs_no_more_than_the_budget);
    tcase_add_test(tests, a_crowd_of_sleepers_gets_less_time_than_a_few);
    tcase_add_test(tests, a_client_that_follows_another_by_chance_is_not_held);
    tcase_add_test(tests, a_winner_that_takes_its_time_is_not_held);
    tcase_add_test(tests, clients_that_have_finished_do_not_keep_the_rest);
    tcase_add_test(tests, the_next_client_starts_during_the_write_and_no_other_after_it);
    tcase_add_test(tests, no_client_starts_early_while_the_table_is_kept_for_a_sleeper);
    tcase_add_test(tests, no_client_starts_early_once_one_has_looked_too_soon);
}
