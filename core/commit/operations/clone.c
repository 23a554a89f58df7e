/* Clone: the first version of a branch, a copy of another that refers to its files by a base path.
 */
#include "core/commit/draft.h"
#include "core/format/features.h"

/* Every kind of file names its base alike. */
#define INHERIT(file, to)                                                                          \
    do {                                                                                           \
        if ((file) != NULL && (file)->base_case == 0) {                                            \
            (file)->base_case = protobuf_c_message_descriptor_get_field_by_name(                   \
                                    (file)->base.descriptor, "base_id")                            \
                                    ->id;                                                          \
            (file)->base_id = (to);                                                                \
        }                                                                                          \
    } while (0)

static enum status inherit_files(struct draft *draft, uint32_t base_id, struct error *err)
{
    struct fragment_cursor cursor = fragments_from(&draft->origin->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        Pb__Fragment *before, *after;
        TRY(fragment_decode(draft->arena, entry, &before, err));
        TRY(fragment_decode(draft->arena, entry, &after, err));
        for (size_t i = 0; i < after->n_files; i++)
            INHERIT(after->files[i], base_id);
        INHERIT(after->deletion_file, base_id);
        draft_edit(draft, before, after);
    }
    for (size_t i = 0; i < draft->indices.n_indices; i++)
        INHERIT(draft->indices.indices[i], base_id);
    for (size_t i = 0; i < draft->header.n_assignments; i++)
        INHERIT(draft->header.assignments[i]->root, base_id);
    return STATUS_OK;
}

static enum status apply_clone(struct draft *draft, struct error *err)
{
    const struct manifest *source = draft->request->clone_source;
    const Pb__Clone *clone = draft->transaction->clone;
    TRY(features_check_write(source->header, draft->request->features, err));
    draft_copy_version(draft, source);
    draft->version = source->version;
    draft->header = *(Pb__Manifest *)wire_copy(draft->arena, source->header);
    draft->indices = *(Pb__IndexSection *)wire_copy(draft->arena, source->indices);

    Pb__BasePath *base = wire_new(draft->arena, &pb__base_path__descriptor);
    for (size_t i = 0; i < source->header->n_base_paths; i++)
        base->id = MAX(base->id, source->header->base_paths[i]->id + 1);
    base->is_dataset_root = true;
    base->path = clone->ref_path;
    if (clone->by_name_case != 0) {
        base->named_case = PB__BASE_PATH__NAMED_NAME;
        base->name = clone->ref_name;
    }
    WIRE_APPEND(draft->arena, &draft->header, base_paths, base);
    draft->header.on_branch_case = clone->as_branch_case != 0 ? PB__MANIFEST__ON_BRANCH_BRANCH
                                                              : PB__MANIFEST__ON_BRANCH__NOT_SET;
    draft->header.branch = clone->branch_name;
    return inherit_files(draft, base->id, err);
}

static enum status find_source(struct draft *draft, const struct manifest **out, struct error *err)
{
    (void)err;
    *out = draft->request->clone_source;
    return STATUS_OK;
}

const struct operation_type operation_type_clone = {
    .effects = EFFECT_STARTS_TABLE | EFFECT_COPIES_VERSION,
    .apply = apply_clone,
    .find_source = find_source,
};
