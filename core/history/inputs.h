/* What core/ needs from storage. core/ cannot read, so it names objects here and returns
 * STATUS_NEEDS_INPUTS; the server fetches all that are wanted in one batch and runs the same code
 * again. To keep the batches few, ask for everything in a loop before giving up (see GATHER).
 * Results live as long as the inputs' arena. One thread. */
#pragma once

#include "core/base/map.h"
#include "core/format/footer.h"
#include "core/format/manifest.h"
#include "core/history/change.h"

enum input_kind { INPUT_OBJECT, INPUT_SIZE, INPUT_FOOTER, INPUT_MANIFEST, INPUT_CHANGE };

struct input {
    enum input_kind kind;
    const char *location; /* for the first three kinds */
    uint64_t version;     /* for the last two */
    uint64_t bytes_max;   /* the largest object to accept, or the tail to read for a footer */
    bool fresh;           /* a client has just written it, so it may not be durable yet */

    enum status status; /* STATUS_NEEDS_INPUTS until it is fetched */
    const char *failure;
    struct bytes bytes;
    uint64_t size;
    int64_t modified_ns;
    const struct footer *footer;
    const struct manifest *manifest;
    const struct change *change;
};

typedef LIST(struct input *) input_list;

struct inputs {
    struct arena *arena;
    input_list wanted;   /* the server empties this */
    input_list unsynced; /* the server's own: fresh ones that it must sync before it publishes */
    struct map known;
    struct map footer_schemas;
};

/* Each returns STATUS_OK, STATUS_NEEDS_INPUTS, STATUS_NOT_FOUND, or why it could not be read. */
MUST_USE enum status inputs_object(struct inputs *inputs, const char *location, uint64_t bytes_max,
                                   bool fresh, const struct input **out, struct error *err);
MUST_USE enum status inputs_size(struct inputs *inputs, const char *location,
                                 const struct input **out, struct error *err);
MUST_USE enum status inputs_footer(struct inputs *inputs, const char *location,
                                   const struct input **out, struct error *err);
MUST_USE enum status inputs_manifest(struct inputs *inputs, uint64_t version,
                                     const struct manifest **out, struct error *err);
MUST_USE enum status inputs_change(struct inputs *inputs, uint64_t version,
                                   const struct change **out, struct error *err);

/* For the server: the last bytes of a wanted footer's file, borrowed for the call. If they are
 * too few, the input is wanted again with a larger `bytes_max`. */
void inputs_supply_tail(struct inputs *inputs, struct input *input, struct bytes tail);
/* For the server: the input could not be read. */
void inputs_fail(struct inputs *inputs, struct input *input, enum status status,
                 const char *message);

/* Like TRY, but a pending input only sets `pending`, so that a loop goes on asking. */
#define GATHER(pending, call)                                                                      \
    do {                                                                                           \
        enum status gathered_ = (call);                                                            \
        if (gathered_ == STATUS_NEEDS_INPUTS)                                                      \
            (pending) = gathered_;                                                                 \
        else if (gathered_ != STATUS_OK)                                                           \
            return gathered_;                                                                      \
    } while (0)
