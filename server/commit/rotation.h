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
 * A sleeper may never come back, so the time for which the table stands free has a budget.
 *
 * This is the rule alone, for one table; held_replies.h applies it. The state starts as all zeros.
 * Times are by the monotonic clock. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { rotation_budget_ms = 3000 };

struct rotation {
    size_t attempts; /* that are under way */
    size_t sleepers; /* an estimate, since nothing tells one client from another */
    int64_t lost_ns;

    int64_t turn_began_ns; /* with the first win since a held reply was released; or 0 */
    int64_t released_ns;   /* when the winner that is awaited got its reply; or 0 */
    bool is_hot;           /* the last one came back promptly */
    unsigned misses;       /* how many in a row have not come back */
    int64_t return_ns;     /* from a reply to the next attempt, smoothed */
    int64_t attempt_ns;    /* from an attempt to its win, smoothed */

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
/* Returns whether to hold this winner's reply. */
bool rotation_note_win(struct rotation *rotation, bool others_are_held, int64_t took_ns,
                       int64_t now_ns);

/* While replies are held: when the oldest is to go, unless something happens first. */
int64_t rotation_next_release(struct rotation *rotation, int64_t now_ns);
/* A winner gets its reply. */
void rotation_note_release(struct rotation *rotation, bool was_held, int64_t now_ns);
