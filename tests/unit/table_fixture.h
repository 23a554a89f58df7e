/* A table in memory, and the commit rules run on it as the server would run them. Requests are JSON
 * in which ' stands for ". Each test has `table` to itself. */
#pragma once

#include "api/commit_json.h"
#include "core/commit/file_index.h"
#include "core/commit/plan.h"
#include "core/format/features.h"
#include "core/history/transaction.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { fixture_group_max = 8 };

struct fixture_version {
    const struct manifest *manifest; /* NULL once a test has "cleaned it up" */
    const struct change *change;
    struct bytes file;
};

struct fixture_table {
    struct arena *arena;
    struct map objects;                    /* from a location to `struct bytes` */
    LIST(struct fixture_version) versions; /* version n is at n - 1 */
    struct file_index *files;
    unsigned rounds; /* batches of inputs that the last plan needed */
};

struct fixture_answer {
    struct error error;
    struct commit_result result;
};

static struct fixture_table table;

static inline void fixture_set_up(void)
{
    table = (struct fixture_table){.arena = arena_new(), .files = file_index_new()};
}

static inline void fixture_tear_down(void)
{
    file_index_free(table.files);
    arena_free(table.arena);
}

static inline const struct manifest *fixture_head(void)
{
    return table.versions.count == 0 ? NULL
                                     : table.versions.items[table.versions.count - 1].manifest;
}

static inline void fixture_put(const char *location, struct bytes content)
{
    map_put(table.arena, &table.objects, bytes_of_text(location), CLONE(table.arena, &content));
}

/* Stores data/<name>: the footer of a format 2.1 file with no pages. `columns` is such as
 * "id:int64 text:string!", where ! marks a column that is not nullable. */
static inline void fixture_write_file(const char *name, const char *columns, uint64_t rows)
{
    struct arena *arena = table.arena;
    Pb__FileSchema schema = PB__FILE_SCHEMA__INIT;
    char *rest = arena_strdup(arena, columns);
    for (char *column; (column = strsep(&rest, " ")) != NULL;) {
        Pb__Field *field = wire_new(arena, &pb__field__descriptor);
        field->id = (int32_t)schema.n_fields;
        field->parent_id = -1;
        field->name = strsep(&column, ":");
        field->logical_type = strsep(&column, "!");
        field->nullable = column == NULL;
        WIRE_APPEND(arena, &schema, fields, field);
    }
    struct bytes fields = wire_pack(arena, &schema);
    uint8_t *file = arena_alloc(arena, fields.len + 80, 1), *at = file;
    *at++ = 1 << 3 | WIRE_BYTES;
    at += wire_put_varint(at, fields.len);
    at = mempcpy(at, fields.data, fields.len);
    *at++ = 2 << 3 | WIRE_VARINT;
    at += wire_put_varint(at, rows);

    /* The table of the one buffer above, and the 40 bytes that core/format/footer.c describes. */
    uint64_t length = (uint64_t)(at - file);
    const uint64_t numbers[][2] = {{8, 0}, {8, length},          {8, 0}, {8, 0}, {8, length},
                                   {4, 1}, {4, schema.n_fields}, {2, 2}, {2, 1}};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        store_le(at, numbers[i][0], numbers[i][1]);
        at += numbers[i][0];
    }
    at = mempcpy(at, "LANC", 4);
    fixture_put(arena_printf(arena, "/t.lance/data/%s", name),
                (struct bytes){file, (size_t)(at - file)});
}

static inline struct commit_request *fixture_request(const char *text)
{
    char *json = arena_strdup(table.arena, text);
    for (char *quote; (quote = strchr(json, '\'')) != NULL;)
        *quote = '"';
    struct commit_request *request = NEW(table.arena, struct commit_request);
    json_t *body;
    struct error err;
    ck_assert_msg(json_parse(table.arena, bytes_of_text(json), &body, &err) == STATUS_OK &&
                      commit_from_json(table.arena, body, request, &err) == STATUS_OK,
                  "%s: %s", json, err.message);
    request->features = FEATURES_ALL;
    request->may_alter = true;
    return request;
}

static inline void fixture_supply(struct inputs *inputs, struct input *input)
{
    const struct bytes *object =
        input->location == NULL ? NULL : map_get(&table.objects, bytes_of_text(input->location));
    const struct fixture_version *version = input->version - 1 < table.versions.count
                                                ? &table.versions.items[input->version - 1]
                                                : NULL;
    if (object != NULL) {
        input->size = object->len;
        input->bytes = *object;
        if (input->kind == INPUT_FOOTER)
            inputs_supply_tail(inputs, input, *object);
        else
            input->status = STATUS_OK;
    } else if (version != NULL && version->manifest != NULL) {
        input->manifest = version->manifest;
        input->change = version->change;
        input->status = STATUS_OK;
    } else {
        inputs_fail(inputs, input, STATUS_NOT_FOUND, "it does not exist");
    }
}

/* Plans the requests as one group on the head, and publishes nothing. */
static inline struct commit_plan fixture_plan(struct commit_request *const *requests, size_t count,
                                              struct fixture_answer *answers)
{
    struct inputs *inputs = NEW(table.arena, struct inputs);
    inputs->arena = table.arena;
    struct commit_context context = {.inputs = inputs,
                                     .location = "/t.lance",
                                     .head = fixture_head(),
                                     .files = table.files,
                                     .seed = {(uint8_t)table.versions.count}};
    struct commit_slot slots[fixture_group_max];
    ck_assert_uint_le(count, fixture_group_max);
    for (size_t i = 0; i < count; i++)
        slots[i] = (struct commit_slot){requests[i], &answers[i].result, &answers[i].error};
    struct commit_plan plan;
    for (table.rounds = 0;
         commit_plan(table.arena, &context, slots, count, &plan) == STATUS_NEEDS_INPUTS;
         table.rounds++) {
        ck_assert_uint_gt(inputs->wanted.count, 0);
        for (size_t i = 0; i < inputs->wanted.count; i++)
            fixture_supply(inputs, inputs->wanted.items[i]);
        inputs->wanted.count = 0;
    }
    return plan;
}

/* Makes the plan the head, by way of its bytes. */
static inline void fixture_publish(const struct commit_plan *plan)
{
    struct fixture_version version = {
        .file = bytes_join(table.arena, plan->file.items, plan->file.count)};
    struct bytes encoded;
    Pb__Transaction *transaction;
    struct error err;
    ck_assert_int_eq(manifest_parse(version.file, NULL, &version.manifest, &encoded, &err),
                     STATUS_OK);
    ck_assert_int_eq(transaction_unpack(table.arena, encoded, &transaction, &err), STATUS_OK);
    version.change =
        change_new(table.arena, manifest_give(table.arena, version.manifest), transaction);
    for (size_t i = 0; i < plan->side_objects.count; i++)
        fixture_put(plan->side_objects.items[i].location, plan->side_objects.items[i].content);
    file_index_advance(table.files, fixture_head(), version.manifest);
    LIST_PUSH(table.arena, &table.versions, version);
}

/* Plans one request, and publishes it unless it is refused. */
static inline struct fixture_answer fixture_send(struct commit_request *request)
{
    struct fixture_answer answer;
    struct commit_plan plan = fixture_plan(&request, 1, &answer);
    ck_assert((plan.manifest != NULL) == (answer.error.status == STATUS_OK));
    if (plan.manifest != NULL)
        fixture_publish(&plan);
    return answer;
}

/* These two take a request as printf does. */
#define TRY_COMMIT(...) fixture_send(fixture_request(arena_printf(table.arena, __VA_ARGS__)))
#define COMMIT(...) fixture_accepted(TRY_COMMIT(__VA_ARGS__))

static inline struct commit_result fixture_accepted(struct fixture_answer answer)
{
    ck_assert_msg(answer.error.status == STATUS_OK, "%s", answer.error.message);
    return answer.result;
}

static inline void fixture_refused(struct fixture_answer answer, enum status status,
                                   const char *says)
{
    ck_assert_msg(answer.error.status == status && strstr(answer.error.message, says) != NULL,
                  "expected %s with \"%s\", found %s: %s", status_reason(status), says,
                  status_reason(answer.error.status),
                  answer.error.status == STATUS_OK ? "" : answer.error.message);
}

#define FIXTURE_COLUMNS "id:int64! a:int64 b:int64"
#define FIXTURE_FIELDS                                                                             \
    "{'name': 'id', 'type': 'int64', 'nullable': false}, {'name': 'a', 'type': 'int64'}, "         \
    "{'name': 'b', 'type': 'int64'}"

/* Version 1, with the fragments 0 and 1 of 4 rows each, in f0.lance and f1.lance. The files
 * x.lance, y.lance and z.lance are like them, and ready to be committed. */
static inline void fixture_set_up_filled(void)
{
    fixture_set_up();
    static const char *const names[] = {"f0.lance", "f1.lance", "x.lance", "y.lance", "z.lance"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        fixture_write_file(names[i], FIXTURE_COLUMNS, 4);
    COMMIT("{'operation': 'create', 'schema': {'fields': [" FIXTURE_FIELDS "]}, "
           "'files': ['f0.lance', 'f1.lance']}");
}

/* The keys of a rewrite of fragment 0 or 1, as version 1 has it, into one file. */
#define FIXTURE_REWRITE(old_id, file, new_id)                                                      \
    "'operation': 'rewrite', 'groups': [{'old_fragments': [{'id': " old_id ", 'files': "           \
    "[{'path': 'f" old_id ".lance', 'fields': [0, 1, 2], 'column_indices': [0, 1, 2]}]}], "        \
    "'new_fragments': [{'id': " new_id ", 'files': [{'path': '" file "'}]}]}]"
