/* The routes that commit without touching data: columns, metadata and restore. */
#include "api/map_update_json.h"
#include "api/schema_json.h"
#include "server/routes/namespace/protocol.h"

/* Reads the body, which has `keys` and perhaps a branch, and starts the job. */
static enum status begin(struct request *request, const char *keys, enum operation operation,
                         struct json_reader *reader, struct json_at *body, struct commit_job **out,
                         struct error *err)
{
    TRY(protocol_body(request, arena_printf(request->arena, "branch %s", keys), reader, body, err));
    *out = job_for_request(request, protocol_branch(json_member(body, "branch")));
    request_begin(request->arena, &(*out)->request, operation);
    return json_status(body);
}

static size_t count_some(const struct json_at *array)
{
    size_t count = json_count(array);
    if (count == 0)
        json_refuse(array, "is empty");
    return count;
}

/* The protocol has a code of its own for a missing column. */
static enum status check_columns(struct request *request, const struct commit_job *job,
                                 struct error *err)
{
    const struct manifest *head = NULL;
    TRY(protocol_snapshot(request, job->branch, 0, &head, err));
    for (size_t i = 0; i < job->request.column_edits.count; i++) {
        const struct field *field;
        if (schema_lookup(request->arena, head->schema, job->request.column_edits.items[i].path,
                          &field, err) != STATUS_OK)
            return err->status = STATUS_COLUMN_NOT_FOUND;
    }
    return STATUS_OK;
}

static enum status handle_alter_columns(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    struct commit_job *job = NULL;
    TRY(begin(request, "alterations", OPERATION_PROJECT, &reader, &body, &job, err));
    struct json_at list = json_need(&body, "alterations");
    for (size_t i = 0, count = count_some(&list); i < count; i++) {
        struct json_at item = json_item(&list, i), nullable = json_member(&item, "nullable");
        json_only(&item, "path rename nullable data_type virtual_column");
        struct column_edit edit = {.path = json_read_text(json_need(&item, "path"))};
        edit.rename = json_read_text(json_member(&item, "rename"));
        if (nullable.value != NULL)
            edit.nullable = json_read_bool(nullable, true) ? CHOICE_YES : CHOICE_NO;
        if (json_member(&item, "data_type").value != NULL ||
            json_member(&item, "virtual_column").value != NULL)
            return error_set(err, STATUS_UNSUPPORTED,
                             "casting or computing a column rewrites data, which the daemon does "
                             "not do; open the table with a Lance client and alter it there");
        LIST_PUSH(request->arena, &job->request.column_edits, edit);
    }
    TRY(json_status(&body));
    TRY(check_columns(request, job, err));
    return protocol_commit(request, job);
}

static enum status handle_drop_columns(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    struct commit_job *job = NULL;
    TRY(begin(request, "columns", OPERATION_PROJECT, &reader, &body, &job, err));
    struct json_at list = json_need(&body, "columns");
    for (size_t i = 0, count = count_some(&list); i < count; i++)
        LIST_PUSH(request->arena, &job->request.column_edits,
                  (struct column_edit){.path = json_read_text(json_item(&list, i)), .drop = true});
    TRY(json_status(&body));
    TRY(check_columns(request, job, err));
    return protocol_commit(request, job);
}

static void reply_field_metadata(struct commit_job *job)
{
    struct request *request = job->context;
    if (job_reply_if_refused(request, job))
        return;
    json_t *fields = json_object();
    for (size_t i = 0; i < job->request.column_edits.count; i++) {
        const struct field *field;
        struct error ignored;
        if (schema_lookup(request->arena, job->result.after,
                          job->request.column_edits.items[i].path, &field, &ignored) == STATUS_OK)
            json_object_set_new(fields, field->path, entries_to_json(ENTRIES(field->pb, metadata)));
    }
    reply_json(request, 200,
               json_pack("{s:o, s:o}", "version", json_u64(job->result.version), "fields", fields));
}

static enum status handle_field_metadata(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    struct commit_job *job = NULL;
    TRY(begin(request, "updates", OPERATION_UPDATE_CONFIG, &reader, &body, &job, err));
    column_edit_list *edits = &job->request.column_edits;
    struct json_at list = json_need(&body, "updates");
    for (size_t i = 0, count = count_some(&list); i < count; i++) {
        struct json_at item = json_item(&list, i), metadata = json_need(&item, "metadata");
        json_only(&item, "path metadata replace");
        struct column_edit edit = {.path = json_read_text(json_need(&item, "path"))};
        edit.metadata =
            map_update_from_json(&metadata, json_read_bool(json_member(&item, "replace"), false));
        LIST_PUSH(request->arena, edits, edit);
    }
    TRY(json_status(&body));
    TRY(check_columns(request, job, err));
    return job_submit(request, job, reply_field_metadata, request);
}

static void reply_schema_metadata(struct commit_job *job)
{
    if (!job_reply_if_refused(job->context, job))
        reply_json(job->context, 200, entries_to_json(job->result.schema_metadata));
}

/* Both the body and the reply are the bare map. */
static enum status handle_schema_metadata(struct request *request, struct error *err)
{
    const char *branch;
    json_t *map = NULL;
    TRY(protocol_query_branch(request, &branch, err));
    TRY(request_json(request, &map, err));
    struct json_reader reader;
    struct json_at body = json_root(&reader, request->arena, map, err);
    protocol_properties(body);
    struct commit_job *job = job_for_request(request, branch);
    request_begin(request->arena, &job->request, OPERATION_UPDATE_CONFIG);
    job->request.transaction->update_config->schema_metadata = map_update_from_json(&body, true);
    TRY(json_status(&body));
    return job_submit(request, job, reply_schema_metadata, request);
}

static enum status handle_restore(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    struct commit_job *job = NULL;
    TRY(begin(request, "version", OPERATION_RESTORE, &reader, &body, &job, err));
    job->request.transaction->restore->version =
        json_read_u64(json_need(&body, "version"), INT64_MAX);
    TRY(json_status(&body));
    return protocol_commit(request, job);
}

const struct route alter_routes[] = {
    {"POST", "/v1/table/{id}/alter_columns", SCOPE_TABLE, ROLE_ALTER, handle_alter_columns,
     .query = ""},
    {"POST", "/v1/table/{id}/drop_columns", SCOPE_TABLE, ROLE_ALTER, handle_drop_columns,
     .query = ""},
    {"POST", "/v1/table/{id}/update_field_metadata", SCOPE_TABLE, ROLE_ALTER, handle_field_metadata,
     .query = ""},
    {"POST", "/v1/table/{id}/schema_metadata/update", SCOPE_TABLE, ROLE_ALTER,
     handle_schema_metadata, .query = "branch"},
    {"POST", "/v1/table/{id}/restore", SCOPE_TABLE, ROLE_ALTER, handle_restore, .query = ""},
    {0},
};
