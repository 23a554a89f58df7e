#include "core/history/landing.h"

#include "core/format/fragment_data.h"
#include "core/schema/types.h"

/* Whether `later` has the edit's files and deletions. */
static bool reflects(struct arena *arena, const struct manifest *later,
                     const struct fragment_edit *edit)
{
    const struct fragment_entry *entry = fragments_find(&later->fragments, edit->id);
    Pb__Fragment *fragment;
    struct error ignored;
    if (entry == NULL || edit->after == NULL)
        return entry == NULL && edit->after == NULL;
    if (fragment_decode(arena, entry, &fragment, &ignored) != STATUS_OK)
        return false;
    for (size_t i = 0; i < edit->after->n_files; i++) {
        if (fragment_find_file(fragment, edit->after->files[i]) == NULL)
            return false;
    }
    return edit->before == NULL || fragment_same_deletions(fragment, edit->after);
}

static bool same_settings(struct arena *arena, const struct manifest *a, const struct manifest *b)
{
    const Pb__Manifest *left = a->header, *right = b->header;
    return schema_equal(a->schema, b->schema) && wire_equal(arena, a->indices, b->indices) &&
           entries_equal(ENTRIES(left, config), ENTRIES(right, config)) &&
           entries_equal(ENTRIES(left, table_metadata), ENTRIES(right, table_metadata)) &&
           entries_equal(ENTRIES(left, schema_metadata), ENTRIES(right, schema_metadata));
}

enum descent descent_of(struct arena *arena, const struct manifest *parent,
                        const struct manifest *ours, const struct manifest *later,
                        const struct change *change)
{
    static const struct fragments none;
    bool adjacent = later->version == ours->version + 1;
    /* A manifest does not name its parent, so only the contents can tell. */
    edit_list edits = {0};
    struct error ignored;
    if (fragments_diff(arena, parent ? &parent->fragments : &none, &ours->fragments, &edits,
                       &ignored) != STATUS_OK)
        return DESCENT_UNSURE;
    bool explained = true;
    for (size_t i = 0; i < edits.count; i++) {
        const struct fragment_edit *edit = &edits.items[i];
        bool reflected = reflects(arena, later, edit);
        if (reflected && edit->after != NULL)
            return DESCENT_YES;
        explained &= reflected || change->sets_schema || change_touches(change, edit->id);
    }
    if (!adjacent)
        return DESCENT_UNSURE;
    bool keeps_settings =
        change->operation == OPERATION_APPEND || change->operation == OPERATION_RESERVE;
    if (!explained || (keeps_settings && !same_settings(arena, ours, later)))
        return DESCENT_NO;
    return DESCENT_YES;
}

bool descent_keeps_field_ids(struct arena *arena, const struct manifest *a,
                             const struct manifest *b)
{
    struct fragment_cursor cursor = fragments_from(&a->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        if (fragments_find(&b->fragments, entry->id) != NULL)
            return true;
    }
    for (size_t i = 0; i < a->schema->count; i++) {
        const struct field *field = a->schema->fields[i],
                           *namesake = schema_by_path(b->schema, field->path);
        const struct field *successor = schema_by_id(b->schema, field->id);
        if (successor != NULL && ((namesake != NULL && namesake != successor) ||
                                  !field_same_type(arena, field, successor, true)))
            return false;
    }
    return a->fragments.totals.count == 0;
}
