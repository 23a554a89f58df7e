#include "server/table/checkpointer.h"

#include "server/governance/audit.h"
#include "server/log.h"
#include "server/system.h"
#include "server/table/journal_internal.h"

#include <malloc.h>
#include <stdlib.h>

enum { delay_ms = 250, journals_per_batch = 32, rounds_per_trim = 8 };

struct checkpointer {
    struct audit *audit;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct journal *waiting; /* linked by `next_waiting` */
    bool stopping;
};

/* A checkpoint says that its versions have been dealt with, so the audit's record goes first. */
static void flush_audit(void *context)
{
    struct error err;
    if (audit_flush(((struct checkpointer *)context)->audit, &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, NULL, "the audit log is behind: %s", err.message);
}

enum status checkpointer_save_now(struct checkpointer *checkpointer, struct journal *journal,
                                  struct error *err)
{
    journals_save(&journal, 1, journal_is_started(journal) ? flush_audit : NULL, checkpointer, err);
    return err->status;
}

void checkpointer_add(struct checkpointer *checkpointer, struct journal *journal)
{
    pthread_mutex_lock(&checkpointer->lock);
    if (!journal->is_waiting) {
        if (checkpointer->waiting == NULL)
            pthread_cond_signal(&checkpointer->changed);
        journal->is_waiting = true;
        journal->next_waiting = checkpointer->waiting;
        checkpointer->waiting = journal_ref(journal);
    }
    pthread_mutex_unlock(&checkpointer->lock);
}

static void save_all(struct checkpointer *checkpointer, struct journal *waiting, bool may_retry)
{
    struct journal *batch[journals_per_batch];
    struct error *outcomes = heap_alloc(journals_per_batch, sizeof(*outcomes));
    while (waiting != NULL) {
        size_t count = 0;
        pthread_mutex_lock(&checkpointer->lock);
        for (; waiting != NULL && count < journals_per_batch; waiting = waiting->next_waiting) {
            waiting->is_waiting = false;
            batch[count++] = waiting;
        }
        pthread_mutex_unlock(&checkpointer->lock);
        for (size_t done = 0; done < count;)
            done += journals_save(batch + done, count - done, flush_audit, checkpointer,
                                  outcomes + done);
        for (size_t i = 0; i < count; i++) {
            if (outcomes[i].status != STATUS_OK)
                log_line(LOG_LEVEL_WARN, NULL, "a checkpoint failed: %s", outcomes[i].message);
            if (outcomes[i].status != STATUS_OK && may_retry)
                checkpointer_add(checkpointer, batch[i]);
            journal_unref(batch[i]);
        }
    }
    free(outcomes);
}

static void *run(void *argument)
{
    struct checkpointer *checkpointer = argument;
    unsigned rounds = 0;
    pthread_mutex_lock(&checkpointer->lock);
    while (!checkpointer->stopping || checkpointer->waiting != NULL) {
        if (checkpointer->waiting == NULL) {
            pthread_cond_wait(&checkpointer->changed, &checkpointer->lock);
            continue;
        }
        int64_t due = system_monotonic_ns() + (int64_t)delay_ms * NS_PER_MS;
        while (!checkpointer->stopping &&
               system_wait_until(&checkpointer->changed, &checkpointer->lock, due)) {
        }
        struct journal *waiting = checkpointer->waiting;
        bool may_retry = !checkpointer->stopping;
        checkpointer->waiting = NULL;
        pthread_mutex_unlock(&checkpointer->lock);
        save_all(checkpointer, waiting, may_retry);
        /* Lasting keys lie between passing requests, so malloc returns little by itself. */
        if (++rounds % rounds_per_trim == 0)
            malloc_trim(0);
        pthread_mutex_lock(&checkpointer->lock);
    }
    pthread_mutex_unlock(&checkpointer->lock);
    return NULL;
}

struct checkpointer *checkpointer_start(struct audit *audit)
{
    struct checkpointer *checkpointer = heap_alloc(1, sizeof(*checkpointer));
    checkpointer->audit = audit;
    pthread_mutex_init(&checkpointer->lock, NULL);
    pthread_cond_init(&checkpointer->changed, NULL);
    if (pthread_create(&checkpointer->thread, NULL, run, checkpointer) != 0)
        abort();
    return checkpointer;
}

void checkpointer_stop(struct checkpointer *checkpointer)
{
    pthread_mutex_lock(&checkpointer->lock);
    checkpointer->stopping = true;
    pthread_cond_signal(&checkpointer->changed);
    pthread_mutex_unlock(&checkpointer->lock);
    pthread_join(checkpointer->thread, NULL);
    pthread_cond_destroy(&checkpointer->changed);
    pthread_mutex_destroy(&checkpointer->lock);
    free(checkpointer);
}
