/* Makes Lance clients that append to one table take turns. No guarantee rests on this.
 *
 * A client that loses a version sleeps, twice as long after each loss, and gives up after 30
 * seconds. The winner starts its next commit at once, so it beats nearly every sleeper that wakes.
 * The daemon cannot wake a sleeper, but it can make the winner wait, by holding back the reply to a
 * commit that is already durable. While there are sleepers it leaves the table free for them, and
 * holds each one that wins. Then it releases the held clients one at a time, oldest first, so that
 * they no longer collide. A turn starts with reading every version that the client has missed, so
 * on a fast store it lasts for several commits.
 *
 * An append starts with writing its data file, and only then looks for the newest version. So on a
 * slow store the next client is released while the last version of this turn is being written. That
 * stops once a client has looked too soon, as one does that has its files ready.
 *
 * A sleeper may never come back, so the time for which the table stands free has a budget. Sleeps
 * grow with the length of a turn, and so does the budget. A crowd gets the least, since it would
 * take too long to bring all of it in, and those who are let in just put others to sleep.
 *
 * This is the rule alone, for one table; held_replies.h applies it. The state starts as all zeros.
 * Times are by the monotonic clock. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { rotation_budget_ms_min = 3000, rotation_budget_ms_max = 10000 };

struct rotation {
    size_t attempts; /* that are under way */
    size_t sleepers; /* an estimate, since nothing tells one client from another */
    int64_t lost_ns;
    double losses; /* of late: each fades with time */

    int64_t turn_began_ns; /* with the first win since a held reply was released; or 0 */
    int64_t released_ns;   /* when the winner that is awaited got its reply; or 0 */
    bool is_hot;           /* the last one came back promptly */
    unsigned misses;       /* how many in a row have not come back */
    int64_t return_ns;     /* from a reply to the next attempt, smoothed */
    int64_t attempt_ns;    /* from an attempt to its win, smoothed */

    bool has_handed_over; /* the attempt under way has passed its turn on */
    bool was_early;       /* so the winner that is awaited was released before a write had ended */
    bool early_fails;

    int64_t debt_ns;    /* time left free for sleepers, less what has been forgiven */
    int64_t settled_ns; /* as of when */
    bool stands_free;   /* since then */
    bool is_spent;
};

/* An attempt was refused on arrival. */
void rotation_note_too_late(struct rotation *rotation, int64_t now_ns);
/* Any other begins here, and ends with one of the next three. */
void rotation_begin_attempt(struct rotation *rotation, int64_t now_ns);
void rotation_note_loss(struct rotation *rotation, int64_t now_ns);
void rotation_note_failure(struct rotation *rotation);
/* Returns whether to hold this winner's reply. One that `missed_versions` did not win the last. */
bool rotation_note_win(struct rotation *rotation, bool others_are_held, bool missed_versions,
                       int64_t took_ns, int64_t now_ns);

/* While replies are held: when the oldest is to go, unless something happens first. */
int64_t rotation_next_release(struct rotation *rotation, int64_t now_ns);
/* While replies are held, and an attempt that began at `began_ns` is about to be written: whether
 * to release the oldest now. If so, that is noted. */
bool rotation_hand_over(struct rotation *rotation, int64_t began_ns, int64_t now_ns);
/* A winner gets its reply. */
void rotation_note_release(struct rotation *rotation, bool was_held, int64_t now_ns);
