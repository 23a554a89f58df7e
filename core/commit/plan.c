#include "core/commit/plan.h"

#include "core/commit/assignment/advance.h"
#include "core/commit/assignment/request.h"
#include "core/commit/checks/horizon.h"
#include "core/commit/checks/judge.h"
#include "core/commit/edits/mem_wal.h"
#include "core/commit/encode.h"
#include "core/commit/staged/staged.h"
#include "core/format/features.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>

/* An update may say where its rows came from and which fields it wrote. */
static bool may_share_assignment(const struct commit_request *request)
{
    const struct assignment_request *assignment = request->assignment;
    return assignment == NULL ||
           (request->operation == OPERATION_UPDATE && assignment->invalidations.count == 0);
}

bool commit_can_share(const struct commit_request *request)
{
    if (request->staged != NULL || request->dry_run || request->holds_writers)
        return false;
    const struct operation_type *type = operation_type_of(request->operation);
    if (type->can_share == NULL || !type->can_share(request->transaction))
        return false;
    /* A version has room for one tag, one set of properties and one set of unknown fields. */
    const Pb__Transaction *transaction = request->transaction;
    bool has_message =
        entries_find(ENTRIES(transaction, properties), PROPERTY_COMMIT_MESSAGE) != NULL;
    return may_share_assignment(request) && *transaction->tag == '\0' &&
           transaction->n_properties == (has_message ? 1 : 0) &&
           transaction->base.n_unknown_fields == 0;
}

void commit_ask_for_footers(struct inputs *inputs, const char *location,
                            const struct manifest *head, const struct commit_request *append)
{
    assert(head != NULL && append->operation == OPERATION_APPEND);
    const Pb__Append *added = append->transaction->append;
    for (size_t i = 0; i < added->n_fragments; i++) {
        for (size_t j = 0; j < added->fragments[i]->n_files; j++) {
            const Pb__DataFile *file = added->fragments[i]->files[j];
            const char *path;
            const struct input *footer;
            struct error ignored; /* planning will say what is wrong */
            if (path_is_data_name(file->path) && path_of_data(inputs->arena, location, head->header,
                                                              file, &path, &ignored) == STATUS_OK)
                (void)!inputs_footer(inputs, path, &footer, &ignored);
        }
    }
}

static enum status check_existence(struct draft *draft, struct error *err)
{
    /* To Lance, creating a table is overwriting nothing. */
    if (draft->head == NULL && draft->operation == OPERATION_OVERWRITE &&
        !draft->request->must_exist && draft->read_version == 0)
        draft->operation = OPERATION_CREATE;
    bool starts = draft_does(draft, EFFECT_STARTS_TABLE);
    if (operation_type_of(draft->operation)->apply == NULL ||
        (draft->operation == OPERATION_CLONE && draft->request->clone_source == NULL))
        return error_set(err, STATUS_UNSUPPORTED,
                         "lance-commitd does not commit the operation %s here",
                         operation_name(draft->operation));
    if (draft->head == NULL && !starts)
        return error_set(err, STATUS_TABLE_NOT_FOUND, "there is no table at %s; create it first",
                         draft->context->location);
    if (draft->head != NULL && starts)
        return error_set(
            err, draft->operation == OPERATION_CLONE ? STATUS_BRANCH_EXISTS : STATUS_TABLE_EXISTS,
            "%s exists already, at version %" PRIu64, draft->context->location,
            draft->head->version);
    return STATUS_OK;
}

static enum status check_head(struct draft *draft, struct error *err)
{
    const struct manifest *head = draft->head;
    const struct commit_context *context = draft->context;
    bool restores = draft->operation == OPERATION_RESTORE;
    if (context->features_lost_at != 0 && !restores)
        return error_set(err, STATUS_DAMAGED,
                         "version %" PRIu64
                         " was written around the daemon and lost the feature %s; "
                         "commits are refused until a version before it is restored",
                         context->features_lost_at,
                         feature_name(context->features_lost & -context->features_lost));
    enum status status = features_check_write(head->header, draft->request->features, err);
    if (status != STATUS_OK && !(status == STATUS_DAMAGED && restores))
        return status;
    if (draft_starts_afresh(draft) || draft->request->staged != NULL)
        return STATUS_OK;
    if (head->data_version == DATA_UNKNOWN ||
        (head->fragments.totals.data_versions & 1U << DATA_UNKNOWN))
        return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                         "the table has a data format that lance-commitd does not know");
    unsigned others = head->fragments.totals.data_versions & ~(1U << head->data_version);
    if (others != 0 && !features_mixed_versions(head->header))
        return error_set(err, STATUS_DAMAGED,
                         "version %" PRIu64
                         " records data storage version %s, but has files of format "
                         "%s; a commit with Lance itself corrects the record",
                         head->version, data_version_name(head->data_version),
                         data_version_name(__builtin_ctz(others)));
    return STATUS_OK;
}

static enum status build(struct draft *draft, struct error *err)
{
    const struct operation_type *type = operation_type_of(draft->operation);
    if (type->needs_read_version && draft->read_version == 0)
        return error_set(err, STATUS_INVALID,
                         "read_version: missing; %s needs the version that its work was based on",
                         operation_name(draft->operation));
    TRY(conflict_load_history(draft, err));
    TRY(conflict_check(draft, (struct schema_effect){0}, err));
    return type->apply(draft, err);
}

/* Adds one request to the draft. `*staged` is set if it brings its own manifest. */
static enum status take_request(struct draft *draft, const struct commit_slot *slot,
                                const struct manifest **staged)
{
    const struct commit_request *request = draft->request = slot->request;
    struct error *err = slot->error;
    draft->result = slot->result;
    draft->operation = request->staged != NULL ? OPERATION_UNKNOWN : request->operation;
    draft->first_edit = draft->edits.count;
    draft->oldest_new_data = DATA_UNKNOWN;
    draft->since.count = 0;
    draft->keys = (__typeof__(draft->keys)){0};
    draft->conversions_used = NEW_ARRAY(draft->arena, bool, request->conversions.count);
    if (request->staged != NULL)
        TRY(staged_read(draft, staged, err));
    else
        draft->transaction = wire_copy(draft->arena, request->transaction);
    draft->read_version = draft->transaction->read_version;

    TRY(check_existence(draft, err));
    TRY(horizon_check_clone(draft, err));
    if (draft->head != NULL)
        TRY(check_head(draft, err));
    TRY(request->staged != NULL ? staged_take(draft, *staged, err) : build(draft, err));
    TRY(judge_draft(draft, err));

    const struct step *step = NULL;
    if (draft->operation == OPERATION_UPDATE && commit_can_share(request))
        TRY(assignment_take_update(draft, &step, err));
    LIST_PUSH(draft->arena, &draft->members,
              (struct draft_member){encode_member(draft), draft->transaction, step});
    return STATUS_OK;
}

static struct draft start_draft(struct arena *arena, const struct commit_context *context)
{
    struct draft draft = {.arena = arena,
                          .context = context,
                          .head = context->head,
                          .version = context->head == NULL ? 1 : context->head->version + 1,
                          .header = PB__MANIFEST__INIT,
                          .indices = PB__INDEX_SECTION__INIT};
    if (context->head != NULL)
        draft_copy_version(&draft, context->head);
    return draft;
}

/* Takes back all that a refused request did. The maps stay, as their entries cannot be undone. */
static void roll_back(struct draft *draft, const struct draft *saved)
{
    *draft->in_plan = false;
    struct map new_files = draft->new_files, deletion_sets = draft->deletion_sets;
    *draft = *saved;
    draft->new_files = new_files;
    draft->deletion_sets = deletion_sets;
}

static enum status finish(struct draft *draft, const struct manifest *staged,
                          struct commit_plan *plan, struct error *err)
{
    size_t count = draft->members.count;
    assert(count > 0 && (staged == NULL || count == 1));
    if (count > 1) {
        draft->first_edit = 0;
        TRY(encode_join(draft, err));
    }
    draft->transaction->members = NEW_ARRAY(draft->arena, Pb__Member *, count);
    for (size_t i = 0; i < count; i++)
        draft->transaction->members[i] = draft->members.items[i].record;
    draft->transaction->n_members = count;
    plan->transaction = draft->transaction;
    if (staged != NULL) {
        plan->manifest = staged;
        LIST_PUSH(draft->arena, &plan->file, draft->request->staged->file);
        return STATUS_OK;
    }
    TRY(mem_wal_follow_indices(draft, err));
    TRY(assignment_advance(draft, err));
    TRY(encode_draft(draft, &plan->manifest, &plan->file, err));
    plan->side_objects = draft->side_objects;
    return STATUS_OK;
}

enum status commit_plan(struct arena *arena, const struct commit_context *context,
                        const struct commit_slot *slots, size_t count, struct commit_plan *plan)
{
    *plan = (struct commit_plan){0};
    struct draft draft = start_draft(arena, context);
    const struct manifest *staged = NULL;
    bool pending = false;
    for (size_t i = 0; i < count; i++) {
        assert(count == 1 || (commit_can_share(slots[i].request) &&
                              slots[i].request->operation == slots[0].request->operation));
        struct draft saved = draft;
        draft.in_plan = NEW(arena, bool);
        *draft.in_plan = true;
        *slots[i].result = (struct commit_result){.policy = context->policy};
        enum status status = slots[i].error->status = take_request(&draft, &slots[i], &staged);
        slots[i].result->operation = draft.operation;
        slots[i].result->read_version = draft.read_version;
        pending |= status == STATUS_NEEDS_INPUTS;
        if (status != STATUS_OK)
            roll_back(&draft, &saved);
    }
    if (pending || draft.members.count == 0)
        return pending ? STATUS_NEEDS_INPUTS : STATUS_OK;

    struct error err;
    enum status status = finish(&draft, staged, plan, &err);
    if (status == STATUS_NEEDS_INPUTS)
        return status;
    for (size_t i = 0; i < count; i++) {
        if (slots[i].error->status == STATUS_OK && status != STATUS_OK)
            error_copy(slots[i].error, &err);
        if (slots[i].error->status == STATUS_OK) {
            slots[i].result->version = plan->manifest->version;
            slots[i].result->features = features_of(plan->manifest->header);
        }
    }
    return STATUS_OK;
}
