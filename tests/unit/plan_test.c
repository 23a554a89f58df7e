#include "tests/unit/table_fixture.h"

static struct commit_request *append(const char *file)
{
    return fixture_request(
        arena_printf(table.arena, "{'operation': 'append', 'files': ['%s']}", file));
}

static struct commit_request *delete_rows(const char *rows)
{
    return fixture_request(arena_printf(
        table.arena, "{'operation': 'delete', 'read_version': 1, 'deleted_rows': %s}", rows));
}

START_TEST(an_append_reads_all_its_footers_in_one_round)
{
    struct commit_result result =
        COMMIT("{'operation': 'append', 'files': ['x.lance', 'y.lance', 'z.lance']}");
    ck_assert_uint_eq(table.rounds, 1);
    ck_assert_uint_eq(result.version, 2);
    ck_assert_uint_eq(result.fragment_ids.count, 3);
    ck_assert_uint_eq(result.fragment_ids.items[2], 4);
    ck_assert_uint_eq(fixture_head()->fragments.totals.physical_rows, 20);
}
END_TEST

START_TEST(a_refused_member_leaves_no_trace_in_its_group)
{
    /* The second takes y.lance before it fails, and the last must still be able to have it. */
    struct commit_request *group[] = {
        append("x.lance"),
        fixture_request("{'operation': 'append', 'files': ['y.lance', 'none.lance']}"),
        append("x.lance"), append("y.lance")};
    struct fixture_answer answers[ARRAY_LEN(group)];
    struct commit_plan plan = fixture_plan(group, ARRAY_LEN(group), answers);

    fixture_refused(answers[1], STATUS_FILE_MISMATCH, "there is no file");
    fixture_refused(answers[2], STATUS_FILE_MISMATCH, "another request is committing it");
    ck_assert_uint_eq(fixture_accepted(answers[0]).fragment_ids.items[0], 2);
    ck_assert_uint_eq(fixture_accepted(answers[3]).fragment_ids.items[0], 3);
    ck_assert_uint_eq(answers[3].result.version, 2);
    ck_assert_uint_eq(plan.transaction->n_members, 2);
    ck_assert_uint_eq(plan.transaction->append->n_fragments, 2);
    ck_assert_uint_eq(plan.manifest->fragments.totals.count, 4);
}
END_TEST

START_TEST(deletes_in_a_group_write_one_file_for_a_fragment)
{
    struct commit_request *group[] = {delete_rows("{'0': [0]}"), delete_rows("{'0': [0, 3]}"),
                                      delete_rows("{'0': [1], '1': [0, 1]}"),
                                      delete_rows("{'1': [2, 3]}")};
    struct fixture_answer answers[ARRAY_LEN(group)];
    struct commit_plan plan = fixture_plan(group, ARRAY_LEN(group), answers);

    fixture_refused(answers[1], STATUS_CONFLICT, "had been deleted");
    ck_assert_uint_eq(plan.transaction->n_members, 3);
    ck_assert_uint_eq(fragments_find(&plan.manifest->fragments, 0)->deleted_rows, 2);
    ck_assert_ptr_null(fragments_find(&plan.manifest->fragments, 1));
    ck_assert_uint_eq(plan.side_objects.count, 2); /* that file, and the transaction */
}
END_TEST

START_TEST(only_plain_appends_and_small_deletes_share)
{
    ck_assert(commit_can_share(append("x.lance")));
    ck_assert(commit_can_share(delete_rows("{'0': [0]}")));
    ck_assert(!commit_can_share(fixture_request("{'operation': 'restore', 'version': 1}")));
    ck_assert(!commit_can_share(fixture_request("{'operation': 'delete', 'deleted_fragment_ids': "
                                                "[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16]}")));
    struct commit_request *dry = append("x.lance"), *tagged = append("x.lance");
    dry->dry_run = true;
    tagged->transaction->tag = "nightly";
    ck_assert(!commit_can_share(dry) && !commit_can_share(tagged));
}
END_TEST

START_TEST(planning_is_pure)
{
    struct commit_request *request = delete_rows("{'0': [1]}");
    struct bytes before = wire_pack(table.arena, request->transaction), files[2];
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        struct fixture_answer answer;
        struct commit_plan plan = fixture_plan(&request, 1, &answer);
        fixture_accepted(answer);
        files[i] = bytes_join(table.arena, plan.file.items, plan.file.count);
    }
    ck_assert(bytes_equal(files[0], files[1]));
    ck_assert(bytes_equal(before, wire_pack(table.arena, request->transaction)));
    ck_assert_uint_eq(fixture_head()->fragments.totals.deleted_rows, 0);
}
END_TEST

START_TEST(fragment_ids_rise_through_an_overwrite_and_a_restore)
{
    struct commit_result result =
        COMMIT("{'operation': 'overwrite', 'schema': {'fields': [" FIXTURE_FIELDS
               "]}, 'files': ['x.lance']}");
    ck_assert_uint_eq(result.fragment_ids.items[0], 2);
    COMMIT("{'operation': 'restore', 'version': 1}");
    ck_assert_uint_eq(fixture_accepted(fixture_send(append("y.lance"))).fragment_ids.items[0], 3);
}
END_TEST

START_TEST(a_table_starts_once)
{
    fixture_refused(
        TRY_COMMIT("{'operation': 'create', 'schema': {'fields': [" FIXTURE_FIELDS "]}}"),
        STATUS_TABLE_EXISTS, "version 1");
    table.versions.count = 0;
    fixture_refused(fixture_send(append("x.lance")), STATUS_TABLE_NOT_FOUND, "create it first");
    struct commit_result result =
        COMMIT("{'operation': 'overwrite', 'schema': {'fields': [" FIXTURE_FIELDS "]}}");
    ck_assert_int_eq(result.operation, OPERATION_CREATE);
}
END_TEST

START_TEST(every_descriptor_is_whole)
{
    enum operation operation = _i;
    const struct operation_type *type = operation_type_of(operation);
    ck_assert_int_eq(operation_parse(operation_name(operation)), operation);
    ck_assert((type->apply == NULL) == (operation == OPERATION_OVERLAY));
    ck_assert((type->can_share == NULL) == (type->join == NULL));
    ck_assert((type->find_source != NULL) == ((type->effects & EFFECT_COPIES_VERSION) != 0));
    /* History holds Lance's operations only, so a rule about one of ours would never apply. */
    for (const struct conflict_rule *rule = type->conflicts; rule != NULL && rule->after != 0;
         rule++)
        ck_assert(rule->after < AFTER(CREATE) && rule->condition != NULL);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, fixture_set_up_filled, fixture_tear_down);
    tcase_add_test(tests, an_append_reads_all_its_footers_in_one_round);
    tcase_add_test(tests, a_refused_member_leaves_no_trace_in_its_group);
    tcase_add_test(tests, deletes_in_a_group_write_one_file_for_a_fragment);
    tcase_add_test(tests, only_plain_appends_and_small_deletes_share);
    tcase_add_test(tests, planning_is_pure);
    tcase_add_test(tests, fragment_ids_rise_through_an_overwrite_and_a_restore);
    tcase_add_test(tests, a_table_starts_once);
    tcase_add_loop_test(tests, every_descriptor_is_whole, 0, OPERATION_UNKNOWN);
}
