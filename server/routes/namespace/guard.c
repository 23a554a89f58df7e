#include "server/routes/namespace/guard.h"

#include "core/policy/inherit.h"
#include "core/policy/rules.h"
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

static bool is_under(const struct policy *policy, const struct policy *lock)
{
    const struct policy *each = policy == NULL ? NULL : policy->lock;
    while (each != NULL && !text_equal(each->owner.id, lock->owner.id))
        each = each->lock;
    return each != NULL;
}

/* However tight the new place's lock is, its admins can lift it. So only somebody who could lift a
 * lock may take a table out of it. */
static enum status judge_move(struct request *request, const struct policy *policy,
                              const struct policy *next, finding_list *violations,
                              struct error *err)
{
    TRY(policy_check_move(request->arena, policy, next, violations, err));
    for (const struct policy *lock = policy == NULL ? NULL : policy->lock; lock != NULL;
         lock = lock->lock) {
        struct object_id owner;
        TRY(object_id_parse(request->arena, lock->owner.id, NULL, &owner, err));
        if (!is_under(next, lock) && !request_may(request, ROLE_ADMIN, &owner, false))
            return error_set(err, STATUS_FORBIDDEN,
                             "the namespace \"%s\" is locked, and taking a table out of it needs "
                             "the admin role there",
                             owner.text);
    }
    return STATUS_OK;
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
        TRY(judge_move(request, policy, next, violations, err));
    if (change->action == ACTION_REGISTER && change->former_name.count > 0) {
        const struct policy *left = NULL;
        TRY(policies_resolve(store, arena, &change->former_name, change->entry, &left, NULL, err));
        TRY(judge_move(request, left, next, violations, err));
    }
    /* It may come back under another name. */
    if (change->action == ACTION_DROP && change->keep_dropped_ms > 0)
        TRY(policies_adopt(store, arena, change->id, change->entry, err));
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
