#include "server/base/pool.h"

#include "server/base/system.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

static struct pool *pool;
static _Atomic int finished, running, running_most;
static pthread_barrier_t all_running;
static sem_t helped;

static void meet(void *unused)
{
    (void)unused;
    pthread_barrier_wait(&all_running);
    finished++;
}

START_TEST(blocked_tasks_do_not_hold_up_later_ones)
{
    enum { tasks = 40, rounds = 5 };
    pthread_barrier_init(&all_running, NULL, tasks + 1);
    pool = pool_new(tasks);
    for (int round = 0; round < rounds; round++) { /* the later rounds wake sleepers */
        for (int i = 0; i < tasks; i++)
            pool_submit(pool, meet, NULL);
        pthread_barrier_wait(&all_running);
    }
    pool_free(pool);
    ck_assert_int_eq(finished, tasks * rounds);
}
END_TEST

static void linger(void *unused)
{
    (void)unused;
    int now = ++running, most = running_most;
    while (now > most && !atomic_compare_exchange_weak(&running_most, &most, now)) {
    }
    system_sleep_ms(1);
    running--;
    finished++;
}

START_TEST(no_more_run_at_once_than_allowed)
{
    pool = pool_new(3);
    for (int i = 0; i < 200; i++)
        pool_submit(pool, linger, NULL);
    pool_free(pool);
    ck_assert_int_eq(finished, 200);
    ck_assert_int_le(running_most, 3);
}
END_TEST

static void help(void *unused)
{
    (void)unused;
    sem_post(&helped);
}

static void wait_for_help(void *unused)
{
    (void)unused;
    pool_submit_urgent(pool, help, NULL);
    sem_wait(&helped);
    finished++;
}

START_TEST(urgent_work_starts_in_a_full_pool)
{
    sem_init(&helped, 0, 0);
    pool = pool_new(2);
    for (int i = 0; i < 200; i++)
        pool_submit(pool, wait_for_help, NULL);
    pool_free(pool);
    ck_assert_int_eq(finished, 200);
}
END_TEST

static void submit_successor(void *unused)
{
    if (++finished < 500)
        pool_submit(pool, submit_successor, unused);
}

START_TEST(freeing_waits_for_work_that_work_submits)
{
    pool = pool_new(4);
    pool_submit(pool, submit_successor, NULL);
    pool_free(pool);
    ck_assert_int_eq(finished, 500);
}
END_TEST

static void reset_counts(void)
{
    finished = running_most = 0;
}

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, reset_counts, NULL);
    tcase_add_test(tests, blocked_tasks_do_not_hold_up_later_ones);
    tcase_add_test(tests, no_more_run_at_once_than_allowed);
    tcase_add_test(tests, urgent_work_starts_in_a_full_pool);
    tcase_add_test(tests, freeing_waits_for_work_that_work_submits);
}
