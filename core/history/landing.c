/* Two arguments decide. Where they disagree, the answer is that we do not know.
 *
 * 1. Contents. The next version must be what its own transaction makes of ours. If it differs in
 * any other way, it was built on something else. If it agrees and still shows all that ours wrote,
 *    it was built on ours, or on a version that did the very same.
 * 2. Numbers. The next version may have written over what ours wrote, and then its contents prove
 *    nothing. But cleanup frees numbers oldest first, so while our parent exists, our number has
 *    never been free. */
#include "core/history/landing.h"

#include "core/base/map.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"
#include "core/schema/types.h"

#include <assert.h>

/* What a version shows of the one before it. The strongest finding counts. */
enum evidence { SHOWS_IT, WROTE_OVER_IT, CONTRADICTS_IT };

/* What a transaction did to fragments. */
struct footprint {
    enum operation operation;
    /* It may have changed any fragment, without listing those that it did change. */
    bool is_wholesale;
    const rowset *touched;
    struct map added_files;    /* the data files of its new fragments, by name */
    struct map consumed_files; /* the data files of the fragments that it compacted */
};

static void note_files(struct arena *arena, struct map *names, Pb__Fragment *const *fragments,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < fragments[i]->n_files; j++)
            map_put(arena, names, bytes_of_text(fragments[i]->files[j]->path), fragments[i]);
    }
}

static bool has_file_among(const Pb__Fragment *fragment, const struct map *names)
{
    for (size_t i = 0; i < fragment->n_files; i++) {
        if (map_get(names, bytes_of_text(fragment->files[i]->path)) != NULL)
            return true;
    }
    return false;
}

static struct footprint footprint_of(struct arena *arena, const Pb__Transaction *transaction)
{
    struct footprint did = {.operation = OPERATION_UNKNOWN, .is_wholesale = true};
    if (transaction == NULL)
        return did;
    did.operation = operation_of(transaction);
    did.touched = transaction_touched(arena, transaction);
    switch (did.operation) {
    case OPERATION_APPEND:
        note_files(arena, &did.added_files, transaction->append->fragments,
                   transaction->append->n_fragments);
        break;
    case OPERATION_UPDATE:
        note_files(arena, &did.added_files, transaction->update->new_fragments,
                   transaction->update->n_new_fragments);
        break;
    case OPERATION_REWRITE:
        for (size_t i = 0; i < transaction->rewrite->n_groups; i++) {
            const Pb__RewriteGroup *group = transaction->rewrite->groups[i];
            note_files(arena, &did.added_files, group->new_fragments, group->n_new_fragments);
            note_files(arena, &did.consumed_files, group->old_fragments, group->n_old_fragments);
        }
        break;
    case OPERATION_DELETE:
    case OPERATION_REPLACEMENT:
    case OPERATION_RESERVE:
    case OPERATION_CREATE_INDEX:
    case OPERATION_UPDATE_CONFIG:
    case OPERATION_UPDATE_BASES:
        break;
    default:
        return did;
    }
    did.is_wholesale = false;
    return did;
}

static size_t count_shared_files(const Pb__Fragment *a, const Pb__Fragment *b)
{
    size_t shared = 0;
    for (size_t i = 0; i < a->n_files; i++)
        shared += fragment_find_file(b, a->files[i]) != NULL;
    return shared;
}

/* Lance tidies fragments in passing: it fills in sizes and drops files that hold no field. */
static bool holds_the_same_data(const struct fragment_edit *edit, const struct schema *schema)
{
    for (size_t i = 0; i < edit->before->n_files; i++) {
        const Pb__DataFile *file = edit->before->files[i];
        if (data_file_is_live(file, schema) && fragment_find_file(edit->after, file) == NULL)
            return false;
    }
    return fragment_same_deletions(edit->before, edit->after);
}

/* `edit` leads from a fragment of `ours` to the same fragment of the next version. */
static enum evidence evidence_in_fragment(const struct fragment_edit *edit,
                                          const struct manifest *ours, const struct footprint *we,
                                          const struct footprint *next)
{
    if (edit->before == NULL)
        return has_file_among(edit->after, &next->added_files) ? SHOWS_IT : CONTRADICTS_IT;
    if (!roaring_bitmap_contains(next->touched, edit->id))
        return edit->after != NULL && holds_the_same_data(edit, ours->schema) ? SHOWS_IT
                                                                              : CONTRADICTS_IT;
    if (we->is_wholesale || roaring_bitmap_contains(we->touched, edit->id))
        return WROTE_OVER_IT;
    if (!has_file_among(edit->before, &we->added_files))
        return SHOWS_IT;
    /* We added the fragment, so any of its files vouches for it. */
    if (edit->after == NULL)
        return has_file_among(edit->before, &next->consumed_files) ? SHOWS_IT : WROTE_OVER_IT;
    if (count_shared_files(edit->before, edit->after) > 0)
        return SHOWS_IT;
    return next->operation == OPERATION_DELETE ? CONTRADICTS_IT : WROTE_OVER_IT;
}

static bool same_settings(const struct manifest *a, const struct manifest *b)
{
    const Pb__Manifest *left = a->header, *right = b->header;
    return schema_equal(a->schema, b->schema) && left->n_base_paths == right->n_base_paths &&
           entries_equal(ENTRIES(left, config), ENTRIES(right, config)) &&
           entries_equal(ENTRIES(left, table_metadata), ENTRIES(right, table_metadata)) &&
           entries_equal(ENTRIES(left, schema_metadata), ENTRIES(right, schema_metadata));
}

static bool same_indices(struct arena *arena, const Pb__IndexSection *a, const Pb__IndexSection *b)
{
    struct map uuids = {0};
    for (size_t i = 0; i < a->n_indices; i++)
        map_put(arena, &uuids, wire_pack(arena, a->indices[i]->uuid), a->indices[i]);
    for (size_t i = 0; i < b->n_indices; i++) {
        if (map_get(&uuids, wire_pack(arena, b->indices[i]->uuid)) == NULL)
            return false;
    }
    return a->n_indices == b->n_indices;
}

/* For what an operation writes beside fragments. */
static enum evidence evidence_in_settings(struct arena *arena, const struct manifest *ours,
                                          const struct manifest *later, const struct footprint *we,
                                          const struct footprint *next)
{
    switch (we->operation) {
    case OPERATION_APPEND:
    case OPERATION_DELETE:
    case OPERATION_UPDATE:
    case OPERATION_REWRITE:
    case OPERATION_REPLACEMENT:
        return SHOWS_IT;
    default:
        break;
    }
    if (!same_settings(ours, later))
        return next->operation == OPERATION_APPEND || next->operation == OPERATION_RESERVE ||
                       next->operation == OPERATION_DELETE
                   ? CONTRADICTS_IT
                   : WROTE_OVER_IT;
    /* An older Lance silently drops an index that it cannot read, so that is no contradiction. */
    if (!same_indices(arena, ours->indices, later->indices))
        return WROTE_OVER_IT;
    /* Two reservations of the same ids look alike, and each commit rewrites assignment state. */
    return we->operation == OPERATION_RESERVE || ours->header->n_assignments > 0 ? WROTE_OVER_IT
                                                                                 : SHOWS_IT;
}

static enum evidence evidence_in_next(struct arena *arena, struct landing_version ours,
                                      struct landing_version later)
{
    assert(later.manifest->version == ours.manifest->version + 1);
    struct footprint we = footprint_of(arena, ours.transaction);
    struct footprint next = footprint_of(arena, later.transaction);
    edit_list edits = {0};
    struct error ignored;
    if (next.is_wholesale ||
        fragments_diff(arena, &ours.manifest->fragments, &later.manifest->fragments, &edits,
                       &ignored) != STATUS_OK)
        return WROTE_OVER_IT;
    enum evidence evidence = evidence_in_settings(arena, ours.manifest, later.manifest, &we, &next);
    /* A fragment that both removed is in neither manifest, and so in no edit. */
    const uint32_t *touched = rowset_values(arena, next.touched);
    for (size_t i = 0, count = rowset_count(next.touched); i < count; i++) {
        if (fragments_find(&ours.manifest->fragments, touched[i]) == NULL)
            evidence = MAX(evidence, WROTE_OVER_IT);
    }
    for (size_t i = 0; i < edits.count; i++) {
        enum evidence found = evidence_in_fragment(&edits.items[i], ours.manifest, &we, &next);
        evidence = MAX(evidence, found);
    }
    return evidence;
}

/* Across a gap or a wholesale change, only an append can be recognised: by all its files. */
static bool shows_appended_files(struct arena *arena, struct landing_version ours,
                                 const struct manifest *later)
{
    if (ours.transaction == NULL || operation_of(ours.transaction) != OPERATION_APPEND)
        return false;
    struct footprint we = footprint_of(arena, ours.transaction);
    size_t count = ours.transaction->append->n_fragments, shown = 0;
    uint64_t end = manifest_next_fragment_id(ours.manifest);
    struct fragment_cursor cursor = fragments_from(&later->fragments, end - MIN(count, end));
    for (const struct fragment_entry *entry;
         (entry = fragments_next(&cursor)) != NULL && entry->id < end;) {
        Pb__Fragment *fragment;
        struct error ignored;
        shown += fragment_decode(arena, entry, &fragment, &ignored) == STATUS_OK &&
                 has_file_among(fragment, &we.added_files);
    }
    return count > 0 && shown == count;
}

enum landing landing_of(struct arena *scratch, const struct landing_facts *facts)
{
    const struct manifest *ours = facts->ours.manifest, *later = facts->later.manifest;
    if (later == NULL)
        return LANDING_BUILT_ON;
    assert(later->version > ours->version);
    bool is_next = later->version == ours->version + 1;
    enum evidence evidence =
        is_next ? evidence_in_next(scratch, facts->ours, facts->later) : WROTE_OVER_IT;
    if (evidence == SHOWS_IT ||
        (evidence == WROTE_OVER_IT && shows_appended_files(scratch, facts->ours, later)))
        return LANDING_BUILT_ON;
    /* A gap after ours shows that numbers have been freed out of order. */
    if (!is_next)
        return LANDING_UNKNOWN;
    /* The parent that exists may be a stranded write itself. */
    bool has_parent = facts->parent.manifest != NULL &&
                      evidence_in_next(scratch, facts->parent, facts->ours) != CONTRADICTS_IT;
    if (evidence == CONTRADICTS_IT)
        return has_parent ? LANDING_UNKNOWN : LANDING_STRANDED;
    return has_parent || ours->version == 1 ? LANDING_BUILT_ON : LANDING_UNKNOWN;
}
