/* Restore and clone: a version that is a copy of another. */
#include "core/commit/operations/apply.h"
#include "core/format/features.h"
#include "core/history/horizon.h"

#include <inttypes.h>

void apply_copy_of(struct draft *draft, const struct manifest *source)
{
    draft->origin = source;
    draft->header = *source->header;
    draft->schema = source->schema;
    draft->indices = *source->indices;
    draft->dictionaries = source->dictionaries;
    draft->next_fragment_id = MAX(draft->next_fragment_id, manifest_next_fragment_id(source));
}

enum status apply_restore_target(struct draft *draft, const struct manifest **out,
                                 struct error *err)
{
    uint64_t version = draft->transaction->restore->version,
             lost_at = draft->context->features_lost_at;
    enum status status = version == 0 || version > draft->head->version
                             ? STATUS_NOT_FOUND
                             : inputs_manifest(draft->context->inputs, version, out, err);
    if (status == STATUS_NOT_FOUND)
        return error_set(err, STATUS_VERSION_NOT_FOUND,
                         "version %" PRIu64 " does not exist, or has been cleaned up", version);
    TRY(status);
    draft->result->reaches_back = true;
    TRY(horizon_check_version(draft->context->horizon, draft->context->branch, *out, err));
    if (lost_at != 0 && version >= lost_at)
        return error_set(err, STATUS_INVALID,
                         "version %" PRIu64 " lost a feature flag; restore a version before it",
                         lost_at);
    if (manifest_has_stable_row_ids(draft->head) && !manifest_has_stable_row_ids(*out))
        return error_set(err, STATUS_INVALID,
                         "version %" PRIu64 " is from before the table had stable row ids",
                         version);
    return features_check_write((*out)->header, draft->request->features, err);
}

enum status apply_restore(struct draft *draft, struct error *err)
{
    const struct manifest *target;
    const Pb__Manifest *head = draft->head->header;
    TRY(apply_restore_target(draft, &target, err));
    apply_copy_of(draft, target);
    features_inherit(&draft->header, head);
    draft->header.next_row_id = MAX(draft->header.next_row_id, head->next_row_id);
    if (head->field_counter_case != 0) {
        draft->header.field_counter_case = head->field_counter_case;
        draft->header.max_allocated_field_id = head->max_allocated_field_id;
    }
    if (target->data_version != draft->head->data_version)
        draft->oldest_new_data = target->data_version;

    unsigned kept = (features_of(head) | draft->context->features_lost) & FEATURE_SEMANTIC_TYPES;
    if (kept == 0 || draft_is_semantic(draft))
        return STATUS_OK;
    TRY(features_require(kept, draft->request->features, err));
    if (apply_semantic_types(draft, err) != STATUS_OK)
        return error_wrap(err, err->status, "version %" PRIu64 " would have to be upgraded",
                          target->version);
    return STATUS_OK;
}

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

enum status apply_clone(struct draft *draft, struct error *err)
{
    const struct manifest *source = draft->request->clone_source;
    const Pb__Clone *clone = draft->transaction->clone;
    TRY(features_check_write(source->header, draft->request->features, err));
    apply_copy_of(draft, source);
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
