/* A table's definition: reading it, and making the table match one. A PUT goes like this:
 *
 * 1. Read the table, and refuse if its definition is not the one that the caller planned on.
 * 2. Plan and judge every commit (see steps.h). A dry run ends here.
 * 3. Submit them one after another, each on the version that the one before it made.
 * 4. Record the definition as applied, so that a later change can be told as drift.
 *
 * The ways of failing:
 *
 * - A commit would be refused in step 2. Nothing has been written.
 * - Another writer changes the schema, or storage fails, in step 3. The commits before stay, and
 * the same request finds only the rest to do.
 * - Step 4 fails. The table is as defined, so that is only logged. */
#include "api/policy_json.h"
#include "api/schema_json.h"
#include "api/snapshot_json.h"
#include "core/format/features.h"
#include "server/audit/audit.h"
#include "server/base/log.h"
#include "server/base/pool.h"
#include "server/definition/drift.h"
#include "server/definition/steps.h"
#include "server/policy/policies.h"
#include "server/routes/job.h"
#include "server/routes/lookup.h"

#include <inttypes.h>
#include <string.h>

enum { message_bytes_max = 4096 };

struct applying {
    struct request *request;
    bool dry_run, allows_drop;
    const char *fingerprint, *message; /* or NULL */
    struct definition definition;
    struct table_state table;
    json_t *current; /* the table's definition, or NULL */
    struct steps steps;
    size_t done;      /* commits */
    uint64_t version; /* that it made, or that was planned on */
};

static enum status get_definition(struct request *request, struct error *err)
{
    struct table_state table;
    TRY(lookup_table(request, &table, err));
    TRY(features_check_read(table.head->header, request->features, err));
    return reply_json(request, 200, definition_to_json(table.head, table.log.naming));
}

/* In a dry run, the policies that would have been set first stand in for the stored ones. */
static enum status choose_policy(struct applying *applying, const struct json_at *body,
                                 struct error *err)
{
    struct request *request = applying->request;
    struct json_at own = json_member(body, "policy"), assuming = json_member(body, "assuming");
    applying->steps.policy = applying->table.policy;
    if (own.value == NULL && assuming.value == NULL)
        return STATUS_OK;
    if (!applying->dry_run)
        return error_set(err, STATUS_INVALID, "only a dry run takes \"policy\" and \"assuming\"");
    struct policy_proposal proposal = {policies_read_assumed(assuming), own.value};
    policy_from_json(&own, POLICY_REPLY_KEYS, (struct rule_source){request->id.text, true});
    TRY(json_status(body));
    return policies_resolve_proposed(request->service->store, request->arena, &request->id,
                                     &applying->table.entry, &proposal, &applying->steps.policy,
                                     err);
}

static enum status read_request(struct applying *applying, struct error *err)
{
    struct request *request = applying->request;
    json_t *json;
    TRY(request_query_bool(request, "dry_run", &applying->dry_run, err));
    TRY(lookup_branch(request, &applying->steps.branch, err));
    TRY(request_json(request, &json, err));
    struct json_reader reader;
    struct json_at body = json_root(&reader, request->arena, json, err);
    json_only(&body, "definition allow_drop fingerprint message policy assuming");
    struct json_at definition = json_need(&body, "definition"),
                   message = json_member(&body, "message");
    json_t *document = json_members(&definition);
    applying->allows_drop = json_read_bool(json_member(&body, "allow_drop"), false);
    applying->fingerprint = json_read_text(json_member(&body, "fingerprint"));
    applying->message = json_read_text(message);
    if (applying->message != NULL && strlen(applying->message) > message_bytes_max)
        json_refuse(&message, "longer than the limit of %d bytes", message_bytes_max);
    TRY(json_status(&body));
    TRY(definition_from_json(request->arena, document, &applying->definition, err));

    struct table_state *table = &applying->table;
    TRY(applying->steps.branch != NULL ? lookup_table(request, table, err)
                                       : tables_read(request->service->tables, request->arena,
                                                     &request->id, NULL, table, err));
    if (table->head != NULL) {
        applying->current =
            json_give(request->arena, definition_to_json(table->head, table->log.naming));
        applying->version = table->head->version;
    }
    return choose_policy(applying, &body, err);
}

static json_t *texts_to_json(const text_list *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, json_text(texts->items[i]));
    return array;
}

/* What both a plan and a refusal say. The arena owns it. */
static json_t *describe_plan(const struct applying *applying)
{
    const struct steps *steps = &applying->steps;
    struct arena *arena = applying->request->arena;
    json_t *operations = json_array();
    for (size_t i = 0; i < steps->commits.count; i++)
        json_array_append_new(
            operations, json_string(operation_name(steps->commits.items[i].request.operation)));
    json_t *plan = json_pack(
        "{s:b, s:s, s:o, s:o, s:o, s:o}", "exists", applying->current != NULL, "fingerprint",
        drift_fingerprint(arena, applying->table.entry.uid, applying->current), "operations",
        operations, "schema_changes", schema_diff_to_json(&steps->schema_changes), "other_changes",
        texts_to_json(&steps->other_changes), "drops", texts_to_json(&steps->losses));
    if (steps->warnings.count > 0)
        json_object_set_new(plan, "warnings", json_findings(&steps->warnings));
    if (steps->violations.count > 0)
        json_object_set_new(plan, "violations", json_findings(&steps->violations));
    return json_give(arena, plan);
}

static enum status reply_dry_run(struct applying *applying, enum status verdict, struct error *err)
{
    struct request *request = applying->request;
    json_t *plan = describe_plan(applying), *drift = NULL;
    struct error failure;
    if (applying->current != NULL && applying->steps.branch == NULL &&
        drift_find(request->service->store, request->arena, applying->table.entry.uid,
                   applying->current, &drift, &failure) != STATUS_OK)
        return error_copy(err, &failure);
    if (drift != NULL)
        json_object_set(plan, "drift", drift);
    if (verdict != STATUS_OK)
        return reply_error(request, err, json_incref(plan));

    const struct manifest *result = applying->steps.result;
    unsigned features = features_of(result->header);
    finding_list faults = policy_faults(request->arena, applying->steps.policy, result);
    json_object_update_new(
        plan,
        json_pack("{s:b, s:o, s:o, s:o, s:o}", "dry_run", true, "version",
                  json_u64(result->version), "features", features_to_json(features), "faults",
                  json_findings(&faults), "schema",
                  schema_to_json(result->schema, ENTRIES(result->header, schema_metadata),
                                 snapshot_encodings(request->arena, result->schema, features))));
    const struct table_state *table = &applying->table;
    json_object_update_new(
        plan, json_pack("{s:o, s:s, s:o}", "location", json_text(table->log.location), "table_uid",
                        table->entry.uid, "storage_options",
                        pairs_to_json(store_client_options(request->service->store, request->arena,
                                                           table->log.location))));
    return reply_json(request, 200, json_incref(plan));
}

static void finish(const struct applying *applying)
{
    struct request *request = applying->request;
    const struct steps *steps = &applying->steps;
    enum manifest_naming naming = applying->current != NULL ? applying->table.log.naming
                                  : applying->definition.create.v1_manifest_names ? NAMING_V1
                                                                                  : NAMING_V2;
    json_t *applied = json_give(request->arena, definition_to_json(steps->result, naming)),
           *reply = describe_plan(applying);
    struct error err;
    if (steps->branch == NULL &&
        drift_record(request->service->store, request->arena, applying->table.entry.uid, applied,
                     &err) != STATUS_OK)
        log_line(LOG_LEVEL_WARN, request->request_id,
                 "the definition of \"%s\" is not on record: %s", request->id.text, err.message);
    json_object_set_new(reply, "version", json_u64(applying->version));
    reply_json(request, 200, json_incref(reply));
}

static void submit_next(void *argument);

static void on_committed(struct commit_job *job)
{
    struct applying *applying = job->context;
    const struct step *step = &applying->steps.commits.items[applying->done];
    if (job->error.status == STATUS_OK) {
        applying->version = job->result.version;
        applying->done++;
        if (!schema_equal(job->result.after, step->after))
            error_conflict(&job->error, 0, true,
                           "another writer changed the schema meanwhile; plan again");
    }
    if (job->error.status != STATUS_OK && applying->done > 0)
        error_wrap(&job->error, job->error.status,
                   "after %zu of %zu commits, which stay, as of version %" PRIu64, applying->done,
                   applying->steps.commits.count, applying->version);
    if (!job_reply_if_refused(applying->request, job))
        pool_submit_urgent(applying->request->service->pool, submit_next, applying);
}

static void submit_next(void *argument)
{
    struct applying *applying = argument;
    struct request *request = applying->request;
    if (applying->done == applying->steps.commits.count) {
        finish(applying);
        return;
    }
    struct commit_job *job = job_for_request(request, applying->steps.branch);
    job->request = applying->steps.commits.items[applying->done].request;
    job->request.transaction->read_version = applying->version;
    job->request.table_uid = applying->table.entry.uid;
    job->request.caller = request->caller;
    job->request.request_id = request->request_id;
    if (applying->message != NULL)
        job->request.message = applying->message;
    job_submit(request, job, on_committed, applying);
}

static enum status plan(struct applying *applying, struct error *err)
{
    struct request *request = applying->request;
    struct steps *steps = &applying->steps;
    if (applying->fingerprint != NULL &&
        !text_equal(
            applying->fingerprint,
            drift_fingerprint(request->arena, applying->table.entry.uid, applying->current)))
        return error_conflict(err, applying->version, false,
                              "\"%s\" has changed since it was planned; plan again",
                              request->id.text);
    steps->definition = &applying->definition;
    steps->table = &applying->table;
    steps->features = request->features;
    TRY(steps_plan(request->arena, steps, err));
    if (steps->losses.count > 0 && !applying->allows_drop)
        return error_in_field(err, STATUS_SCHEMA_MISMATCH, steps->losses.items[0],
                              "the table has it, but the definition would drop it or its tracking, "
                              "and that must be asked for");
    return STATUS_OK;
}

static enum status put_definition(struct request *request, struct error *err)
{
    struct applying *applying = NEW(request->arena, struct applying);
    applying->request = request;
    TRY(read_request(applying, err));
    enum status verdict = plan(applying, err);
    if (applying->dry_run)
        return reply_dry_run(applying, verdict, err);
    if (verdict == STATUS_OK) {
        submit_next(applying);
        return STATUS_OK;
    }
    audit_record(request->service->audit,
                 &(struct audit_event){.object = request->id.text,
                                       .is_table = true,
                                       .action = "apply",
                                       .caller = request->caller,
                                       .request_id = request->request_id,
                                       .refusal = err,
                                       .findings = &applying->steps.violations});
    return reply_error(request, err, json_incref(describe_plan(applying)));
}

const struct route definition_routes[] = {
    {"GET", "/v1/table/{id}/definition", SCOPE_TABLE, ROLE_READ, get_definition, .query = "branch"},
    {"PUT", "/v1/table/{id}/definition", SCOPE_TABLE, ROLE_ALTER, put_definition,
     .query = "dry_run branch", .large_body = true},
    {0},
};
