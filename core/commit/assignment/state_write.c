#include "core/commit/assignment/step.h"

#include <inttypes.h>
#include <stdlib.h>

/* An object of its own costs a synced write now and a read later; bytes in the root are copied by
 * every commit that changes the field. So small bitmaps stay in the root, and larger ones too
 * when a commit changes so many that writing each would cost more than the copies. */
enum {
    inline_bitmap_bytes_max = 2 << 10,
    wide_change_fragments = 8,
    wide_inline_bitmap_bytes_max = 64 << 10,
    root_inline_bytes_max = 2 << 20,
    root_copy_bytes_max = 64 << 10,
    manifest_copy_bytes_max = 256 << 10,
};

struct fragment_state {
    uint64_t id; /* comes first, for compare_u64 */
    const rowset *rows;
};

struct revision {
    const struct tracked *tracked;
    struct state old;
    LIST(struct fragment_state) changed;
};

static enum status revise_fragment(struct step *step, struct revision *revision, uint32_t id,
                                   struct error *err)
{
    uint32_t physical_rows = step_rows(step, id);
    if (physical_rows == 0)
        return STATUS_OK;
    struct state_source source = step_source(step);
    const rowset *assigned = row_map_get(&revision->tracked->assigned, id);
    const rowset *cleared = row_map_get(&revision->tracked->cleared, id), *old;
    TRY(state_rows(&source, &revision->old, id, physical_rows, &old, err));
    const rowset *rows = old;
    if (assigned != NULL)
        rows = roaring_bitmap_is_empty(old) ? assigned : rowset_union(step->arena, old, assigned);
    if (cleared != NULL)
        rows = rowset_minus(step->arena, rows, cleared);
    uint64_t count = rowset_count(rows);
    if (count != rowset_count(old) ||
        (assigned != NULL && cleared != NULL && roaring_bitmap_and_cardinality(rows, old) != count))
        LIST_PUSH(step->arena, &revision->changed, (struct fragment_state){id, rows});
    return STATUS_OK;
}

static enum status revise(struct step *step, struct revision *revision, struct error *err)
{
    const struct tracked *tracked = revision->tracked;
    const struct row_map *assigned = &tracked->assigned, *cleared = &tracked->cleared;
    if (tracked->stored != NULL && (assigned->fragments.count + cleared->fragments.count > 0 ||
                                    tracked->stored->field_id != tracked->field->id)) {
        struct state_source source = step_source(step);
        TRY(state_load(&source, tracked->stored->root, tracked->field->path, &revision->old, err));
    }
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < assigned->fragments.count; i++)
        GATHER(pending, revise_fragment(step, revision, assigned->fragments.items[i]->id, err));
    for (size_t i = 0; i < cleared->fragments.count; i++) {
        uint32_t id = cleared->fragments.items[i]->id;
        if (row_map_get(assigned, id) == NULL)
            GATHER(pending, revise_fragment(step, revision, id, err));
    }
    if (revision->changed.count > 0)
        qsort(revision->changed.items, revision->changed.count, sizeof(struct fragment_state),
              compare_u64);
    return pending;
}

static Pb__AssignmentFile *write_object(struct step *step, const char *folder, const char *ending,
                                        struct bytes content)
{
    Pb__AssignmentFile *file = wire_new(step->arena, &pb__assignment_file__descriptor);
    file->path = arena_printf(step->arena, "_field_assignments/%s/%s.%s", folder,
                              draft_uuid(step->draft), ending);
    file->size_bytes = content.len;
    file->summed_case = PB__ASSIGNMENT_FILE__SUMMED_CHECKSUM;
    file->checksum = state_checksum(content);
    draft_write(step->draft, file->path, content);
    return file;
}

struct root_builder {
    struct step *step;
    const struct revision *revision;
    bytes_list parts;
    size_t inline_bytes;
};

static void put_entry(struct root_builder *builder, Pb__AssignmentFragment *entry)
{
    Pb__AssignmentRoot root = PB__ASSIGNMENT_ROOT__INIT;
    root.fragments = &entry;
    root.n_fragments = 1;
    LIST_PUSH(builder->step->arena, &builder->parts, wire_pack(builder->step->arena, &root));
}

static void put_changed(struct root_builder *builder, const struct fragment_state *changed)
{
    struct step *step = builder->step;
    Pb__AssignmentFragment entry = PB__ASSIGNMENT_FRAGMENT__INIT;
    entry.fragment_id = changed->id;
    entry.physical_rows = step_rows(step, (uint32_t)changed->id);
    uint64_t count = rowset_count(changed->rows);
    if (count == 0)
        return;
    if (count == entry.physical_rows) {
        entry.rows_case = PB__ASSIGNMENT_FRAGMENT__ROWS_ALL_ASSIGNED;
        entry.all_assigned = true;
        put_entry(builder, &entry);
        return;
    }
    struct bytes bitmap = rowset_encode(step->arena, changed->rows);
    bool wide = builder->revision->changed.count > wide_change_fragments;
    if (bitmap.len <= (wide ? wide_inline_bitmap_bytes_max : inline_bitmap_bytes_max) &&
        builder->inline_bytes + bitmap.len <= root_inline_bytes_max) {
        entry.rows_case = PB__ASSIGNMENT_FRAGMENT__ROWS_INLINE_PARTIAL;
        entry.inline_partial = wire_data(bitmap);
        builder->inline_bytes += bitmap.len;
    } else {
        const char *folder = arena_printf(step->arena, "bitmaps/%" PRId32 "/%" PRIu64,
                                          builder->revision->tracked->field->id, changed->id);
        entry.rows_case = PB__ASSIGNMENT_FRAGMENT__ROWS_PARTIAL;
        entry.partial = write_object(step, folder, "roaring", bitmap);
    }
    put_entry(builder, &entry);
}

static enum status put_kept(struct root_builder *builder, const struct state_entry *kept,
                            struct error *err)
{
    const struct state *old = &builder->revision->old;
    if (kept->kind == ENTRY_FILE && old->root->base_case != 0) {
        /* The new root is this branch's own, so the entry must name its parent itself. */
        Pb__AssignmentFragment entry = PB__ASSIGNMENT_FRAGMENT__INIT;
        entry.fragment_id = kept->fragment_id;
        entry.physical_rows = kept->physical_rows;
        entry.rows_case = PB__ASSIGNMENT_FRAGMENT__ROWS_PARTIAL;
        TRY(state_entry_file(builder->step->arena, old, kept, &entry.partial, err));
        put_entry(builder, &entry);
        return STATUS_OK;
    }
    struct bytes *last =
        builder->parts.count == 0 ? NULL : &builder->parts.items[builder->parts.count - 1];
    if (last != NULL && last->data + last->len == kept->encoded.data)
        last->len += kept->encoded.len;
    else
        LIST_PUSH(builder->step->arena, &builder->parts, kept->encoded);
    return STATUS_OK;
}

/* Entries of deleted fragments wait for a root that has to be written anyway. An append does not
 * look for them, to stay cheap. */
static bool is_kept(const struct step *step, const struct revision *revision,
                    const struct state_entry *entry)
{
    uint64_t id = entry->fragment_id;
    if (revision->changed.count > 0 &&
        bsearch(&id, revision->changed.items, revision->changed.count,
                sizeof(struct fragment_state), compare_u64) != NULL)
        return false;
    return step->draft->operation == OPERATION_APPEND || step_rows(step, entry->fragment_id) > 0;
}

static enum status build_root(struct step *step, const struct revision *revision, struct bytes *out,
                              struct error *err)
{
    struct root_builder builder = {.step = step, .revision = revision};
    const struct state_entry *entries = revision->old.entries.items;
    bool *kept = NEW_ARRAY(step->arena, bool, revision->old.entries.count);
    for (size_t i = 0; i < revision->old.entries.count; i++) {
        kept[i] = is_kept(step, revision, &entries[i]);
        if (kept[i] && entries[i].kind == ENTRY_INLINE)
            builder.inline_bytes += entries[i].payload.len;
    }
    size_t next = 0;
    for (size_t i = 0; i < revision->old.entries.count; i++) {
        while (next < revision->changed.count &&
               revision->changed.items[next].id < entries[i].fragment_id)
            put_changed(&builder, &revision->changed.items[next++]);
        if (kept[i])
            TRY(put_kept(&builder, &entries[i], err));
    }
    while (next < revision->changed.count)
        put_changed(&builder, &revision->changed.items[next++]);
    *out = bytes_join(step->arena, builder.parts.items, builder.parts.count);
    return STATUS_OK;
}

static bool is_unchanged(const struct revision *revision)
{
    const struct tracked *tracked = revision->tracked;
    return tracked->stored != NULL && tracked->stored->field_id == tracked->field->id &&
           revision->changed.count == 0;
}

/* `*copied` counts the bytes of roots that the manifest holds. */
static enum status write_root(struct step *step, const struct revision *revision, size_t *copied,
                              Pb__AssignmentState **out, struct error *err)
{
    struct bytes root;
    TRY(build_root(step, revision, &root, err));
    Pb__AssignmentState *state = *out = wire_new(step->arena, &pb__assignment_state__descriptor);
    state->field_id = revision->tracked->field->id;
    state->root = write_object(step, arena_printf(step->arena, "roots/%" PRId32, state->field_id),
                               "root", root);
    if (root.len <= root_copy_bytes_max && *copied + root.len <= manifest_copy_bytes_max) {
        state->root->copy_case = PB__ASSIGNMENT_FILE__COPY_INLINE_BYTES;
        state->root->inline_bytes = wire_data(root);
        *copied += root.len;
    }
    return STATUS_OK;
}

enum status state_write(struct step *step, struct error *err)
{
    size_t count = step->fields.count, copied = 0;
    struct revision *revisions = NEW_ARRAY(step->arena, struct revision, count);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < count; i++) {
        revisions[i].tracked = &step->fields.items[i];
        GATHER(pending, revise(step, &revisions[i], err));
    }
    TRY(pending);

    Pb__AssignmentState **states = NEW_ARRAY(step->arena, Pb__AssignmentState *, count);
    for (size_t i = 0; i < count; i++) {
        if (!is_unchanged(&revisions[i]))
            continue;
        states[i] = (Pb__AssignmentState *)revisions[i].tracked->stored;
        if (states[i]->root != NULL && states[i]->root->copy_case != 0)
            copied += states[i]->root->inline_bytes.len;
    }
    for (size_t i = 0; i < count; i++) {
        if (states[i] == NULL)
            TRY(write_root(step, &revisions[i], &copied, &states[i], err));
    }
    step->draft->header.assignments = states;
    step->draft->header.n_assignments = count;
    return STATUS_OK;
}
