#include "core/commit/indices.h"

#include "core/commit/checks/horizon.h"
#include "core/format/features.h"
#include "core/format/fragment_data.h"

#include <inttypes.h>

bool index_is_system(const Pb__Index *index)
{
    return text_equal(index->name, REUSE_INDEX_NAME) || text_equal(index->name, WAL_INDEX_NAME);
}

/* With a reuse index, a removed fragment in a bitmap stands for those that it was compacted into.
 */
static bool defers_remapping(const struct draft *draft)
{
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        if (text_equal(draft->indices.indices[i]->name, REUSE_INDEX_NAME))
            return true;
    }
    return false;
}

Pb__Index *indices_find(const Pb__IndexSection *indices, const Pb__Uuid *uuid)
{
    for (size_t i = 0; uuid != NULL && i < indices->n_indices; i++) {
        const Pb__Uuid *other = indices->indices[i]->uuid;
        if (other != NULL && bytes_equal(wire_bytes(other->bytes), wire_bytes(uuid->bytes)))
            return indices->indices[i];
    }
    return NULL;
}

enum status index_coverage(struct arena *arena, const Pb__Index *index, rowset **out,
                           struct error *err)
{
    *out = NULL;
    if (index->fragment_bitmap.len > 0 &&
        rowset_decode(arena, wire_bytes(index->fragment_bitmap), out, err) != STATUS_OK)
        return error_wrap(err, STATUS_INVALID, "the coverage of index \"%.100s\"", index->name);
    return STATUS_OK;
}

static void set_coverage(struct draft *draft, Pb__Index **index, const rowset *covered)
{
    *index = CLONE(draft->arena, *index);
    (*index)->fragment_bitmap = wire_data(rowset_encode(draft->arena, covered));
}

/* The draft's indices, as an array that may be written to. */
static Pb__Index **own_indices(struct draft *draft)
{
    draft->indices.indices = arena_copy(draft->arena, draft->indices.indices,
                                        draft->indices.n_indices * sizeof(Pb__Index *));
    return draft->indices.indices;
}

/* The fragments that the next version has. */
static rowset *live_fragments(struct draft *draft)
{
    rowset *live = rowset_new(draft->arena);
    struct fragment_cursor cursor = fragments_from(&draft->head->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;)
        roaring_bitmap_add(live, entry->id);
    for (size_t i = 0; i < draft->edits.count; i++) {
        if (draft->edits.items[i].after == NULL)
            roaring_bitmap_remove(live, draft->edits.items[i].id);
        else
            roaring_bitmap_add(live, draft->edits.items[i].id);
    }
    return live;
}

rowset *index_stale_fragments(struct draft *draft, const Pb__Index *index, const edit_list *edits)
{
    rowset *stale = rowset_new(draft->arena);
    for (size_t i = 0; i < edits->count; i++) {
        const struct fragment_edit *edit = &edits->items[i];
        if (edit->before == NULL || edit->after == NULL)
            continue;
        struct arena *scratch = arena_new();
        const bool *moved =
            fragment_moved_fields(scratch, edit->before, edit->after, draft->schema);
        for (size_t j = 0; moved != NULL && j < index->n_fields; j++) {
            const struct field *field = schema_by_id(draft->schema, index->fields[j]);
            if (field != NULL && moved[field->position])
                roaring_bitmap_add(stale, edit->id);
        }
        arena_free(scratch);
    }
    return stale;
}

enum status index_withdraw(struct draft *draft, Pb__Index **index, const rowset *fragments,
                           struct error *err)
{
    if (rowset_count(fragments) == 0 || index_is_system(*index))
        return STATUS_OK;
    rowset *covered;
    TRY(index_coverage(draft->arena, *index, &covered, err));
    if (covered == NULL || !manifest_is_trusted(draft->head))
        return error_set(
            err, STATUS_UNSUPPORTED,
            "the index \"%.100s\" is too old to say which fragments it covers; rebuild "
            "or drop it before changing its column",
            (*index)->name);
    if (defers_remapping(draft) && !roaring_bitmap_is_subset(covered, live_fragments(draft)))
        roaring_bitmap_clear(covered);
    roaring_bitmap_andnot_inplace(covered, fragments);
    set_coverage(draft, index, covered);
    return STATUS_OK;
}

static bool fields_exist(const struct draft *draft, const Pb__Index *index)
{
    for (size_t i = 0; i < index->n_fields; i++) {
        if (schema_by_id(draft->schema, index->fields[i]) == NULL)
            return false;
    }
    return true;
}

/* Drops each segment that covers no live fragment, but for the oldest where all do. */
static enum status drop_idle_segments(struct draft *draft, struct error *err)
{
    size_t count = draft->indices.n_indices, kept = 0;
    Pb__Index **all = draft->indices.indices;
    const rowset *live = NULL;
    bool *idle = NEW_ARRAY(draft->arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        bool has_sibling = false;
        for (size_t j = 0; j < count; j++)
            has_sibling |= j != i && text_equal(all[i]->name, all[j]->name);
        rowset *covered = NULL;
        if (has_sibling)
            TRY(index_coverage(draft->arena, all[i], &covered, err));
        if (covered != NULL && live == NULL)
            live = live_fragments(draft);
        idle[i] = covered != NULL && !roaring_bitmap_intersect(covered, live);
    }
    Pb__Index **remaining = NEW_ARRAY(draft->arena, Pb__Index *, count);
    for (size_t i = 0; i < count; i++) {
        bool outranked = false;
        for (size_t j = 0; idle[i] && j < count; j++) {
            bool older = all[j]->dataset_version < all[i]->dataset_version ||
                         (all[j]->dataset_version == all[i]->dataset_version && j < i);
            outranked |= text_equal(all[i]->name, all[j]->name) && (!idle[j] || older);
        }
        if (!outranked)
            remaining[kept++] = all[i];
    }
    draft->indices.indices = remaining;
    draft->indices.n_indices = kept;
    return STATUS_OK;
}

enum status indices_follow_edits(struct draft *draft, struct error *err)
{
    Pb__Index **indices = own_indices(draft);
    size_t kept = 0;
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        if (index_is_system(indices[i]) || fields_exist(draft, indices[i]))
            indices[kept++] = indices[i];
    }
    draft->indices.n_indices = kept;
    for (size_t i = 0; i < kept; i++)
        TRY(index_withdraw(draft, &indices[i],
                           index_stale_fragments(draft, indices[i], &draft->edits), err));
    return defers_remapping(draft) ? STATUS_OK : drop_idle_segments(draft, err);
}

static bool is_on_any(const struct draft *draft, const Pb__Index *index, const uint32_t *ids,
                      size_t count)
{
    for (size_t i = 0; i < index->n_fields; i++) {
        const struct field *indexed = schema_by_id(draft->schema, index->fields[i]);
        for (size_t j = 0; indexed != NULL && j < count; j++) {
            const struct field *other = schema_by_id(draft->schema, ids[j]);
            if (other != NULL && (field_within(other, indexed) || field_within(indexed, other)))
                return true;
        }
    }
    return false;
}

enum status indices_extend(struct draft *draft, const rowset *sources, const rowset *targets,
                           const uint32_t *changed, size_t changed_count, struct error *err)
{
    Pb__Index **indices = own_indices(draft);
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        rowset *covered;
        TRY(index_coverage(draft->arena, indices[i], &covered, err));
        if (covered != NULL && !index_is_system(indices[i]) &&
            !features_index_holds_addresses(indices[i]) &&
            !is_on_any(draft, indices[i], changed, changed_count) &&
            roaring_bitmap_is_subset(sources, covered))
            set_coverage(draft, &indices[i], rowset_union(draft->arena, covered, targets));
    }
    return STATUS_OK;
}

static rowset *ids_of(struct arena *arena, Pb__Fragment *const *fragments, size_t count)
{
    rowset *ids = rowset_new(arena);
    for (size_t i = 0; i < count; i++)
        roaring_bitmap_add(ids, (uint32_t)fragments[i]->id);
    return ids;
}

/* With `follows` false the index loses the old fragments and gains nothing. */
static enum status remap(struct draft *draft, Pb__Index **index, const Pb__Rewrite *rewrite,
                         bool follows, struct error *err)
{
    rowset *covered;
    TRY(index_coverage(draft->arena, *index, &covered, err));
    for (size_t i = 0; covered != NULL && i < rewrite->n_groups; i++) {
        const Pb__RewriteGroup *group = rewrite->groups[i];
        const rowset *old = ids_of(draft->arena, group->old_fragments, group->n_old_fragments);
        bool whole = roaring_bitmap_is_subset(old, covered);
        if (follows && !whole && roaring_bitmap_intersect(old, covered))
            return error_set(
                err, STATUS_INVALID,
                "group %zu mixes fragments that the index \"%.100s\" covers with others; "
                "compact them apart",
                i, (*index)->name);
        roaring_bitmap_andnot_inplace(covered, old);
        if (follows && whole)
            roaring_bitmap_or_inplace(
                covered, ids_of(draft->arena, group->new_fragments, group->n_new_fragments));
    }
    if (covered != NULL)
        set_coverage(draft, index, covered);
    return STATUS_OK;
}

static enum status take_rewritten(struct draft *draft, Pb__Index **index,
                                  const Pb__RewrittenIndex *rewritten, const Pb__Rewrite *rewrite,
                                  struct error *err)
{
    TRY(remap(draft, index, rewrite, true, err));
    Pb__Index *next = *index = CLONE(draft->arena, *index);
    if (wire_equal(draft->arena, rewritten->old_id, rewritten->new_id) &&
        rewritten->n_new_files == 0)
        return STATUS_OK;
    next->uuid = rewritten->new_id;
    next->files = rewritten->new_files;
    next->n_files = rewritten->n_new_files;
    next->base_case = PB__INDEX__BASE__NOT_SET;
    return STATUS_OK;
}

enum status indices_follow_rewrite(struct draft *draft, const Pb__Rewrite *rewrite,
                                   struct error *err)
{
    Pb__Index **indices = own_indices(draft);
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        const Pb__RewrittenIndex *rewritten = NULL;
        for (size_t j = 0; j < rewrite->n_rewritten_indices; j++) {
            if (indices_find(&draft->indices, rewrite->rewritten_indices[j]->old_id) != indices[i])
                continue;
            if (rewritten != NULL)
                return error_set(err, STATUS_INVALID, "the index \"%.100s\" is rewritten twice",
                                 indices[i]->name);
            rewritten = rewrite->rewritten_indices[j];
        }
        if (rewritten != NULL)
            TRY(take_rewritten(draft, &indices[i], rewritten, rewrite, err));
        else if (draft_has_stable_row_ids(draft) && !index_is_system(indices[i]))
            TRY(remap(draft, &indices[i], rewrite, !features_index_holds_addresses(indices[i]),
                      err));
    }
    return STATUS_OK;
}

static enum status check_index_file(struct draft *draft, const char *folder,
                                    const Pb__IndexFile *file, struct error *err)
{
    if (!path_is_plain(file->path))
        return error_set(err, STATUS_INVALID,
                         "the index file \"%.200s\" is not a plain relative path", file->path);
    const char *location = arena_printf(draft->arena, "%s/%s", folder, file->path);
    const struct input *found;
    enum status status = inputs_size(draft->context->inputs, location, &found, err);
    if (status == STATUS_NOT_FOUND || status == STATUS_FORBIDDEN)
        return error_wrap(err, STATUS_FILE_MISMATCH, "an index file is missing from the table");
    if (status == STATUS_OK && file->size_bytes != 0 && file->size_bytes != found->size)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "the index file %s has %" PRIu64 " bytes, but is committed with %" PRIu64,
                         location, found->size, file->size_bytes);
    return status == STATUS_OK ? horizon_check_file(draft, found, err) : status;
}

enum status index_check_new(struct draft *draft, const Pb__Index *index, struct error *err)
{
    const char *folder;
    rowset *covered;
    TRY(path_of_index(draft->arena, draft->context->location, &draft->header, index, &folder, err));
    TRY(index_coverage(draft->arena, index, &covered, err));
    if (indices_find(&draft->indices, index->uuid) != index)
        return error_set(err, STATUS_INVALID, "the index \"%.100s\" has the uuid of another",
                         index->name);
    if (index_is_system(index))
        return STATUS_OK;
    if (*index->name == '\0' || index->n_fields == 0 || !fields_exist(draft, index))
        return error_set(err, STATUS_INVALID,
                         "the index \"%.100s\" needs a name, and field ids that the table has",
                         index->name);
    if (covered != NULL && !rowset_below(covered, draft->next_fragment_id))
        return error_set(err, STATUS_INVALID,
                         "the index \"%.100s\" claims to cover fragment %" PRIu32
                         ", which has not been written yet",
                         index->name, roaring_bitmap_maximum(covered));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < index->n_files; i++)
        GATHER(pending, check_index_file(draft, folder, index->files[i], err));
    return pending;
}
