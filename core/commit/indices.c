#include "core/commit/indices.h"

#include "core/commit/checks/horizon.h"
#include "core/format/features.h"
#include "core/format/fragment_data.h"

#include <inttypes.h>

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

struct rewritten_values indices_find_rewritten(struct draft *draft, const edit_list *edits)
{
    const struct schema *schema = draft->schema;
    struct rewritten_values rewritten = {draft, NEW_ARRAY(draft->arena, rowset *, schema->count),
                                         NULL};
    bool any = false;
    for (size_t i = 0; i < edits->count; i++) {
        const struct fragment_edit *edit = &edits->items[i];
        if (edit->before == NULL || edit->after == NULL)
            continue;
        struct arena *scratch = arena_new();
        const bool *moved = fragment_moved_fields(scratch, edit->before, edit->after, schema);
        for (size_t j = 0; moved != NULL && j < schema->count; j++) {
            if (moved[j] && rewritten.fragments[j] == NULL)
                rewritten.fragments[j] = rowset_new(draft->arena);
            if (moved[j])
                roaring_bitmap_add(rewritten.fragments[j], edit->id);
        }
        any |= moved != NULL;
        arena_free(scratch);
    }
    if (any && draft->head != NULL && defers_remapping(draft))
        rewritten.live = live_fragments(draft);
    return rewritten;
}

const rowset *index_stale_fragments(const struct rewritten_values *rewritten,
                                    const Pb__Index *index)
{
    const rowset *stale = NULL;
    for (size_t i = 0; i < index->n_fields; i++) {
        const struct field *field = schema_by_id(rewritten->draft->schema, index->fields[i]);
        const rowset *more = field == NULL ? NULL : rewritten->fragments[field->position];
        if (more != NULL)
            stale = stale == NULL ? more : rowset_union(rewritten->draft->arena, stale, more);
    }
    return stale;
}

enum status index_withdraw_stale(const struct rewritten_values *rewritten, Pb__Index **index,
                                 struct error *err)
{
    struct draft *draft = rewritten->draft;
    const rowset *fragments = index_stale_fragments(rewritten, *index);
    if (fragments == NULL || index_is_system(*index))
        return STATUS_OK;
    rowset *covered;
    TRY(index_coverage(draft->arena, *index, &covered, err));
    if (covered == NULL || !manifest_is_trusted(draft->head))
        return error_set(
            err, STATUS_UNSUPPORTED,
            "the index \"%.100s\" is too old to say which fragments it covers; rebuild "
            "or drop it before changing its column",
            (*index)->name);
    if (rewritten->live != NULL && !roaring_bitmap_is_subset(covered, rewritten->live))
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

/* The segments that share a name, which make up one index. */
struct segments {
    size_t count;
    const Pb__Index *oldest;
    bool any_in_use;
};

/* Drops each segment that covers no live fragment, but for the oldest where all do. */
static enum status drop_idle_segments(struct draft *draft, struct error *err)
{
    size_t count = draft->indices.n_indices, kept = 0;
    Pb__Index **all = draft->indices.indices;
    struct map by_name = {0};
    struct segments **index_of = NEW_ARRAY(draft->arena, struct segments *, count);
    for (size_t i = 0; i < count; i++) {
        struct segments *index = map_get(&by_name, bytes_of_text(all[i]->name));
        if (index == NULL) {
            index = NEW(draft->arena, struct segments);
            map_put(draft->arena, &by_name, bytes_of_text(all[i]->name), index);
        }
        if (index->count++ == 0 || all[i]->dataset_version < index->oldest->dataset_version)
            index->oldest = all[i];
        index_of[i] = index;
    }
    const rowset *live = NULL;
    bool *idle = NEW_ARRAY(draft->arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        rowset *covered = NULL;
        if (index_of[i]->count > 1)
            TRY(index_coverage(draft->arena, all[i], &covered, err));
        if (covered != NULL && live == NULL)
            live = live_fragments(draft);
        idle[i] = covered != NULL && !roaring_bitmap_intersect(covered, live);
        index_of[i]->any_in_use |= !idle[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (!idle[i] || (!index_of[i]->any_in_use && index_of[i]->oldest == all[i]))
            all[kept++] = all[i];
    }
    draft->indices.n_indices = kept;
    return STATUS_OK;
}

enum status indices_follow_edits(struct draft *draft, struct error *err)
{
    if (draft->indices.n_indices == 0)
        return STATUS_OK;
    Pb__Index **indices = own_indices(draft);
    size_t kept = 0;
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        if (index_is_system(indices[i]) || fields_exist(draft, indices[i]))
            indices[kept++] = indices[i];
    }
    draft->indices.n_indices = kept;
    struct rewritten_values rewritten = indices_find_rewritten(draft, &draft->edits);
    for (size_t i = 0; i < kept; i++)
        TRY(index_withdraw_stale(&rewritten, &indices[i], err));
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

/* The groups of a rewrite, to be found by the ids of their old fragments. */
struct regrouping {
    const Pb__Rewrite *rewrite;
    rowset *old;
    struct map group_of; /* to a position in rewrite->groups */
};

static struct regrouping regrouping_of(struct arena *arena, const Pb__Rewrite *rewrite)
{
    struct regrouping regrouping = {rewrite, rowset_new(arena), {0}};
    for (size_t i = 0; i < rewrite->n_groups; i++) {
        for (size_t j = 0; j < rewrite->groups[i]->n_old_fragments; j++) {
            const uint64_t *id = &rewrite->groups[i]->old_fragments[j]->id;
            roaring_bitmap_add(regrouping.old, (uint32_t)*id);
            map_put(arena, &regrouping.group_of, map_key_u64(id), &rewrite->groups[i]);
        }
    }
    return regrouping;
}

/* It is the request's own fault, unless an index has been built since its author looked. */
static enum status refuse_mixed(const struct draft *draft, const Pb__Index *index, ptrdiff_t group,
                                struct error *err)
{
    const char *message = arena_printf(draft->arena,
                                       "group %td mixes fragments that the index \"%.100s\" covers "
                                       "with others; compact them apart",
                                       group, index->name);
    for (size_t i = draft->since.count; i > 0; i--) {
        if (draft->since.items[i - 1]->operation == OPERATION_CREATE_INDEX)
            return error_conflict(err, draft->since.items[i - 1]->version, true, "%s", message);
    }
    return error_set(err, STATUS_INVALID, "%s", message);
}

/* With `follows` false the index loses the old fragments and gains nothing. */
static enum status remap(struct draft *draft, Pb__Index **index,
                         const struct regrouping *regrouping, bool follows, struct error *err)
{
    rowset *covered;
    TRY(index_coverage(draft->arena, *index, &covered, err));
    if (covered == NULL)
        return STATUS_OK;
    rowset *leaving = rowset_common(draft->arena, covered, regrouping->old);
    roaring_bitmap_andnot_inplace(covered, leaving);
    while (follows && !roaring_bitmap_is_empty(leaving)) {
        uint64_t id = roaring_bitmap_minimum(leaving);
        Pb__RewriteGroup **group = map_get(&regrouping->group_of, map_key_u64(&id));
        const rowset *old =
            ids_of(draft->arena, (*group)->old_fragments, (*group)->n_old_fragments);
        if (!roaring_bitmap_is_subset(old, leaving))
            return refuse_mixed(draft, *index, group - regrouping->rewrite->groups, err);
        roaring_bitmap_andnot_inplace(leaving, old);
        for (size_t i = 0; i < (*group)->n_new_fragments; i++)
            roaring_bitmap_add(covered, (uint32_t)(*group)->new_fragments[i]->id);
    }
    set_coverage(draft, index, covered);
    return STATUS_OK;
}

/* The index also holds the addresses in `left_out`, and Lance passes over an address only if the
 * index lists its fragment. */
static enum status take_rewritten(struct draft *draft, Pb__Index **index,
                                  const Pb__RewrittenIndex *rewritten,
                                  const struct regrouping *regrouping, const rowset *left_out,
                                  struct error *err)
{
    TRY(remap(draft, index, regrouping, true, err));
    rowset *covered;
    TRY(index_coverage(draft->arena, *index, &covered, err));
    if (covered != NULL && !roaring_bitmap_is_empty(left_out))
        set_coverage(draft, index, rowset_union(draft->arena, covered, left_out));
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

/* A segment that a rewrite brings adds its new fragments to an index that the table has. */
static enum status check_brought(struct draft *draft, const Pb__Index *segment, struct error *err)
{
    rowset *brought;
    TRY(index_coverage(draft->arena, segment, &brought, err));
    bool is_of_new_fragments = brought != NULL && !index_is_system(segment);
    struct fragment_cursor cursor = fragments_from(&draft->head->fragments, 0);
    for (const struct fragment_entry *entry;
         is_of_new_fragments && (entry = fragments_next(&cursor)) != NULL;)
        is_of_new_fragments = !roaring_bitmap_contains(brought, entry->id);
    if (!is_of_new_fragments)
        return error_set(err, STATUS_INVALID,
                         "new_indices: a segment of \"%.100s\" must cover only new fragments, by "
                         "ids from reserve_fragments",
                         segment->name);
    bool has_namesake = false;
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        const Pb__Index *other = draft->indices.indices[i];
        if (!text_equal(other->name, segment->name))
            continue;
        rowset *covered;
        TRY(index_coverage(draft->arena, other, &covered, err));
        if (covered == NULL || roaring_bitmap_intersect(covered, brought))
            return error_conflict(err, draft->head->version, true,
                                  "two segments of the index \"%.100s\" would cover one fragment",
                                  segment->name);
        has_namesake =
            other->n_fields > 0 && segment->n_fields > 0 && other->fields[0] == segment->fields[0];
    }
    if (!has_namesake)
        return error_conflict(err, draft->head->version, true,
                              "the table has no index \"%.100s\" on the field of the new segment",
                              segment->name);
    return STATUS_OK;
}

static enum status take_brought(struct draft *draft, const Pb__Rewrite *rewrite, struct error *err)
{
    struct index_list known = INDEX_LIST(draft->arena, draft->head->indices);
    LIST(Pb__Index *) all = {draft->indices.indices, draft->indices.n_indices, 0};
    for (size_t i = 0; i < rewrite->n_new_indices; i++) {
        TRY(check_brought(draft, rewrite->new_indices[i], err));
        if (index_by_uuid(&known, rewrite->new_indices[i]->uuid) != NULL)
            return error_set(err, STATUS_INVALID, "the index \"%.100s\" has the uuid of another",
                             rewrite->new_indices[i]->name);
        LIST_PUSH(draft->arena, &all, rewrite->new_indices[i]);
        draft->indices.indices = all.items;
        draft->indices.n_indices = all.count;
        if (features_index_holds_addresses(rewrite->new_indices[i]))
            draft->header.writer_flags |= FLAG_ADDRESS_INDICES;
    }
    return rewrite->n_new_indices == 0 || defers_remapping(draft) ? STATUS_OK
                                                                  : drop_idle_segments(draft, err);
}

enum status indices_follow_rewrite(struct draft *draft, const Pb__Rewrite *rewrite,
                                   const rowset *left_out, struct error *err)
{
    Pb__Index **indices = own_indices(draft);
    struct index_list list = INDEX_LIST(draft->arena, &draft->indices);
    struct map by_old_uuid = {0};
    for (size_t i = 0; i < rewrite->n_rewritten_indices; i++) {
        const Pb__Index *old = index_by_uuid(&list, rewrite->rewritten_indices[i]->old_id);
        if (old == NULL)
            continue;
        if (map_get(&by_old_uuid, wire_bytes(old->uuid->bytes)) != NULL)
            return error_set(err, STATUS_INVALID, "the index \"%.100s\" is rewritten twice",
                             old->name);
        map_put(draft->arena, &by_old_uuid, wire_bytes(old->uuid->bytes),
                rewrite->rewritten_indices[i]);
    }
    struct regrouping regrouping = regrouping_of(draft->arena, rewrite);
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        const Pb__RewrittenIndex *rewritten =
            indices[i]->uuid == NULL ? NULL
                                     : map_get(&by_old_uuid, wire_bytes(indices[i]->uuid->bytes));
        if (rewritten != NULL)
            TRY(take_rewritten(draft, &indices[i], rewritten, &regrouping, left_out, err));
        else if (draft_has_stable_row_ids(draft) && !index_is_system(indices[i]))
            TRY(remap(draft, &indices[i], &regrouping, !features_index_holds_addresses(indices[i]),
                      err));
    }
    return take_brought(draft, rewrite, err);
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

static enum status check_new(struct draft *draft, const struct index_list *all,
                             const Pb__Index *index, struct error *err)
{
    const char *folder;
    rowset *covered;
    TRY(path_of_index(draft->arena, draft->context->location, &draft->header, index, &folder, err));
    TRY(index_coverage(draft->arena, index, &covered, err));
    if (index_by_uuid(all, index->uuid) != index)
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

enum status indices_check_new(struct draft *draft, struct error *err)
{
    const Pb__IndexSection none = PB__INDEX_SECTION__INIT,
                           *before = draft->head ? draft->head->indices : &none;
    if (draft->indices.indices == before->indices)
        return STATUS_OK;
    struct index_list known = INDEX_LIST(draft->arena, before),
                      all = INDEX_LIST(draft->arena, &draft->indices);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < draft->indices.n_indices; i++) {
        const Pb__Index *index = draft->indices.indices[i];
        if (index_by_uuid(&known, index->uuid) == NULL)
            GATHER(pending, check_new(draft, &all, index, err));
    }
    return pending;
}
