/* Applies rotation.h to every table on which Lance clients have lately collided, and keeps the
 * replies that it holds back. Any thread; nothing here blocks. */
#pragma once

#include "server/commit/job.h"

enum { reply_hold_ms_max = 15000 };

struct held_replies *held_replies_open(void);
/* Call once every request has been answered. */
void held_replies_close(struct held_replies *replies);

/* One staged manifest of a Lance client. It belongs to `held_replies` from attempt_begin until
 * `reply` is called, which happens once and must not block. */
struct attempt {
    struct commit_job *job;
    void (*reply)(struct commit_job *job);

    struct contended_table *table; /* NULL if it was not known when the attempt began */
    struct attempt *prev, *next;
    int64_t since_ns;
};

/* In place of the other three, for a job that was refused on arrival. */
void attempt_too_late(struct held_replies *replies, const struct commit_job *job);
void attempt_begin(struct held_replies *replies, struct attempt *attempt);
/* Its job has passed every check. */
void attempt_will_write(struct held_replies *replies, struct attempt *attempt);
/* Its job has an outcome. */
void attempt_end(struct held_replies *replies, struct attempt *attempt);
