/* Operations that only bring new fragments or ids for them. */
#include "core/commit/checks/admit.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/commit/operations/apply.h"
#include "core/commit/operations/next_schema.h"
#include "core/format/features.h"
#include "core/format/map_update.h"

#include <inttypes.h>

enum { reserve_count_max = 1 << 20 };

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

static enum status take_ids(struct draft *draft, uint64_t count, struct error *err)
{
    if (draft->next_fragment_id + count > (uint64_t)UINT32_MAX + 1)
        return error_set(err, STATUS_INVALID, "the table has used up its 2^32 fragment ids");
    draft->next_fragment_id += count;
    return STATUS_OK;
}

enum status apply_new_fragments(struct draft *draft, Pb__Fragment **fragments, size_t *count,
                                struct error *err)
{
    uint64_t reserved_end = draft->origin == NULL ? 0 : manifest_next_fragment_id(draft->head);
    rowset *taken = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        Pb__Fragment *fragment = fragments[i];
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
            TRY(take_ids(draft, 1, err));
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

static enum status add_rows(struct draft *draft, Pb__Fragment **fragments, size_t *count,
                            struct error *err)
{
    TRY(admit_fragments(draft, fragments, *count, err));
    TRY(apply_new_fragments(draft, fragments, count, err));
    for (size_t i = 0; i < *count; i++)
        lineage_start(draft, fragments[i]);
    return STATUS_OK;
}

enum status apply_append(struct draft *draft, struct error *err)
{
    Pb__Append *append = draft->transaction->append;
    TRY(admit_declared_input(draft, true, err));
    return add_rows(draft, append->fragments, &append->n_fragments, err);
}

enum status apply_reserve(struct draft *draft, struct error *err)
{
    uint32_t count = draft->transaction->reserve->count;
    if (count == 0 || count > reserve_count_max)
        return error_set(err, STATUS_INVALID, "num_fragments must be from 1 to %d",
                         reserve_count_max);
    /* In a new fragment the id 0 means "none yet", so it cannot be reserved. */
    draft->next_fragment_id = MAX(draft->next_fragment_id, 1);
    for (uint32_t i = 0; i < count; i++)
        LIST_PUSH(draft->arena, &draft->result->fragment_ids, draft->next_fragment_id + i);
    return take_ids(draft, count, err);
}

/* The format that was asked for, else that of the files, else the table's or Lance's default. */
static enum status choose_format(struct draft *draft, enum data_version *out, struct error *err)
{
    static const char *const aliases[][2] = {{"legacy", "0.1"}, {"stable", "2.2"}, {"next", "2.3"}};
    const char *asked = draft->request->data_storage_version;
    for (size_t i = 0; asked != NULL && i < ARRAY_LEN(aliases); i++)
        asked = text_equal(asked, aliases[i][0]) ? aliases[i][1] : asked;
    if (asked != NULL && data_version_parse(asked) == DATA_UNKNOWN)
        return error_set(
            err, STATUS_INVALID,
            "data_storage_version: expected 0.1, 2.0, 2.1, 2.2 or 2.3, found \"%.50s\"", asked);
    *out = asked != NULL ? data_version_parse(asked)
           : draft->head ? draft->head->data_version
                         : DATA_2_2;

    const Pb__Overwrite *overwrite = draft->transaction->overwrite;
    if (asked != NULL || overwrite->n_fragments == 0 || overwrite->fragments[0]->n_files == 0)
        return STATUS_OK;
    const char *location;
    const struct input *first;
    TRY(path_of_data(draft->arena, draft->context->location, &draft->header,
                     overwrite->fragments[0]->files[0], &location, err));
    enum status status = inputs_footer(draft->context->inputs, location, &first, err);
    if (status == STATUS_OK &&
        (draft->head == NULL || (first->footer->version == DATA_0_1) != (*out == DATA_0_1)))
        *out = first->footer->version;
    /* Admitting the file reports whatever else is wrong with it. */
    return status == STATUS_NEEDS_INPUTS ? status : STATUS_OK;
}

static enum status set_format_and_flags(struct draft *draft, struct error *err)
{
    const struct commit_request *request = draft->request;
    enum data_version format = DATA_UNKNOWN;
    TRY(choose_format(draft, &format, err));
    draft->header.data_format = wire_new(draft->arena, &pb__data_format__descriptor);
    draft->header.data_format->file_format = "lance";
    draft->header.data_format->version = (char *)data_version_name(format);
    if (draft->head == NULL || format != draft->head->data_version)
        draft->oldest_new_data = format;

    uint64_t flags = draft->head == NULL && request->stable_row_ids ? FLAG_STABLE_ROW_IDS : 0;
    if (draft->head == NULL &&
        (request->semantic_types == CHOICE_DEFAULT ? format >= DATA_2_3
                                                   : request->semantic_types == CHOICE_YES)) {
        if (features_require(FEATURE_SEMANTIC_TYPES, request->features, err) != STATUS_OK)
            return error_wrap(err, STATUS_UNSUPPORTED_FEATURE,
                              "the new table would have semantic types, as one of format 2.3 does "
                              "unless \"semantic_types\" is false");
        flags |= FLAG_SEMANTIC_TYPES | GUARD_SEMANTIC_TYPES;
    }
    draft->header.reader_flags |= flags;
    draft->header.writer_flags |= flags;
    if (draft_is_semantic(draft) && format < DATA_2_1)
        return error_set(err, STATUS_INVALID,
                         "a semantic-types table needs data storage version 2.1 or later, not %s",
                         data_version_name(format));
    return STATUS_OK;
}

enum status apply_overwrite(struct draft *draft, struct error *err)
{
    Pb__Overwrite *overwrite = draft->transaction->overwrite;
    draft->origin = NULL;
    draft->indices.n_indices = 0;
    draft->dictionaries = (struct bytes){0};
    draft->header.n_usual_layouts = 0;
    if (draft->head != NULL && overwrite->n_initial_bases > 0)
        return error_set(err, STATUS_INVALID,
                         "only a new table takes initial bases; use update_bases");
    TRY(apply_new_bases(draft, overwrite->initial_bases, overwrite->n_initial_bases, err));
    TRY(set_format_and_flags(draft, err));

    TRY(next_schema_take(draft, &overwrite->schema, &overwrite->n_schema, err));
    const struct entries *given = draft->request->schema_metadata;
    ENTRIES_STORE(&draft->header, schema_metadata,
                  given ? *given : ENTRIES(overwrite, schema_metadata));
    Pb__MapUpdate *config = map_update_new(draft->arena, overwrite->n_config, false);
    TRY(map_update_add_all(draft->arena, config, ENTRIES(overwrite, config), err));
    MAP_UPDATE(draft->arena, &draft->header, config, config, err);
    return add_rows(draft, overwrite->fragments, &overwrite->n_fragments, err);
}
