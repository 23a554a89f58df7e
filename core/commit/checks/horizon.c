#include "core/commit/checks/horizon.h"

#include "core/history/horizon.h"
#include "core/policy/rules.h"

#include <inttypes.h>
#include <string.h>

enum status horizon_check_clone(struct draft *draft, struct error *err)
{
    if (draft->operation != OPERATION_CLONE)
        return STATUS_OK;
    const Pb__Clone *clone = draft->transaction->clone;
    bool from_main =
        clone->by_name_case != PB__CLONE__BY_NAME_REF_NAME || text_equal(clone->ref_name, "main");
    draft->result->reaches_back = true;
    return horizon_check_version(draft->context->horizon, from_main ? NULL : clone->ref_name,
                                 draft->request->clone_source, err);
}

enum status horizon_check_read_version(const struct draft *draft, struct error *err)
{
    const struct branch_horizon *own =
        horizon_of_branch(draft->context->horizon, draft->context->branch);
    if (!horizon_expires(own, draft->read_version) || draft->head->version < own->first_version)
        return STATUS_OK;
    return error_conflict(err, own->first_version, true,
                          "read_version %" PRIu64
                          " has been cleaned up, as versions are kept from %" PRIu64 " on",
                          draft->read_version, own->first_version);
}

/* Under a short grace period, a file is in danger long before it is old by the usual measure. */
static int64_t old_file_ns(const struct policy *policy)
{
    if (policy == NULL || policy->retention == NULL)
        return HORIZON_OLD_FILE_NS;
    return MIN((int64_t)policy->retention->grace_ms * 1000000 / 2, HORIZON_OLD_FILE_NS);
}

enum status horizon_check_file(struct draft *draft, const struct input *file, struct error *err)
{
    const struct commit_context *context = draft->context;
    /* A branch can name its table's other files through a base path, and one horizon covers all. */
    size_t suffix = context->branch == NULL ? 0 : strlen("/tree/") + strlen(context->branch);
    const char *table =
        arena_strndup(draft->arena, context->location, strlen(context->location) - suffix);
    const char *inside = text_after(file->location, table);
    /* A copy of a version has been judged by that version, whose files are kept with it. */
    if (inside == NULL || *inside != '/' || draft_does(draft, EFFECT_COPIES_VERSION))
        return STATUS_OK;
    /* Cleanup compares with the head's time as well, so the two agree whatever their clocks say. */
    int64_t now_ns = MAX(context->now_ns, draft->head == NULL ? 0 : manifest_time_ns(draft->head));
    draft->result->reaches_back |= file->modified_ns < now_ns - old_file_ns(context->policy);
    if (context->horizon == NULL || file->modified_ns >= context->horizon->files_before_ns)
        return STATUS_OK;
    return error_set(err, STATUS_FILE_MISMATCH,
                     "%s is older than the horizon of the table's cleanup, which may delete it; "
                     "write it again, and commit within the grace period",
                     inside + 1);
}
