/* A thread that checkpoints journals a moment after they change. Any thread. */
#pragma once

#include "server/idempotency/journal.h"

struct audit;
struct checkpointer;

struct checkpointer *checkpointer_start(struct audit *audit);
/* Saves what is waiting, then ends the thread. */
void checkpointer_stop(struct checkpointer *checkpointer);
/* Holds a reference to the journal until it is saved. */
void checkpointer_add(struct checkpointer *checkpointer, struct journal *journal);
/* Saves the journal now, on this thread. */
MUST_USE enum status checkpointer_save_now(struct checkpointer *checkpointer,
                                           struct journal *journal, struct error *err);
