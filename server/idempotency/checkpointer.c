#include "server/idempotency/checkpointer.h"

#include "server/audit/audit.h"
#include "server/base/background.h"
#include "server/base/log.h"
#include "server/base/system.h"
#include "server/idempotency/journal_internal.h"

#include <malloc.h>
#include <stdlib.h>

enum { delay_ms = 250, journals_per_batch = 32, rounds_per_trim = 8 };

struct checkpointer {
    struct audit *audit;
    struct background *background;
    unsigned rounds;
    pthread_mutex_t lock;    /* for the rest */
    struct journal *waiting; /* linked by `next_waiting` */
};

static bool flush_audit(void *context)
{
    struct error err;
    if (audit_flush(((struct checkpointer *)context)->audit, &err) == STATUS_OK)
        return true;
    log_line(LOG_LEVEL_WARN, NULL, "the audit log is behind: %s", err.message);
    return false;
}

enum status checkpointer_save_now(struct checkpointer *checkpointer, struct journal *journal,
                                  struct error *err)
{
    journals_save(&journal, 1, flush_audit, checkpointer, err);
    return err->status;
}

void checkpointer_add(struct checkpointer *checkpointer, struct journal *journal)
{
    pthread_mutex_lock(&checkpointer->lock);
    if (!journal->is_waiting) {
        if (checkpointer->waiting == NULL)
            background_wake(checkpointer->background, delay_ms);
        journal->is_waiting = true;
        journal->next_waiting = checkpointer->waiting;
        checkpointer->waiting = journal_ref(journal);
    }
    pthread_mutex_unlock(&checkpointer->lock);
}

static void save_all(struct checkpointer *checkpointer, bool may_retry)
{
    pthread_mutex_lock(&checkpointer->lock);
    struct journal *waiting = checkpointer->waiting;
    checkpointer->waiting = NULL;
    pthread_mutex_unlock(&checkpointer->lock);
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
        journals_save(batch, count, flush_audit, checkpointer, outcomes);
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

static uint64_t save_waiting(void *context, const atomic_bool *stopping)
{
    (void)stopping;
    struct checkpointer *checkpointer = context;
    save_all(checkpointer, true);
    /* Lasting keys lie between passing requests, so malloc returns little by itself. */
    if (++checkpointer->rounds % rounds_per_trim == 0)
        malloc_trim(0);
    return BACKGROUND_IDLE;
}

struct checkpointer *checkpointer_start(struct audit *audit)
{
    struct checkpointer *checkpointer = heap_alloc(1, sizeof(*checkpointer));
    checkpointer->audit = audit;
    pthread_mutex_init(&checkpointer->lock, NULL);
    checkpointer->background = background_start(save_waiting, checkpointer, BACKGROUND_IDLE);
    return checkpointer;
}

void checkpointer_stop(struct checkpointer *checkpointer)
{
    background_stop(checkpointer->background);
    save_all(checkpointer, false);
    background_free(checkpointer->background);
    pthread_mutex_destroy(&checkpointer->lock);
    free(checkpointer);
}
