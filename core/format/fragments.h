/* A table's fragments, in id order, kept as the bytes that a manifest holds.
 *
 * The bytes lie in immutable, reference-counted chunks of a few hundred fragments. A commit
 * re-encodes the chunks that it changes and shares the rest with the version before, so its cost
 * follows the change and old versions are cheap to keep. A list never changes once built, lives
 * as long as the arena that it was built in, and may be read by any thread. */
#pragma once

#include "core/schema/data_version.h"
#include "core/wire/wire.h"
#include "proto/table.pb-c.h"

enum { FIELD_TOMBSTONE = -2 };

/* What is known of a fragment without decoding it. */
struct fragment_entry {
    struct bytes encoded;
    uint32_t id;
    uint32_t physical_rows; /* 0 if unknown */
    uint32_t deleted_rows;  /* 0 if there is no deletion file or it is not counted */
    int32_t max_field_id;
    uint8_t data_versions;
    bool has_deletions;
    bool has_layouts;
};

struct fragment_totals {
    uint64_t count, physical_rows, deleted_rows, encoded_bytes;
    int32_t max_field_id;   /* in any data file; -1 without files */
    unsigned data_versions; /* bit v: some file has `enum data_version` v */
    bool has_deletions;
    bool has_unknown_counts;
    bool has_layouts;
};

struct fragments {
    struct fragment_chunk **chunks;
    size_t chunk_count;
    struct fragment_totals totals;
    bool was_unsorted; /* in the manifest that it was parsed from */
};

/* One fragment's change: `before` is NULL for a new one, `after` for a removed one. */
struct fragment_edit {
    uint32_t id;
    const Pb__Fragment *before;
    Pb__Fragment *after;
};

typedef LIST(struct fragment_edit) edit_list;

/* Splits an encoded Manifest into its fragments and `*others`, which borrows from `message`.
 * Shares the chunks that `like` (or NULL) has too. */
MUST_USE enum status fragments_parse(struct arena *arena, struct bytes message,
                                     const struct fragments *like, struct fragments *out,
                                     bytes_list *others, struct error *err);
/* `base` after `edits`, which have distinct ids, in any order. */
MUST_USE enum status fragments_edit(struct arena *arena, const struct fragments *base,
                                    const edit_list *edits, struct fragments *out,
                                    struct error *err);
/* The edits that lead from `before` to `after`, in id order. */
MUST_USE enum status fragments_diff(struct arena *arena, const struct fragments *before,
                                    const struct fragments *after, edit_list *out,
                                    struct error *err);
/* Adds the encoded fragments, borrowed, to the parts of a Manifest message. */
void fragments_emit(struct arena *arena, const struct fragments *fragments, bytes_list *parts);
/* The memory that `fragments` holds and `other` (or NULL) does not. */
size_t fragments_unshared_bytes(const struct fragments *fragments, const struct fragments *other);

/* NULL if there is none. */
const struct fragment_entry *fragments_find(const struct fragments *fragments, uint64_t id);
/* The entry with the largest id, or NULL. */
const struct fragment_entry *fragments_last(const struct fragments *fragments);

struct fragment_cursor {
    const struct fragments *fragments;
    size_t chunk, index;
};

/* A cursor at the first fragment whose id is at least `id`. */
struct fragment_cursor fragments_from(const struct fragments *fragments, uint64_t id);
/* NULL at the end. */
const struct fragment_entry *fragments_next(struct fragment_cursor *cursor);
/* The next fragment that `other` (or NULL) lacks or has in another form. */
const struct fragment_entry *fragments_next_new(struct fragment_cursor *cursor,
                                                const struct fragments *other);

/* A private copy that the caller may change. STATUS_DAMAGED if it does not decode. */
MUST_USE enum status fragment_decode(struct arena *arena, const struct fragment_entry *entry,
                                     Pb__Fragment **out, struct error *err);
/* The size of its data files, as far as the manifest records it. */
MUST_USE enum status fragment_data_bytes(const struct fragment_entry *entry, uint64_t *bytes,
                                         struct error *err);
