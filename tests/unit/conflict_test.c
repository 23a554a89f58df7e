#include "tests/unit/table_fixture.h"

enum outcome { LANDS, MAY_RETRY, MUST_GIVE_UP };

/* In these, `n` tells the two sides' files and uuids apart. */
#define APPEND(n) "'operation': 'append', 'files': ['" n ".lance']"
#define DELETE(rows) "'operation': 'delete', 'deleted_rows': " rows
#define INSERT(n, key)                                                                             \
    "'operation': 'update', 'new_fragments': [{'files': [{'path': '" n ".lance'}]}], "             \
    "'inserted_rows': {'field_ids': [0], 'exact': [" key "]}"
#define OVERWRITE "'operation': 'overwrite', 'schema': {'fields': [" FIXTURE_FIELDS "]}"
#define ADD_COLUMN(name)                                                                           \
    "'operation': 'merge', 'schema': {'fields': [" FIXTURE_FIELDS ", {'name': '" name              \
    "', 'type': 'int8'}]}"
#define REQUIRE_A "'operation': 'project', 'nullable': {'a': false}, 'nulls_checked': true"
#define RENAME_A "'operation': 'project', 'rename': {'a': 'z'}"
#define REPLACE(fragment, file)                                                                    \
    "'operation': 'data_replacement', 'replacements': [{'fragment_id': " fragment                  \
    ", 'new_file': " file "}]"
#define COLUMN(name, id)                                                                           \
    "{'path': '" name ".lance', 'fields': [" id "], 'column_indices': [0], "                       \
    "'file_major_version': 2, 'file_minor_version': 1}"
#define INDEX(n, name, fragments)                                                                  \
    "'operation': 'create_index', 'new_indices': [{'uuid': '0000000" n                             \
    "-0000-0000-0000-000000000000', "                                                              \
    "'name': '" name "', 'fields': [1], 'fragment_ids': " fragments "}]"
#define SET(map, key) "'operation': 'update_config', '" map "': {'" key "': 'v'}"
#define RESTORE "'operation': 'restore', 'version': 1"
#define RESERVE "'operation': 'reserve_fragments', 'num_fragments': 1"

/* Both have read version 1. Each condition has a row in which it holds, and one in which not. */
static const struct {
    const char *first, *second;
    enum outcome outcome;
    const char *says;
} races[] = {
    {APPEND("x"), APPEND("y"), LANDS, NULL},
    {OVERWRITE, APPEND("y"), MUST_GIVE_UP, "(overwrite) cannot be combined"},
    {RESTORE, RESERVE, MUST_GIVE_UP, "(restore) cannot be combined"},
    {APPEND("x"), OVERWRITE, LANDS, NULL},
    {OVERWRITE, OVERWRITE, MAY_RETRY, "cannot be combined"},
    {SET("config", "k"), OVERWRITE ", 'config': {'k': 'w'}", MUST_GIVE_UP, "the key \"k\""},

    {DELETE("{'0': [0]}"), DELETE("{'0': [1]}"), LANDS, NULL},
    {DELETE("{'0': [0]}"), DELETE("{'0': [0, 1]}"), MAY_RETRY, "the first at offset 0"},
    {DELETE("{'0': 'all'}"), DELETE("{'0': [1]}"), MAY_RETRY, "removed fragment 0"},
    {DELETE("{'0': [0]}"), FIXTURE_REWRITE("0", "y.lance", "0"), MAY_RETRY, "changed fragment 0"},
    {DELETE("{'0': [0]}"), FIXTURE_REWRITE("1", "y.lance", "0"), LANDS, NULL},

    {INSERT("x", "7"), INSERT("y", "7"), MAY_RETRY, "same primary key"},
    {INSERT("x", "7"), INSERT("y", "8"), LANDS, NULL},
    {APPEND("x"), INSERT("y", "8"), MAY_RETRY, "same primary key"},

    {REQUIRE_A, APPEND("y"), MAY_RETRY, "made a column non-nullable"},
    {RENAME_A, APPEND("y"), LANDS, NULL},
    {APPEND("x"), REQUIRE_A, MAY_RETRY, "not checked for nulls"},
    {APPEND("x"), RENAME_A, LANDS, NULL},
    {APPEND("x"), ADD_COLUMN("c"), LANDS, NULL},
    {APPEND("x"),
     "'operation': 'merge', 'schema': {'fields': [{'name': 'id', 'type': 'int64', 'id': 0, "
     "'nullable': false}]}",
     MAY_RETRY, "does more than add"},
    {ADD_COLUMN("c"), ADD_COLUMN("d"), MAY_RETRY, "(merge) cannot be combined"},
    {RENAME_A, ADD_COLUMN("d"), MUST_GIVE_UP, "(project) cannot be combined"},
    {"'operation': 'upgrade'", ADD_COLUMN("d"), LANDS, NULL},

    {SET("config", "k"), SET("config", "k"), MUST_GIVE_UP, "the key \"k\""},
    {SET("config", "k"), SET("config", "l"), LANDS, NULL},
    {SET("schema_metadata", "k"), SET("schema_metadata", "l"), MUST_GIVE_UP, "schema's metadata"},
    {SET("table_metadata", "k"), SET("table_metadata", "l"), LANDS, NULL},
    {SET("schema_metadata", "k"), RENAME_A, MAY_RETRY, "or its metadata"},
    {SET("config", "k"), RENAME_A, LANDS, NULL},
    {SET("table_metadata", "k"), RESTORE, MUST_GIVE_UP, "table's metadata"},
    {SET("config", "k"), RESTORE, LANDS, NULL},

    {INDEX("1", "i", "[0]"), INDEX("2", "i", "[1]"), MAY_RETRY, "built the index \"i\" too"},
    {INDEX("1", "i", "[0]"), INDEX("2", "j", "[0]"), LANDS, NULL},
    {FIXTURE_REWRITE("0", "x.lance", "0"), INDEX("2", "i", "[0]"), MAY_RETRY,
     "rewritten fragments"},
    {FIXTURE_REWRITE("0", "x.lance", "0"), INDEX("2", "i", "[1]"), LANDS, NULL},
    {INDEX("1", "i", "[0]"), REPLACE("0", COLUMN("a2", "1")), MAY_RETRY, "replaced values"},
    {INDEX("1", "i", "[0]"), REPLACE("0", COLUMN("b2", "2")), LANDS, NULL},

    {REPLACE("0", COLUMN("a1", "1")), REPLACE("0", COLUMN("a2", "1")), MAY_RETRY, "same column"},
    {REPLACE("0", COLUMN("a1", "1")), REPLACE("0", COLUMN("b2", "2")), LANDS, NULL},
    {DELETE("{'0': 'all'}"), REPLACE("0", COLUMN("a2", "1")), MUST_GIVE_UP, "removed fragment 0"},
    {DELETE("{'0': [0]}"), REPLACE("0", COLUMN("a2", "1")), LANDS, NULL},
    {"'operation': 'project', 'drop': ['a']", REPLACE("0", COLUMN("a2", "1")), MUST_GIVE_UP,
     "dropped a column"},
    {"'operation': 'update', 'deleted_rows': {'0': [0]}", REPLACE("0", COLUMN("a2", "1")),
     MAY_RETRY, "updated fragment 0"},
    {"'operation': 'update', 'deleted_rows': {'1': [0]}", REPLACE("0", COLUMN("a2", "1")), LANDS,
     NULL},
};

static void check_conflict(struct fixture_answer answer, enum outcome outcome, uint64_t version,
                           const char *says)
{
    fixture_refused(answer, STATUS_CONFLICT, says);
    ck_assert(answer.error.retryable == (outcome == MAY_RETRY));
    ck_assert_uint_eq(answer.error.other_version, version);
}

START_TEST(the_second_of_two_racing_commits)
{
    fixture_write_file("a1.lance", "a:int64", 4);
    fixture_write_file("a2.lance", "a:int64", 4);
    fixture_write_file("b2.lance", "b:int64", 4);
    COMMIT("{%s, 'read_version': 1}", races[_i].first);
    struct fixture_answer answer = TRY_COMMIT("{%s, 'read_version': 1}", races[_i].second);
    if (races[_i].outcome == LANDS)
        ck_assert_uint_eq(fixture_accepted(answer).version, 3);
    else
        check_conflict(answer, races[_i].outcome, 2, races[_i].says);
}
END_TEST

START_TEST(a_later_version_can_rule_a_retry_out)
{
    COMMIT("{" ADD_COLUMN("c") ", 'read_version': 1}");
    COMMIT("{" ADD_COLUMN("c") ", 'read_version': 2}");
    check_conflict(TRY_COMMIT("{" DELETE("{'0': [0]}") ", 'read_version': 1}"), MAY_RETRY, 2,
                   "merge");
    COMMIT("{" RESTORE "}");
    check_conflict(TRY_COMMIT("{" DELETE("{'0': [0]}") ", 'read_version': 1}"), MUST_GIVE_UP, 4,
                   "restore");
}
END_TEST

START_TEST(a_version_that_cannot_be_read_is_in_everybodys_way)
{
    COMMIT("{" APPEND("x") "}");
    COMMIT("{" APPEND("y") "}");
    struct fixture_version *second = &table.versions.items[1];
    second->change = change_new(table.arena, second->manifest, NULL);
    check_conflict(TRY_COMMIT("{" APPEND("z") ", 'read_version': 1}"), MAY_RETRY, 2, "(unknown)");
    second->manifest = NULL;
    check_conflict(TRY_COMMIT("{" APPEND("z") ", 'read_version': 1}"), MAY_RETRY, 2, "cleaned up");
    fixture_refused(TRY_COMMIT("{" APPEND("z") ", 'read_version': 4}"), STATUS_INVALID,
                    "newest version is 3");
    COMMIT("{" APPEND("z") ", 'read_version': 2}");
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_checked_fixture(tests, fixture_set_up_filled, fixture_tear_down);
    tcase_add_loop_test(tests, the_second_of_two_racing_commits, 0, ARRAY_LEN(races));
    tcase_add_test(tests, a_later_version_can_rule_a_retry_out);
    tcase_add_test(tests, a_version_that_cannot_be_read_is_in_everybodys_way);
}
