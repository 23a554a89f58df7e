/* A new table takes one create. An existing one takes, each only if it is needed:
 *
 * 1. An upgrade to semantic types.
 * 2. A merge and a project, in either order (see migration.h).
 * 3. One update of the configuration and the schema's metadata.
 * 4. A track or an untrack for each field.
 *
 * What a definition does not state stays as it is. What only a create can choose is refused. */
#include "server/definition/steps.h"

#include "api/commit_json.h"
#include "api/schema_json.h"
#include "core/commit/assignment/request.h"
#include "core/commit/file_index.h"
#include "core/commit/plan.h"
#include "core/format/features.h"
#include "core/schema/migration.h"
#include "server/base/system.h"

#include <assert.h>

enum { reading_rounds_max = 64, schema_commits_max = 2 };

struct planner {
    struct arena *arena;
    struct steps *steps;
    struct map unwritten; /* the side objects of earlier steps, by location */
};

static void fetch(const struct planner *planner, struct inputs *inputs)
{
    size_t left = 0;
    for (size_t i = 0; i < inputs->wanted.count; i++) {
        struct input *input = inputs->wanted.items[i];
        const struct side_object *object =
            input->location == NULL ? NULL
                                    : map_get(&planner->unwritten, bytes_of_text(input->location));
        if (object == NULL) {
            inputs->wanted.items[left++] = input;
            continue;
        }
        input->status = STATUS_OK;
        input->bytes = object->content;
        input->size = object->content.len;
    }
    inputs->wanted.count = left;
    versions_fetch(&planner->steps->table->log, planner->steps->table->head, inputs);
}

/* Plans the request on `head`, and publishes nothing. */
static enum status rehearse(struct planner *planner, const struct manifest *head,
                            const struct policy *policy, const struct commit_request *request,
                            struct commit_result *result, const struct manifest **out,
                            struct error *err)
{
    struct arena *arena = planner->arena;
    struct commit_context *context = NEW(arena, struct commit_context);
    struct file_index *files = file_index_new();
    *context = (struct commit_context){.inputs = NEW(arena, struct inputs),
                                       .location = planner->steps->table->log.location,
                                       .head = head,
                                       .files = files,
                                       .policy = policy,
                                       .branch = planner->steps->branch,
                                       .now_ns = system_now_ns()};
    context->inputs->arena = arena;
    system_random(context->seed, sizeof(context->seed));
    struct commit_plan plan = {0};
    enum status status = STATUS_NEEDS_INPUTS;
    for (int round = 0; status == STATUS_NEEDS_INPUTS && round < reading_rounds_max; round++) {
        if (round > 0)
            fetch(planner, context->inputs);
        *result = (struct commit_result){0};
        status = commit_plan(arena, context, &(struct commit_slot){request, result, err}, 1, &plan);
    }
    file_index_free(files);
    if (status != STATUS_OK)
        return error_set(err, STATUS_INTERNAL, "the commit needed over %d rounds of reading",
                         reading_rounds_max);
    if (plan.manifest == NULL)
        return err->status;
    for (size_t i = 0; i < plan.side_objects.count; i++)
        map_put(arena, &planner->unwritten, bytes_of_text(plan.side_objects.items[i].location),
                &plan.side_objects.items[i]);
    *out = plan.manifest;
    return STATUS_OK;
}

static enum status add_step(struct planner *planner, struct commit_request request,
                            struct error *err)
{
    struct steps *steps = planner->steps;
    request.features = steps->features;
    request.may_alter = true;
    request.transaction->read_version = steps->result == NULL ? 0 : steps->result->version;
    struct commit_result result;
    enum status status = rehearse(planner, steps->result, steps->policy,
                                  CLONE(planner->arena, &request), &result, &steps->result, err);
    steps->violations = result.violations;
    TRY(status);
    for (size_t i = 0; i < result.warnings.count; i++)
        LIST_PUSH(planner->arena, &steps->warnings, result.warnings.items[i]);
    for (size_t i = 0; i < result.schema_changes.count; i++)
        LIST_PUSH(planner->arena, &steps->schema_changes, result.schema_changes.items[i]);
    LIST_PUSH(planner->arena, &steps->commits, (struct step){request, steps->result->schema});
    return STATUS_OK;
}

/* Takes the reference to `body`. */
static enum status add_json_step(struct planner *planner, json_t *body, struct error *err)
{
    struct commit_request request = {0};
    TRY(commit_from_json(planner->arena, json_give(planner->arena, body), &request, err));
    return add_step(planner, request, err);
}

PRINTF_LIKE(2, 3) static void note_change(const struct planner *planner, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(planner->arena, format, arguments);
    va_end(arguments);
    LIST_PUSH(planner->arena, &planner->steps->other_changes, text);
}

static bool is_semantic(const struct manifest *manifest)
{
    return (features_of(manifest->header) & FEATURE_SEMANTIC_TYPES) != 0;
}

/* An empty table with this schema and data version, or NULL if there can be none. */
static const struct manifest *create_empty(struct planner *planner, const struct schema *schema,
                                           const char *data_version, bool semantic)
{
    struct commit_request *request = NEW(planner->arena, struct commit_request);
    request_begin(planner->arena, request, OPERATION_CREATE);
    request->schema = schema;
    request->id_given = NEW_ARRAY(planner->arena, bool, schema->count);
    request->data_storage_version = data_version;
    request->semantic_types = semantic ? CHOICE_YES : CHOICE_NO;
    request->features = FEATURES_ALL;
    request->may_alter = true;
    const struct manifest *created = NULL;
    struct commit_result result;
    struct error ignored;
    return rehearse(planner, NULL, NULL, request, &result, &created, &ignored) == STATUS_OK
               ? created
               : NULL;
}

static bool states(const struct planner *planner, const char *key)
{
    const json_t *value = json_object_get(planner->steps->definition->body, key);
    return value != NULL && !json_is_null(value);
}

static enum status check_fixed_settings(struct planner *planner, struct error *err)
{
    const struct commit_request *wanted = &planner->steps->definition->create;
    const struct manifest *head = planner->steps->result;
    const char *version = wanted->data_storage_version, *key = NULL;
    if (version != NULL && data_version_parse(version) != head->data_version) {
        /* It may be an alias, such as "stable". */
        const struct manifest *created = create_empty(planner, wanted->schema, version, false);
        if (created == NULL || created->data_version != head->data_version)
            key = "data_storage_version";
    }
    if (states(planner, "enable_stable_row_ids") &&
        wanted->stable_row_ids != manifest_has_stable_row_ids(head))
        key = "enable_stable_row_ids";
    if (states(planner, "enable_v2_manifest_paths") &&
        wanted->v1_manifest_names != (planner->steps->table->log.naming == NAMING_V1))
        key = "enable_v2_manifest_paths";
    if (wanted->semantic_types == CHOICE_NO && is_semantic(head))
        key = "semantic_types";
    if (key == NULL)
        return STATUS_OK;
    return error_set(err, STATUS_SCHEMA_MISMATCH,
                     "%s differs from the table's, and cannot be changed to that without making "
                     "the table anew; state it as the table has it, or leave it out",
                     key);
}

static enum status plan_schema(struct planner *planner, struct error *err)
{
    struct steps *steps = planner->steps;
    const struct commit_request *wanted = &steps->definition->create;
    struct migration migration = {wanted->schema, wanted->id_given, steps->definition->renamed_from,
                                  .semantic = is_semantic(steps->result)};
    const struct manifest *created =
        create_empty(planner, wanted->schema, data_version_name(steps->result->data_version),
                     migration.semantic);
    migration.as_created = created == NULL ? NULL : created->schema;

    for (int commits = 0;; commits++) {
        struct migration_step next;
        TRY(migration_next(planner->arena, &migration, steps->result->schema, &next, err));
        if (next.schema == NULL)
            return STATUS_OK;
        if (commits == schema_commits_max)
            return error_set(err, STATUS_UNSUPPORTED,
                             "no commit gives the table this very schema; export the table to see "
                             "how it spells its fields");
        if (commits == 0 && next.reorders)
            note_change(planner, "the fields change their order");
        struct commit_request request = {
            .schema = next.schema, .id_given = next.id_given, .keeps_fragments = next.adds};
        request_begin(planner->arena, &request, next.adds ? OPERATION_MERGE : OPERATION_PROJECT);
        if (add_step(planner, request, err) == STATUS_OK)
            continue;
        for (size_t i = 0; i < next.remaining.count; i++)
            LIST_PUSH(planner->arena, &steps->schema_changes, next.remaining.items[i]);
        return err->status;
    }
}

/* Adds to `body` the update that makes `current` equal to `wanted`, if that is stated and differs.
 */
static void add_map_update(const struct planner *planner, json_t *body, const char *name,
                           struct entries current, json_t *wanted)
{
    if (!json_is_object(wanted))
        return;
    json_t *had = json_give(planner->arena, entries_to_json(current)),
           *update = json_give(planner->arena, json_object()), *value;
    const char *key;
    json_object_foreach (wanted, key, value) {
        if (json_equal(value, json_object_get(had, key)))
            continue;
        json_object_set(update, key, value);
        note_change(planner, "%s \"%s\" is set to \"%.200s\"", name, key, json_string_value(value));
    }
    json_object_foreach (had, key, value) {
        if (json_object_get(wanted, key) != NULL)
            continue;
        json_object_set_new(update, key, json_null());
        note_change(planner, "%s \"%s\" is removed", name, key);
    }
    if (json_object_size(update) > 0)
        json_object_set(body, name, update);
}

static enum status plan_maps(struct planner *planner, struct error *err)
{
    const Pb__Manifest *header = planner->steps->result->header;
    json_t *stated = planner->steps->definition->body;
    json_t *body = json_give(planner->arena, json_pack("{s:s}", "operation", "update_config"));
    add_map_update(planner, body, "config", ENTRIES(header, config),
                   json_object_get(stated, "config"));
    add_map_update(planner, body, "schema_metadata", ENTRIES(header, schema_metadata),
                   json_object_get(json_object_get(stated, "schema"), "metadata"));
    return json_object_size(body) > 1 ? add_json_step(planner, json_incref(body), err) : STATUS_OK;
}

static enum status plan_tracking(struct planner *planner, struct error *err)
{
    struct steps *steps = planner->steps;
    const struct manifest *before = steps->result;
    const struct assignment_request *wanted = steps->definition->create.assignment;
    size_t count = wanted == NULL ? 0 : wanted->track.count;
    const struct field **fields = NEW_ARRAY(planner->arena, const struct field *, count);
    bool *is_wanted = NEW_ARRAY(planner->arena, bool, before->schema->count),
         *is_tracked = NEW_ARRAY(planner->arena, bool, before->schema->count);
    for (size_t i = 0; i < count; i++) {
        TRY(schema_lookup(planner->arena, before->schema, wanted->track.items[i].field, &fields[i],
                          err));
        is_wanted[fields[i]->position] = true;
    }
    for (size_t i = 0; i < before->header->n_assignments; i++) {
        const struct field *field =
            schema_by_id(before->schema, before->header->assignments[i]->field_id);
        if (field == NULL)
            continue;
        is_tracked[field->position] = true;
        if (is_wanted[field->position])
            continue;
        note_change(planner, "the field \"%s\" is no longer tracked", field->path);
        LIST_PUSH(planner->arena, &steps->losses, field->path);
        TRY(add_json_step(
            planner,
            json_pack("{s:s, s:o}", "operation", "untrack", "field", json_text(field->path)), err));
    }
    for (size_t i = 0; i < count; i++) {
        if (is_tracked[fields[i]->position])
            continue;
        /* "written" asks for the rows that the commit supplies, and this one supplies none. */
        const char *initial =
            wanted->track.items[i].initial == INITIAL_ASSIGNED ? "assigned" : "unassigned";
        note_change(planner, "the field \"%s\" is tracked, with every row %s", fields[i]->path,
                    initial);
        TRY(add_json_step(planner,
                          json_pack("{s:s, s:o, s:s}", "operation", "track", "field",
                                    json_text(fields[i]->path), "initial", initial),
                          err));
    }
    return STATUS_OK;
}

static enum status plan_changes(struct planner *planner, struct error *err)
{
    struct steps *steps = planner->steps;
    TRY(features_check_read(steps->result->header, steps->features, err));
    TRY(check_fixed_settings(planner, err));
    if (steps->definition->create.semantic_types == CHOICE_YES && !is_semantic(steps->result)) {
        note_change(planner, "semantic types are turned on");
        TRY(add_json_step(planner, json_pack("{s:s}", "operation", "upgrade"), err));
    }
    TRY(plan_schema(planner, err));
    TRY(plan_maps(planner, err));
    return states(planner, "track") ? plan_tracking(planner, err) : STATUS_OK;
}

enum status steps_plan(struct arena *arena, struct steps *steps, struct error *err)
{
    assert(steps->commits.count == 0);
    struct planner planner = {arena, steps, {0}};
    steps->result = steps->table->head;
    enum status status = steps->result == NULL ? add_step(&planner, steps->definition->create, err)
                                               : plan_changes(&planner, err);
    if (status != STATUS_OK && steps->result == NULL)
        steps->schema_changes =
            schema_diff(arena, NULL, steps->definition->create.schema, false, false);
    for (size_t i = 0; i < steps->schema_changes.count; i++) {
        if ((steps->schema_changes.items[i].differences & DIFF_DROPPED) != 0)
            LIST_PUSH(arena, &steps->losses, steps->schema_changes.items[i].before->path);
    }
    return status;
}
