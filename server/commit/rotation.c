#include "server/commit/rotation.h"

#include "core/base/macros.h"
#include "server/base/system.h"

#include <assert.h>

enum {
    turns_per_budget = 24,
    loss_fades_ms = 15000,
    crowd_ms = 7000, /* a turn for each loss of late takes longer than this */
    turns_per_sleep = 128,
    sleep_ms_max = 12000,
    turns_to_come_back = 3,
    turn_ms = 100,
    slow_attempt_ms = 20,
    misses_max = 2, /* by then the clients have finished, and all are released */
};

static int64_t smoothed(int64_t estimate, int64_t sample)
{
    return estimate == 0 ? sample : estimate + (sample - estimate) / 4;
}

static int64_t turn_ns(const struct rotation *rotation)
{
    return rotation->return_ns + rotation->attempt_ns;
}

static bool is_crowded(const struct rotation *rotation)
{
    return rotation->losses * (double)turn_ns(rotation) > (double)crowd_ms * NS_PER_MS;
}

static int64_t budget_ns(const struct rotation *rotation)
{
    int64_t wanted_ns = is_crowded(rotation) ? 0 : turns_per_budget * turn_ns(rotation);
    return MIN(MAX(wanted_ns, (int64_t)rotation_budget_ms_min * NS_PER_MS),
               (int64_t)rotation_budget_ms_max * NS_PER_MS);
}

/* Of the time that passes. */
static int64_t forgiven_one_in(const struct rotation *rotation)
{
    return is_crowded(rotation) ? 20 : 10;
}

static void settle(struct rotation *rotation, int64_t now_ns)
{
    int64_t passed_ns = now_ns - rotation->settled_ns;
    rotation->debt_ns += rotation->stands_free ? passed_ns : 0;
    rotation->debt_ns = MAX(rotation->debt_ns - passed_ns / forgiven_one_in(rotation), 0);
    rotation->losses /= 1 + (double)passed_ns / ((double)loss_fades_ms * NS_PER_MS);
    rotation->settled_ns = now_ns;
    rotation->stands_free = false;
    /* A gap shorter than a turn helps nobody, so a spent budget has to fill halfway again. */
    rotation->is_spent = rotation->debt_ns >= budget_ns(rotation) / (rotation->is_spent ? 2 : 1);
}

static int64_t sleepers_expire_ns(const struct rotation *rotation)
{
    return rotation->lost_ns +
           MIN(turns_per_sleep * turn_ns(rotation), (int64_t)sleep_ms_max * NS_PER_MS);
}

static int64_t comes_back_by_ns(const struct rotation *rotation)
{
    return rotation->released_ns + turns_to_come_back * turn_ns(rotation);
}

static bool awaits_sleepers(struct rotation *rotation, int64_t now_ns)
{
    settle(rotation, now_ns);
    if (now_ns >= sleepers_expire_ns(rotation))
        rotation->sleepers = 0;
    return rotation->sleepers > 0 && !rotation->is_spent;
}

/* The wait for the released client ends. A loss is probably its own if it is overdue. */
static void judge_early_release(struct rotation *rotation, int64_t now_ns)
{
    rotation->early_fails |= rotation->was_early && rotation->lost_ns > rotation->released_ns &&
                             now_ns - rotation->released_ns > rotation->return_ns * 3 / 2;
    rotation->was_early = false;
}

static void count_loss(struct rotation *rotation, int64_t now_ns)
{
    rotation->losses++;
    rotation->lost_ns = now_ns;
}

void rotation_note_too_late(struct rotation *rotation, int64_t now_ns)
{
    /* As a rule it was a sleeper already. */
    rotation->sleepers = MAX(rotation->sleepers, 1);
    count_loss(rotation, now_ns);
}

void rotation_begin_attempt(struct rotation *rotation, int64_t now_ns)
{
    settle(rotation, now_ns);
    rotation->attempts++;
    if (rotation->released_ns == 0) {
        rotation->sleepers -= rotation->sleepers > 0;
        return;
    }
    judge_early_release(rotation, now_ns);
    rotation->is_hot = now_ns <= comes_back_by_ns(rotation);
    if (rotation->is_hot && (rotation->turn_began_ns == 0 || rotation->return_ns == 0))
        rotation->return_ns = smoothed(rotation->return_ns, now_ns - rotation->released_ns);
    rotation->released_ns = 0;
    rotation->misses = 0;
}

void rotation_note_failure(struct rotation *rotation)
{
    assert(rotation->attempts > 0);
    rotation->attempts--;
    rotation->has_handed_over = false;
}

void rotation_note_loss(struct rotation *rotation, int64_t now_ns)
{
    rotation_note_failure(rotation);
    rotation->sleepers++;
    count_loss(rotation, now_ns);
}

bool rotation_hand_over(struct rotation *rotation, int64_t began_ns, int64_t now_ns)
{
    int64_t turn_began_ns = rotation->turn_began_ns != 0 ? rotation->turn_began_ns : began_ns;
    if (rotation->early_fails || rotation->attempts > 1 || rotation->released_ns != 0 ||
        rotation->attempt_ns < (int64_t)slow_attempt_ms * NS_PER_MS ||
        began_ns + rotation->attempt_ns - turn_began_ns < (int64_t)turn_ms * NS_PER_MS ||
        awaits_sleepers(rotation, now_ns))
        return false;
    rotation_note_release(rotation, true, now_ns);
    rotation->has_handed_over = rotation->was_early = true;
    return true;
}

bool rotation_note_win(struct rotation *rotation, bool others_are_held, bool missed_versions,
                       int64_t took_ns, int64_t now_ns)
{
    assert(rotation->attempts > 0);
    rotation->attempts--;
    rotation->attempt_ns = smoothed(rotation->attempt_ns, took_ns);
    if (rotation->has_handed_over) {
        rotation->has_handed_over = false;
        return true;
    }
    if (rotation->turn_began_ns == 0)
        rotation->turn_began_ns = now_ns - took_ns;
    if (awaits_sleepers(rotation, now_ns))
        return others_are_held || (rotation->is_hot && !missed_versions);
    return others_are_held && now_ns - rotation->turn_began_ns >= (int64_t)turn_ms * NS_PER_MS;
}

int64_t rotation_next_release(struct rotation *rotation, int64_t now_ns)
{
    bool awaits = awaits_sleepers(rotation, now_ns);
    if (rotation->attempts > 0)
        return INT64_MAX;
    if (rotation->released_ns != 0)
        return rotation->misses >= misses_max ? now_ns : comes_back_by_ns(rotation);
    if (!awaits)
        return now_ns;
    rotation->stands_free = true;
    int64_t left_ns = budget_ns(rotation) - rotation->debt_ns, one_in = forgiven_one_in(rotation);
    return MIN(now_ns + left_ns * one_in / (one_in - 1) + 1, sleepers_expire_ns(rotation));
}

void rotation_note_release(struct rotation *rotation, bool was_held, int64_t now_ns)
{
    if (was_held)
        rotation->turn_began_ns = 0;
    settle(rotation, now_ns);
    if (rotation->released_ns != 0) {
        rotation->misses++;
        judge_early_release(rotation, now_ns);
    }
    rotation->released_ns = now_ns;
}
