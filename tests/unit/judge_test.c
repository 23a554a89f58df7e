#include "tests/unit/table_fixture.h"

#define ID "{'name': 'id', 'type': 'int64', 'nullable': false}"
#define PROJECT(fields) "'operation': 'project', 'schema': {'fields': [" ID ", " fields "]}"
#define MERGE(field) "'operation': 'merge', 'schema': {'fields': [" FIXTURE_FIELDS ", " field "]}"
#define APPEND_NEW "'operation': 'append', 'files': ['new.lance']"
#define APPEND_LISTED(fields, columns)                                                             \
    "'operation': 'append', 'fragments': [{'files': [{'path': 'x.lance', 'fields': " fields        \
    ", 'column_indices': " columns ", 'file_major_version': 2, 'file_minor_version': 1}]}]"

static const struct {
    const char *columns; /* of new.lance, or NULL */
    const char *request;
    enum status status;
    const char *says;
} verdicts[] = {
    {"b:int64 id:int64!", APPEND_NEW, STATUS_OK, NULL},
    {"a:int64", APPEND_NEW, STATUS_SCHEMA_MISMATCH, "has no column for it"},
    {"id:int64", APPEND_NEW, STATUS_SCHEMA_MISMATCH, "declares it nullable"},
    {"id:int32!", APPEND_NEW, STATUS_TYPE_MISMATCH, "has int32"},
    {"id:int64! c:int64", APPEND_NEW, STATUS_SCHEMA_MISMATCH, "the table does not"},
    {NULL, "'operation': 'append', 'files': ['f1.lance']", STATUS_FILE_MISMATCH, "in fragment 1"},
    {NULL,
     "'operation': 'append', 'fragments': [{'physical_rows': 5, 'files': [{'path': 'x.lance'}]}]",
     STATUS_FILE_MISMATCH, "it has 4 rows"},
    {"a:int64",
     "'operation': 'append', 'fragments': [{'files': [{'path': 'x.lance'}, {'path': "
     "'new.lance'}]}]",
     STATUS_FILE_MISMATCH, "has it twice"},
    {NULL, APPEND_LISTED("[0, 2, 1]", "[0, 2, 1]"), STATUS_OK, NULL},
    {NULL, APPEND_LISTED("[0, 2, 1]", "[0, 1, 2]"), STATUS_FILE_MISMATCH,
     "gives it the column \"a\""},
    {NULL, APPEND_LISTED("[0, 1, 5]", "[0, 1, 2]"), STATUS_FILE_MISMATCH, "under field id 5"},
    {NULL, APPEND_LISTED("[0, 1]", "[0, 1]"), STATUS_SCHEMA_MISMATCH, "would read as null"},
    {"id:int64! a:int64", FIXTURE_REWRITE("0", "new.lance", "0"), STATUS_FILE_MISMATCH,
     "keeps every value"},
    {NULL, FIXTURE_REWRITE("0", "x.lance", "1"), STATUS_INVALID, "is taken"},

    {NULL, MERGE("{'name': 'c', 'type': 'int8'}"), STATUS_OK, NULL},
    {NULL, MERGE("{'name': 'c', 'type': 'int8', 'nullable': false}"), STATUS_SCHEMA_MISMATCH,
     "it is not nullable"},
    {NULL, MERGE("{'name': 'c`', 'type': 'int8'}"), STATUS_INVALID, "backtick"},
    {NULL,
     PROJECT("{'name': 'b', 'type': 'int64', 'id': 1}, {'name': 'a', 'type': 'int64', 'id': 2}"),
     STATUS_OK, NULL},
    {NULL, PROJECT("{'name': 'b', 'type': 'int64', 'id': 2}"), STATUS_OK, NULL},
    {NULL, PROJECT("{'name': 'b', 'type': 'int64', 'id': 1}"), STATUS_SCHEMA_MISMATCH,
     "values of \"a\""},
    {NULL, PROJECT("{'name': 'a', 'type': 'double', 'id': 1}"), STATUS_TYPE_MISMATCH,
     "under the same id"},
    {NULL, PROJECT("{'name': 'c', 'type': 'int64', 'id': 3}"), STATUS_SCHEMA_MISMATCH,
     "only a merge adds"},
    {NULL, "'operation': 'project', 'nullable': {'a': false}", STATUS_SCHEMA_MISMATCH,
     "nulls_checked"},
    {NULL, "'operation': 'update_config', 'field_metadata': {'a': {'ARROW:extension:name': 'x.y'}}",
     STATUS_EXTENSION_MISMATCH, "keep the identity"},
    {NULL, "'operation': 'update_config', 'config': {'lance.row_lineage.spill': 'true'}",
     STATUS_UNSUPPORTED_FEATURE, "flag 2048"},
};

START_TEST(the_verdict_on_a_change)
{
    if (verdicts[_i].columns != NULL)
        fixture_write_file("new.lance", verdicts[_i].columns, 4);
    struct fixture_answer answer = TRY_COMMIT("{%s, 'read_version': 1}", verdicts[_i].request);
    if (verdicts[_i].status == STATUS_OK)
        ck_assert_uint_eq(fixture_accepted(answer).version, 2);
    else
        fixture_refused(answer, verdicts[_i].status, verdicts[_i].says);
}
END_TEST

START_TEST(a_merge_lists_each_new_column_of_its_files)
{
    COMMIT("{'operation': 'delete', 'read_version': 1, 'deleted_fragment_ids': [1]}");
    fixture_write_file("new.lance", "c:int8 d:int8", 4);
    static const char *const listings[] = {"'fields': [3], 'column_indices': [0]",
                                           "'fields': [3, 4], 'column_indices': [0, 1]"};
    for (size_t i = 0; i < ARRAY_LEN(listings); i++) {
        struct fixture_answer answer = TRY_COMMIT(
            "{'read_version': 2, 'fragments': [{'id': 0, 'files': [{'path': 'f0.lance'}, "
            "{'path': 'new.lance', %s, 'file_major_version': 2, 'file_minor_version': 1}]}], %s}",
            listings[i], MERGE("{'name': 'c', 'type': 'int8'}, {'name': 'd', 'type': 'int8'}"));
        if (i == 0)
            fixture_refused(answer, STATUS_SCHEMA_MISMATCH, "would read as null");
        else
            fixture_accepted(answer);
    }
}
END_TEST

START_TEST(a_writer_cannot_change_the_schema)
{
    static const char *const requests[] = {
        "{'operation': 'project', 'drop': ['a']}",
        "{'operation': 'overwrite', 'schema': {'fields': [" ID "]}}",
        "{'operation': 'overwrite', 'schema': {'fields': [" FIXTURE_FIELDS "]}}",
    };
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        struct commit_request *request = fixture_request(requests[i]);
        request->may_alter = false;
        ck_assert_int_eq(fixture_send(request).error.status, i < 2 ? STATUS_FORBIDDEN : STATUS_OK);
    }
}
END_TEST

START_TEST(an_old_reservation_is_found_in_few_rounds_while_its_version_is_kept)
{
    COMMIT("{'operation': 'reserve_fragments', 'num_fragments': 2}");
    for (int i = 0; i < 200; i++)
        COMMIT("{'operation': 'update_config', 'config': {'k': '%d'}}", i);
    struct commit_result result =
        COMMIT("{" FIXTURE_REWRITE("0", "x.lance", "2") ", 'read_version': 202}");
    ck_assert_uint_eq(result.fragment_ids.items[0], 2);
    ck_assert_uint_le(table.rounds, 10);
    table.versions.items[1].manifest = NULL;
    fixture_refused(TRY_COMMIT("{" FIXTURE_REWRITE("1", "y.lance", "3") ", 'read_version': 203}"),
                    STATUS_CONFLICT, "reserved fragment id 3");
}
END_TEST

START_TEST(idle_index_segments_go_but_for_an_indexs_last)
{
    static const struct {
        const char *name;
        int fragment, built_at;
    } segments[] = {{"i", 0, 1}, {"j", 0, 2}, {"i", 1, 1}, {"j", 0, 1}, {"k", 0, 1}};
    for (size_t i = 0; i < ARRAY_LEN(segments); i++)
        COMMIT("{'operation': 'create_index', 'read_version': %zu, 'new_indices': [{'uuid': "
               "'0000000%zu-0000-0000-0000-000000000000', 'name': '%s', 'fields': [1], "
               "'fragment_ids': [%d], 'dataset_version': %d}]}",
               i + 1, i, segments[i].name, segments[i].fragment, segments[i].built_at);
    COMMIT("{'operation': 'delete', 'read_version': 6, 'deleted_fragment_ids': [0]}");
    const Pb__IndexSection *left = fixture_head()->indices;
    ck_assert_uint_eq(left->n_indices, 3);
    for (size_t i = 0; i < left->n_indices; i++)
        ck_assert_uint_eq(left->indices[i]->uuid->bytes.data[3], 2 + i);
}
END_TEST

/* What a Lance client would stage for that change, after `forge` has been at it. */
static struct fixture_answer stage(const char *change,
                                   void (*forge)(Pb__Manifest *, Pb__Transaction *))
{
    struct commit_request *request = fixture_request(change);
    struct fixture_answer answer;
    struct commit_plan plan = fixture_plan(&request, 1, &answer);
    fixture_accepted(answer);
    Pb__Manifest *header = wire_copy(table.arena, plan.manifest->header);
    Pb__Transaction *transaction = wire_copy(table.arena, plan.transaction);
    transaction->n_members = 0;
    if (forge != NULL)
        forge(header, transaction);
    struct manifest_parts parts = {.header = header,
                                   .indices = plan.manifest->indices,
                                   .transaction = wire_pack(table.arena, transaction),
                                   .base = &plan.manifest->fragments,
                                   .edits = &(edit_list){0}};
    const struct manifest *built;
    bytes_list file = {0};
    ck_assert_int_eq(
        manifest_build(table.arena, &parts, features_derive, &built, &file, &answer.error),
        STATUS_OK);
    struct staged_manifest staged = {bytes_join(table.arena, file.items, file.count),
                                     manifest_give(table.arena, built)->version, NAMING_V2};
    answer = fixture_send(&(struct commit_request){.staged = &staged, .may_alter = true});
    if (answer.error.status == STATUS_OK)
        ck_assert(bytes_equal(table.versions.items[staged.version - 1].file, staged.file));
    return answer;
}

static void rename_a_field(Pb__Manifest *header, Pb__Transaction *transaction)
{
    (void)transaction;
    header->fields[1]->name = "z";
}

static void list_no_fragments(Pb__Manifest *header, Pb__Transaction *transaction)
{
    (void)header;
    transaction->append->n_fragments = 0;
}

static void list_no_removals(Pb__Manifest *header, Pb__Transaction *transaction)
{
    (void)header;
    transaction->deletion->n_removed_fragment_ids = 0;
}

START_TEST(a_staged_manifest_does_only_what_its_operation_may)
{
    const char *append = "{'operation': 'append', 'files': ['x.lance']}";
    const char *deletion =
        "{'operation': 'delete', 'read_version': 1, 'deleted_fragment_ids': [1]}";
    fixture_refused(stage(append, rename_a_field), STATUS_INVALID,
                    "changes the schema at field \"a\"");
    fixture_refused(stage(append, list_no_fragments), STATUS_INVALID, "adds fragment 2");
    fixture_refused(stage(deletion, list_no_removals), STATUS_INVALID, "drops fragment 1");
    fixture_accepted(stage(append, NULL));
    fixture_accepted(stage(deletion, NULL));
    fixture_accepted(stage("{'operation': 'project', 'drop': ['b']}", rename_a_field));
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, fixture_set_up_filled, fixture_tear_down);
    tcase_add_loop_test(tests, the_verdict_on_a_change, 0, ARRAY_LEN(verdicts));
    tcase_add_test(tests, a_merge_lists_each_new_column_of_its_files);
    tcase_add_test(tests, a_writer_cannot_change_the_schema);
    tcase_add_test(tests, an_old_reservation_is_found_in_few_rounds_while_its_version_is_kept);
    tcase_add_test(tests, idle_index_segments_go_but_for_an_indexs_last);
    tcase_add_test(tests, a_staged_manifest_does_only_what_its_operation_may);
}
