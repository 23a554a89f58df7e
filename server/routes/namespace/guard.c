#include "server/routes/namespace/guard.h"

#include "core/policy/inherit.h"
#include "server/policy/policies.h"

/* A table that gets its own name back is as it was, unless another schema has had the name since.
 * To come back under another name is a rename. */
static enum status judge_undrop(struct request *request, const struct guarded_change *change,
                                const struct policy *next, finding_list *violations,
                                finding_list *warnings, struct error *err)
{
    struct store *store = request->service->store;
    struct arena *arena = request->arena;
    bool renames = !text_equal(change->dropped_as->text, change->id->text);
    if (renames) {
        const struct policy *policy = NULL;
        TRY(policies_resolve(store, arena, change->dropped_as, change->entry, &policy, NULL, err));
        TRY(policy_check_action(arena, policy, ACTION_RENAME, next, violations, warnings, err));
    }
    if (change->head == NULL || next == NULL ||
        (!renames &&
         (next->former_schema == NULL || schema_equal(next->former_schema, change->head->schema))))
        return STATUS_OK;
    return policy_check_arrival(arena, next, change->head, violations, warnings, err);
}

static enum status judge(struct request *request, struct guarded_change *change,
                         finding_list *violations, finding_list *warnings, struct error *err)
{
    struct store *store = request->service->store;
    struct arena *arena = request->arena;
    const struct policy *policy = NULL, *next = NULL;
    TRY(policies_resolve(store, arena, change->id, change->entry, &policy, NULL, err));
    change->keep_dropped_ms = policy == NULL ? 0 : policy->keep_dropped_ms;
    if (change->dropped_as != NULL)
        return judge_undrop(request, change, policy, violations, warnings, err);
    if (change->action == ACTION_REGISTER)
        next = policy;
    if (change->action == ACTION_RENAME) {
        TRY(policies_adopt(store, arena, change->id, change->entry, err));
        TRY(policies_resolve(store, arena, change->new_id, change->entry, &next, NULL, err));
    }
    TRY(policy_check_action(arena, policy, change->action, next, violations, warnings, err));
    if (change->action == ACTION_RENAME)
        TRY(policy_check_move(arena, policy, next, violations, err));
    for (size_t i = 0; change->action == ACTION_REGISTER && i < change->former_names.count; i++) {
        const struct policy *left = NULL;
        TRY(policies_resolve(store, arena, &change->former_names.items[i], change->entry, &left,
                             NULL, err));
        TRY(policy_check_move(arena, left, next, violations, err));
    }
    if (change->head == NULL)
        return STATUS_OK;
    return policy_check_arrival(arena, next, change->head, violations, warnings, err);
}

enum status guard_table(struct request *request, struct guarded_change *change,
                        finding_list *findings, struct error *err)
{
    finding_list violations = {0}, warnings = {0};
    enum status status = judge(request, change, &violations, &warnings, err);
    const finding_list *found = status == STATUS_OK ? &warnings : &violations;
    for (size_t i = 0; i < found->count; i++)
        LIST_PUSH(request->arena, findings, found->items[i]);
    if (status != STATUS_OK || change->action == ACTION_REGISTER ||
        change->action == ACTION_DELETE_VERSIONS)
        return status;
    return policies_remember(request->service->store, request->arena, change->id, change->entry,
                             change->head == NULL ? NULL : change->head->schema, err);
}
