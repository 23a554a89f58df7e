/* One version of a table, parsed. Immutable and reference-counted: any thread may hold one. */
#pragma once

#include "core/format/fragments.h"
#include "core/schema/schema.h"
#include "proto/transaction.pb-c.h"

enum { manifest_bytes_max = 1 << 30 };

struct manifest {
    uint64_t version;
    const Pb__Manifest *header; /* everything but the fragments */
    const struct schema *schema;
    struct fragments fragments;
    const Pb__IndexSection *indices; /* never NULL */
    enum data_version data_version;
    struct bytes dictionaries; /* the start of a 0.1 table's file, which its fields point into */
    uint64_t file_size;
};

/* Parses a manifest file, copying what it keeps, and sharing fragments with `like` (or NULL).
 * `*transaction` borrows from `file` and is empty unless the file holds it inline. Looks at no
 * flag: see features.h. STATUS_DAMAGED if malformed. The caller owns one reference. */
MUST_USE enum status manifest_parse(struct bytes file, const struct manifest *like,
                                    const struct manifest **out, struct bytes *transaction,
                                    struct error *err);

/* What a new manifest is made of. */
struct manifest_parts {
    const Pb__Manifest *header;
    const Pb__IndexSection *indices;
    struct bytes dictionaries;
    struct bytes transaction;
    const struct fragments *base; /* the fragments before `edits` */
    const edit_list *edits;
};

/* Builds a manifest, and the pieces of its file; they last while both `arena` and the manifest
 * do. `finish`, or NULL, sets what depends on the fragments. The caller owns one reference. */
MUST_USE enum status manifest_build(struct arena *arena, const struct manifest_parts *parts,
                                    void (*finish)(Pb__Manifest *, const struct fragment_totals *,
                                                   const Pb__IndexSection *),
                                    const struct manifest **out, bytes_list *file,
                                    struct error *err);

/* Both accept NULL. */
const struct manifest *manifest_ref(const struct manifest *manifest);
void manifest_unref(const struct manifest *manifest);
/* Hands the caller's reference to `arena`. */
const struct manifest *manifest_give(struct arena *arena, const struct manifest *manifest);

/* The memory that `manifest` holds and `other` (or NULL) does not. */
size_t manifest_memory(const struct manifest *manifest, const struct manifest *other);
/* The largest field id ever to avoid: in the schema, in a data file, or on record. -1 if none. */
int32_t manifest_max_field_id(const struct manifest *manifest);
uint64_t manifest_next_fragment_id(const struct manifest *manifest);
int64_t manifest_time_ns(const struct manifest *manifest);
bool manifest_has_stable_row_ids(const struct manifest *manifest);
/* False for what Lance wrote before 0.8.15, whose row counts and index coverage may be wrong. */
bool manifest_is_trusted(const struct manifest *manifest);
