/* Restore: a new version that is a copy of an old one. */
#include "core/commit/draft.h"
#include "core/commit/edits/semantic_types.h"
#include "core/format/features.h"
#include "core/history/horizon.h"

#include <inttypes.h>

static enum status find_target(struct draft *draft, const struct manifest **out, struct error *err)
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

static enum status apply_restore(struct draft *draft, struct error *err)
{
    const struct manifest *target;
    const Pb__Manifest *head = draft->head->header;
    TRY(find_target(draft, &target, err));
    draft_copy_version(draft, target);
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
    if (semantic_types_enable(draft, err) != STATUS_OK)
        return error_wrap(err, err->status, "version %" PRIu64 " would have to be upgraded",
                          target->version);
    return STATUS_OK;
}

static const struct conflict_rule conflicts[] = {
    {AFTER(UPDATE_CONFIG), GIVE_UP, if_one_replaces_metadata_the_other_edits},
    {AFTER(WAL_STATE), GIVE_UP, always},
    {0},
};

const struct operation_type operation_type_restore = {
    .needs_alter = true,
    .effects = EFFECT_COPIES_VERSION,
    .conflicts = conflicts,
    .apply = apply_restore,
    .find_source = find_target,
};
