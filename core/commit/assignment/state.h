/* The stored state of one tracked field: its root, and the bitmaps that the root holds or names.
 * Anything missing or malformed is STATUS_DAMAGED. One thread. */
#pragma once

#include "core/commit/draft.h"

/* Where a version's objects come from. Results live in `arena` and borrow from the inputs. */
struct state_source {
    struct arena *arena;
    struct inputs *inputs;
    const char *location;
    const Pb__Manifest *header;
};

/* The numbers are those of the fields in AssignmentFragment. */
enum entry_kind { ENTRY_ALL = 3, ENTRY_FILE = 4, ENTRY_INLINE = 5 };

/* Roots are scanned rather than unpacked, so that a commit carries most entries as bytes. */
struct state_entry {
    uint32_t fragment_id, physical_rows;
    enum entry_kind kind;
    struct bytes payload; /* an AssignmentFile or a bitmap */
    struct bytes encoded; /* the whole entry, as a field of the root */
};

struct state {
    const char *field;              /* its path, for messages */
    const Pb__AssignmentFile *root; /* NULL if tracking starts afresh */
    LIST(struct state_entry) entries;
};

/* NULL if the field is not tracked. */
const Pb__AssignmentState *state_find(const Pb__Manifest *header, int32_t field_id);
/* STATUS_INVALID, naming the field. */
enum status state_refuse_untracked(const struct field *field, struct error *err);
uint32_t state_checksum(struct bytes content);

MUST_USE enum status state_load(const struct state_source *source, const Pb__AssignmentFile *root,
                                const char *field, struct state *out, struct error *err);
/* Asks for the object that state_rows will need, if any, and decodes no bitmap. */
MUST_USE enum status state_prefetch(const struct state_source *source, const struct state *state,
                                    uint32_t fragment_id, struct error *err);
/* The assigned rows of a fragment, deleted ones included. */
MUST_USE enum status state_rows(const struct state_source *source, const struct state *state,
                                uint32_t fragment_id, uint32_t physical_rows, const rowset **out,
                                struct error *err);
/* The file that an ENTRY_FILE names, with its root's base if it has none of its own. */
MUST_USE enum status state_entry_file(struct arena *arena, const struct state *state,
                                      const struct state_entry *entry, Pb__AssignmentFile **out,
                                      struct error *err);
