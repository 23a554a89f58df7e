#include "core/commit/checks/judge.h"

#include "core/commit/checks/fragment_ids.h"
#include "core/commit/checks/settings.h"
#include "core/commit/indices.h"
#include "core/commit/keys/clash.h"
#include "core/commit/keys/evidence.h"
#include "core/format/fragment_data.h"
#include "core/policy/policy.h"
#include "core/schema/types.h"

#include <assert.h>

static enum status check_conversions_used(struct draft *draft, struct error *err)
{
    for (size_t i = 0; i < draft->request->conversions.count; i++) {
        const Pb__Conversion *conversion = draft->request->conversions.items[i];
        if (!draft->conversions_used[i])
            return error_in_field(err, STATUS_EXTENSION_MISMATCH, conversion->field,
                                  "the conversion from %s to %s is not what this commit does; both "
                                  "sides must be what is really there",
                                  extension_describe(draft->arena, conversion->from),
                                  extension_describe(draft->arena, conversion->to));
    }
    return STATUS_OK;
}

static bool brings_files(const struct draft *draft)
{
    for (size_t i = draft->first_edit;
         !draft_does(draft, EFFECT_COPIES_VERSION) && i < draft->edits.count; i++) {
        const struct fragment_edit *edit = &draft->edits.items[i];
        for (size_t j = 0; edit->after != NULL && j < edit->after->n_files; j++) {
            if (edit->before == NULL || !fragment_find_file(edit->before, edit->after->files[j]))
                return true;
        }
    }
    return false;
}

static enum status check_permission(struct draft *draft, struct error *err)
{
    const struct commit_request *request = draft->request;
    struct commit_result *result = draft->result;
    const struct manifest *before =
        draft->operation == OPERATION_CLONE ? request->clone_source : draft->head;
    result->before = before == NULL ? NULL : before->schema;
    result->after = draft->schema;
    result->schema_metadata = ENTRIES(&draft->header, schema_metadata);
    result->schema_changes = schema_diff(draft->arena, result->before, result->after,
                                         !draft_starts_afresh(draft), draft_is_semantic(draft));
    if (!request->may_alter &&
        (operation_type_of(draft->operation)->needs_alter || result->schema_changes.count > 0))
        return error_set(err, STATUS_FORBIDDEN, "this %s needs the role alter on the table",
                         operation_name(draft->operation));

    bool states_schema = draft_starts_afresh(draft) || draft_does(draft, EFFECT_ADDS_COLUMNS);
    struct policy_subject subject = {
        .operation = draft->operation,
        .before = result->before,
        .after = result->after,
        .schema_changes = &result->schema_changes,
        .semantic = draft_is_semantic(draft),
        .oldest_new_data = draft->oldest_new_data,
        .writes_values = brings_files(draft),
        .declares_input = states_schema || request->schema != NULL,
        .conversions = request->conversions.items,
        .conversion_count = request->conversions.count,
        .config_before =
            draft->head == NULL ? (struct entries){0} : ENTRIES(draft->head->header, config),
        .config_after = ENTRIES(&draft->header, config),
        .unique_keys = policy_unique_keys(draft->arena, draft->context->policy),
    };
    for (size_t i = 0; i < subject.unique_keys.count; i++) {
        struct unique_key *key = &subject.unique_keys.items[i];
        TRY(keys_find_fault(draft, key->columns, &key->fault, err));
        if (key->is_enforced && key->fault == NULL)
            TRY(keys_check_staged(draft, key->columns, err));
    }
    return policy_check(draft->arena, draft->context->policy, &subject, &result->violations,
                        &result->warnings, err);
}

enum status judge_draft(struct draft *draft, struct error *err)
{
    assert(draft->schema != NULL && draft->first_edit <= draft->edits.count);
    enum status pending = STATUS_OK;
    if (!draft_does(draft, EFFECT_COPIES_VERSION)) {
        TRY(judge_schema(draft, err));
        GATHER(pending, judge_fragments(draft, err));
        GATHER(pending, fragment_ids_check(draft, err));
        GATHER(pending, settings_check(draft, err));
        GATHER(pending, indices_check_new(draft, err));
    }
    TRY(pending);
    TRY(check_conversions_used(draft, err));
    TRY(check_permission(draft, err));
    /* Last, so that a writer who is told to look at its keys again has nothing else to mend. */
    return keys_check_claims(draft, err);
}
