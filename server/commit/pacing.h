/* How long a table's queue waits for more commits before it writes a version. Every version costs
 * a whole manifest, and work for every reader, so a busy table does better with fewer and larger
 * ones. No guarantee rests on this. The state belongs to the table's queue, under its lock, and
 * starts as all zeros. Times are by the monotonic clock.
 *
 * The queue works in rounds. A round takes the commits that were waiting when it began, in as few
 * versions as they allow. The writers whom it answers are likely to come back, so the next round
 * waits for as many commits as were answered or waiting when this one ended. It waits for at most
 * three times as long as this one took, which fits any store, and never beyond pacing_wait_ms_max.
 * A lone writer never waits, and nor does a single burst.
 *
 * Many writers go in several groups where their files cost more than a version, since one group's
 * files are checked while another's version is written. After a quick round, pacing_large_group
 * commits are enough. On a slower store half of the writers are, if checking outlasts writing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { pacing_wait_ms_max = 250, pacing_quick_round_ms = 25, pacing_large_group = 32 };

struct pacing {
    /* The latest round. */
    int64_t began_ns, busy_ns;
    size_t answered;

    /* Sums over the versions so far, in which the older ones fade. */
    int64_t checking_ns, writing_ns;

    /* What the next one waits for. */
    size_t expected;
    int64_t until_ns;
};

void pacing_begin_round(struct pacing *pacing, int64_t now_ns);
/* The round has answered a group of commits that could share a version. */
void pacing_note_group(struct pacing *pacing, size_t count, int64_t took_ns);
/* That group's version was planned `checking_ns` after the first of its files was asked for. */
void pacing_note_version(struct pacing *pacing, int64_t checking_ns, int64_t writing_ns);
/* Does nothing if the round has ended already, or had no such group. */
void pacing_end_round(struct pacing *pacing, size_t waiting, int64_t now_ns);
/* Until when the next round is to wait; or 0. */
int64_t pacing_waits_until(const struct pacing *pacing, size_t waiting, int64_t now_ns);
