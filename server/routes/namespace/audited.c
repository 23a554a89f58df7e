#include "server/audit/audit.h"
#include "server/catalog/drops.h"
#include "server/policy/policies.h"
#include "server/routes/namespace/protocol.h"
#include "server/upkeep/board.h"

/* NULL if there is none or it is damaged: a damaged table must still be droppable. */
static enum status read_head(struct store *store, struct arena *arena, const char *location,
                             const struct manifest **out, struct error *err)
{
    struct version_log log = {.store = store, .location = location};
    version_list versions = {0};
    struct version head = {0};
    enum status status = versions_list(&log, arena, false, &versions, err);
    if (status == STATUS_OK && versions.count > 0)
        status = versions_read_one(&log, arena, NULL, versions.items[versions.count - 1].version,
                                   &head, err);
    *out = status == STATUS_OK ? head.manifest : NULL;
    /* A location that is no longer allowed must not keep its name for ever either. */
    return status == STATUS_DAMAGED || status == STATUS_FORBIDDEN ? STATUS_OK : status;
}

static enum status judge(struct lifecycle_change *lifecycle, enum lifecycle_step step,
                         const struct object_id *id, const struct table_entry *entry,
                         struct error *err)
{
    static const enum table_action actions[] = {
        [STEP_DROP] = ACTION_DROP,       [STEP_DEREGISTER] = ACTION_DEREGISTER,
        [STEP_RENAME] = ACTION_RENAME,   [STEP_REGISTER] = ACTION_REGISTER,
        [STEP_UNDROP] = ACTION_REGISTER,
    };
    struct audited_change *change = lifecycle->context;
    if (step == STEP_REDECLARE) /* no row is lost, but the policy must stay with the name */
        return policies_remember(lifecycle->store, lifecycle->arena, id, entry, NULL, err);
    if (step == STEP_TAKE_LOCATION) {
        if (request_may(change->request, ROLE_ADMIN, id, true))
            return STATUS_OK;
        return error_set(err, STATUS_FORBIDDEN,
                         "that location belongs to another name, and taking it needs the admin "
                         "role there too");
    }
    struct guarded_change guarded = {.action = actions[step],
                                     .id = id,
                                     .entry = entry,
                                     .new_id = step == STEP_RENAME ? &lifecycle->new_id : NULL,
                                     .former_name = lifecycle->former_name};
    change->findings = (finding_list){0};
    /* One request may drop many tables, and must not hold all their manifests. */
    struct arena *scratch = arena_new();
    enum status status = read_head(lifecycle->store, scratch, entry->location, &guarded.head, err);
    if (step == STEP_UNDROP)
        guarded.dropped_as = &lifecycle->drop->intent.id;
    if (status == STATUS_OK)
        status = guard_table(change->request, &guarded, &change->findings, err);
    if (step == STEP_DROP)
        lifecycle->keep_ms = guarded.keep_dropped_ms;
    for (size_t i = 0; i < change->findings.count; i++) {
        const char **field = &change->findings.items[i].field;
        if (*field != NULL) /* it may point into the head's schema */
            *field = arena_strdup(lifecycle->arena, *field);
    }
    arena_free(scratch);
    return status;
}

struct audited_change *audited_begin(struct request *request, const char *action,
                                     const struct object_id *id, bool is_table)
{
    struct audited_change *change = NEW(request->arena, struct audited_change);
    *change = (struct audited_change){
        .request = request,
        .action = action,
        .id = *id,
        .is_table = is_table,
        .lifecycle = {.store = request->service->store,
                      .arena = request->arena,
                      .id = *id,
                      .caller = request->caller,
                      .judge = judge,
                      .context = change},
    };
    return change;
}

enum status audited_guard_versions(struct audited_change *change, const struct table_state *state,
                                   struct error *err)
{
    struct guarded_change guarded = {.action = ACTION_DELETE_VERSIONS,
                                     .id = &change->id,
                                     .entry = &state->entry,
                                     .head = state->head};
    return guard_table(change->request, &guarded, &change->findings, err);
}

enum status audited_end(const struct audited_change *change, enum status status,
                        const struct error *err)
{
    const struct request *request = change->request;
    if (status == STATUS_OK && change->is_table) {
        board_doubt(request->service->board, &change->id, true);
        if (change->lifecycle.new_id.count > 0)
            board_doubt(request->service->board, &change->lifecycle.new_id, true);
    }
    audit_record(request->service->audit,
                 &(struct audit_event){
                     .object = change->id.text,
                     .is_table = change->is_table,
                     .action = change->action,
                     .caller = request->caller,
                     .request_id = request->request_id,
                     .detail = change->detail,
                     .refusal = status == STATUS_OK ? NULL : err,
                     .findings = change->findings.count > 0 ? &change->findings : NULL,
                 });
    return status;
}

static json_t *with_findings(const struct audited_change *change, json_t *reply, const char *key)
{
    if (change->findings.count > 0)
        json_object_set_new(reply, key, json_findings(&change->findings));
    return reply;
}

enum status audited_refuse(const struct audited_change *change, const struct error *err)
{
    audited_end(change, err->status, err);
    const char *key = err->status == STATUS_POLICY_VIOLATION ? "violations" : "warnings";
    return reply_error(change->request, err, with_findings(change, json_object(), key));
}

enum status audited_reply(const struct audited_change *change, json_t *reply)
{
    audited_end(change, STATUS_OK, NULL);
    return reply_json(change->request, 200, with_findings(change, reply, "warnings"));
}
