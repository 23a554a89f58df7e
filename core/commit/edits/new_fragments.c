#include "core/commit/edits/new_fragments.h"

#include "core/commit/checks/admit.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"

#include <assert.h>
#include <inttypes.h>

static enum status check_reserved(struct draft *draft, uint32_t id, rowset **taken,
                                  struct error *err)
{
    if (*taken == NULL) {
        *taken = rowset_new(draft->arena);
        for (size_t i = 0; i < draft->edits.count; i++)
            roaring_bitmap_add(*taken, draft->edits.items[i].id);
        /* An index that still names a removed fragment would claim to cover its successor. */
        for (size_t i = 0; i < draft->indices.n_indices; i++) {
            rowset *covered;
            TRY(index_coverage(draft->arena, draft->indices.indices[i], &covered, err));
            if (covered != NULL)
                roaring_bitmap_or_inplace(*taken, covered);
        }
    }
    if (fragments_find(&draft->head->fragments, id) != NULL ||
        !roaring_bitmap_add_checked(*taken, id))
        return error_set(err, STATUS_INVALID,
                         "fragment id %" PRIu32 " is taken; give a new fragment the id 0, or one "
                         "from reserve_fragments",
                         id);
    return STATUS_OK;
}

enum status new_fragments_number(struct draft *draft, Pb__Fragment **fragments, size_t *count,
                                 struct error *err)
{
    uint64_t reserved_end = draft->origin == NULL ? 0 : manifest_next_fragment_id(draft->head);
    rowset *taken = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        Pb__Fragment *fragment = fragments[i];
        assert(fragment->n_files > 0);
        if (fragment->deletion_file != NULL)
            return error_set(err, STATUS_INVALID,
                             "new fragment %zu has a deletion file; commit the fragment first and "
                             "delete from it afterwards",
                             i);
        if (fragment->physical_rows == 0) {
            draft_warn(draft, "file \"%.200s\" has no rows and is left out",
                       fragment->files[0]->path);
            continue;
        }
        if (fragment->id != 0 && fragment->id < reserved_end) {
            TRY(check_reserved(draft, (uint32_t)fragment->id, &taken, err));
        } else {
            fragment->id = draft->next_fragment_id;
            TRY(draft_take_fragment_ids(draft, 1, err));
            if (taken != NULL)
                roaring_bitmap_add(taken, (uint32_t)fragment->id);
        }
        draft_edit(draft, NULL, fragment);
        LIST_PUSH(draft->arena, &draft->result->fragment_ids, fragment->id);
        fragments[kept++] = fragment;
    }
    *count = kept;
    return STATUS_OK;
}

enum status new_fragments_add(struct draft *draft, Pb__Fragment **fragments, size_t *count,
                              struct error *err)
{
    TRY(admit_fragments(draft, fragments, *count, err));
    TRY(new_fragments_number(draft, fragments, count, err));
    for (size_t i = 0; i < *count; i++)
        lineage_start(draft, fragments[i]);
    return STATUS_OK;
}
