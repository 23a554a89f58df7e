#include "server/commit/held_replies.h"

#include "server/base/background.h"
#include "server/base/system.h"
#include "server/commit/rotation.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

/* A held request keeps its manifest in memory. */
enum { held_bytes_max = 16 << 20, forgotten_after_ms = 60000 };

struct contended_table {
    UT_hash_handle hh;
    struct rotation rotation;
    struct attempt *held; /* oldest first */
    size_t held_bytes;
    int64_t used_ns;
    char name[];
};

struct held_replies {
    struct background *timer;
    pthread_mutex_t lock; /* for the tables */
    struct contended_table *tables;
};

/* The lock is held. Only a loss makes an entry, so a lone writer costs one lookup. */
static struct contended_table *find_table(struct held_replies *replies,
                                          const struct commit_job *job, bool has_lost,
                                          int64_t now_ns)
{
    const char *name =
        arena_printf(job->arena, "%s@%s", job->id.text, job->branch == NULL ? "" : job->branch);
    size_t length = strlen(name);
    struct contended_table *table;
    HASH_FIND(hh, replies->tables, name, length, table);
    if (table == NULL && has_lost) {
        table = heap_alloc(1, sizeof(*table) + length);
        memcpy(table->name, name, length);
        HASH_ADD_KEYPTR(hh, replies->tables, table->name, length, table);
        background_wake(replies->timer, forgotten_after_ms);
    }
    if (table != NULL)
        table->used_ns = now_ns;
    return table;
}

/* The lock is held. */
static void answer_oldest(struct contended_table *table)
{
    struct attempt *oldest = table->held;
    DL_DELETE(table->held, oldest);
    table->held_bytes -= oldest->job->request.staged->file.len;
    oldest->reply(oldest->job);
}

/* The lock is held. Answers those whose turn it is, and returns when the next is due. */
static int64_t release_due(struct contended_table *table, int64_t now_ns)
{
    while (table->held != NULL) {
        int64_t due_ns = MIN(rotation_next_release(&table->rotation, now_ns),
                             table->held->since_ns + (int64_t)reply_hold_ms_max * NS_PER_MS);
        if (due_ns > now_ns)
            return due_ns;
        rotation_note_release(&table->rotation, true, now_ns);
        answer_oldest(table);
    }
    return INT64_MAX;
}

/* A chain of tables that have left the map. */
static void free_tables(struct contended_table *table)
{
    for (struct contended_table *next; table != NULL; table = next) {
        assert(table->held == NULL);
        next = table->hh.next;
        free(table);
    }
}

static uint64_t tend(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct held_replies *replies = context;
    pthread_mutex_lock(&replies->lock);
    int64_t now_ns = system_monotonic_ns(), due_ns = INT64_MAX;
    struct contended_table *forgotten = NULL, *table, *next;
    for (table = replies->tables; table != NULL && replies->tables != NULL; table = next) {
        next = table->hh.next;
        int64_t release_ns = release_due(table, now_ns);
        int64_t forget_ns = table->used_ns + (int64_t)forgotten_after_ms * NS_PER_MS;
        if (now_ns >= forget_ns && table->held == NULL && table->rotation.attempts == 0) {
            HASH_DEL(replies->tables, table);
            table->hh.next = forgotten;
            forgotten = table;
        } else {
            due_ns = MIN(due_ns, MIN(release_ns, now_ns + (int64_t)forgotten_after_ms * NS_PER_MS));
        }
    }
    pthread_mutex_unlock(&replies->lock);
    free_tables(forgotten);
    return due_ns == INT64_MAX ? BACKGROUND_IDLE : system_ms_until(due_ns);
}

void attempt_too_late(struct held_replies *replies, const struct commit_job *job)
{
    pthread_mutex_lock(&replies->lock);
    int64_t now_ns = system_monotonic_ns();
    rotation_note_too_late(&find_table(replies, job, true, now_ns)->rotation, now_ns);
    pthread_mutex_unlock(&replies->lock);
}

void attempt_begin(struct held_replies *replies, struct attempt *attempt)
{
    pthread_mutex_lock(&replies->lock);
    attempt->since_ns = system_monotonic_ns();
    attempt->table = find_table(replies, attempt->job, false, attempt->since_ns);
    if (attempt->table != NULL)
        rotation_begin_attempt(&attempt->table->rotation, attempt->since_ns);
    pthread_mutex_unlock(&replies->lock);
}

/* Lance puts a time limit on its other writes, and would report a held one as failed. */
static bool can_hold(const struct contended_table *table, const struct commit_job *job)
{
    return job->result.operation == OPERATION_APPEND &&
           table->held_bytes + job->request.staged->file.len <= held_bytes_max;
}

void attempt_will_write(struct held_replies *replies, struct attempt *attempt)
{
    pthread_mutex_lock(&replies->lock);
    struct contended_table *table = attempt->table;
    if (table != NULL && table->held != NULL && can_hold(table, attempt->job) &&
        rotation_hand_over(&table->rotation, attempt->since_ns, system_monotonic_ns()))
        answer_oldest(table);
    pthread_mutex_unlock(&replies->lock);
}

/* The lock is held. Returns whether the reply is held back. */
static bool note_win(struct contended_table *table, struct attempt *attempt, int64_t now_ns)
{
    const struct commit_job *job = attempt->job;
    bool missed_versions = job->result.read_version + 1 < job->result.version;
    bool holds = rotation_note_win(&table->rotation, table->held != NULL, missed_versions,
                                   now_ns - attempt->since_ns, now_ns);
    if (!holds || !can_hold(table, job)) {
        rotation_note_release(&table->rotation, false, now_ns);
        return false;
    }
    attempt->since_ns = now_ns;
    table->held_bytes += job->request.staged->file.len;
    DL_APPEND(table->held, attempt);
    return true;
}

void attempt_end(struct held_replies *replies, struct attempt *attempt)
{
    struct commit_job *job = attempt->job;
    bool has_lost = job->error.status == STATUS_CONFLICT &&
                    job->error.other_version == job->request.staged->version;
    bool is_held = false;
    pthread_mutex_lock(&replies->lock);
    int64_t now_ns = system_monotonic_ns();
    struct contended_table *table = find_table(replies, job, has_lost, now_ns);
    if (table != NULL) {
        if (attempt->table == NULL)
            table->rotation.attempts++;
        if (has_lost)
            rotation_note_loss(&table->rotation, now_ns);
        else if (job->error.status != STATUS_OK || job->result.replayed)
            rotation_note_failure(&table->rotation);
        else
            is_held = note_win(table, attempt, now_ns);
        int64_t due_ns = release_due(table, now_ns);
        if (due_ns != INT64_MAX)
            background_wake(replies->timer, system_ms_until(due_ns));
    }
    pthread_mutex_unlock(&replies->lock);
    if (!is_held)
        attempt->reply(job);
}

struct held_replies *held_replies_open(void)
{
    struct held_replies *replies = heap_alloc(1, sizeof(*replies));
    pthread_mutex_init(&replies->lock, NULL);
    replies->timer = background_start(tend, replies, BACKGROUND_IDLE);
    return replies;
}

void held_replies_close(struct held_replies *replies)
{
    background_free(replies->timer);
    struct contended_table *first = replies->tables;
    HASH_CLEAR(hh, replies->tables);
    free_tables(first);
    pthread_mutex_destroy(&replies->lock);
    free(replies);
}
