#include "core/commit/edits/join.h"

/* Leaves one edit for each fragment: from the head's form of it to the last. */
static void merge_edits(struct draft *draft)
{
    struct map by_id = {0};
    size_t count = 0;
    for (size_t i = 0; i < draft->edits.count; i++) {
        struct fragment_edit *edit = &draft->edits.items[count];
        *edit = draft->edits.items[i];
        struct bytes key = {(const uint8_t *)&edit->id, sizeof(edit->id)};
        struct fragment_edit *first = map_get(&by_id, key);
        if (first != NULL) {
            first->after = edit->after;
        } else {
            map_put(draft->arena, &by_id, key, edit);
            count++;
        }
    }
    draft->edits.count = count;
}

enum status join_row_changes(struct draft *draft, struct row_changes *changes, struct error *err)
{
    merge_edits(draft);
    *changes =
        (struct row_changes){.updated = NEW_ARRAY(draft->arena, Pb__Fragment *, draft->edits.count),
                             .removed = NEW_ARRAY(draft->arena, uint64_t, draft->edits.count)};
    struct map in_use = {0};
    for (size_t i = 0; i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        if (edit->after == NULL)
            changes->removed[changes->removed_count++] = edit->id;
        else if (edit->before != NULL)
            changes->updated[changes->updated_count++] = edit->after;
        if (edit->after == NULL || edit->after->deletion_file == NULL)
            continue;
        const char *location;
        TRY(path_of_deletions(draft->arena, draft->context->location, &draft->header, edit->after,
                              &location, err));
        map_put(draft->arena, &in_use, bytes_of_text(location), edit->after);
    }
    /* Of the deletion files that the members made for a fragment, only the last is written. */
    size_t kept = 0;
    for (size_t i = 0; i < draft->side_objects.count; i++) {
        if (map_get(&in_use, bytes_of_text(draft->side_objects.items[i].location)) != NULL)
            draft->side_objects.items[kept++] = draft->side_objects.items[i];
    }
    draft->side_objects.count = kept;
    return STATUS_OK;
}
