#include "core/commit/request.h"
#include "core/history/landing.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

/* A list of fragments reads like "0:a 1:b+c/7": the id, the data files, and a deletion file's id.
 */
struct sketch {
    uint64_t version; /* 0 if there is no such version */
    const char *fragments;
    enum operation operation;
    const char *added, *updated, *removed; /* as its transaction lists them */
    const char *setting;                   /* a value in its config */
};

#define APPEND(version, fragments, new)                                                            \
    {                                                                                              \
        version, fragments, OPERATION_APPEND, .added = new                                         \
    }
#define DELETE(version, fragments, ...)                                                            \
    {                                                                                              \
        version, fragments, OPERATION_DELETE, __VA_ARGS__                                          \
    }
#define OURS_APPENDS_B APPEND(5, "0:a 1:b", "1:b")
#define PARENT APPEND(4, "0:a", "0:a")

static const struct {
    const char *name;
    enum landing expected;
    struct sketch ours, later, parent;
} cases[] = {
    {"it is the head", LANDING_BUILT_ON, OURS_APPENDS_B, {0}, {0}},
    {"the next version adds to it",
     LANDING_BUILT_ON,
     OURS_APPENDS_B,
     APPEND(6, "0:a 1:b 2:c", "2:c"),
     {0}},
    {"the next has another file under our fragment's id",
     LANDING_STRANDED,
     OURS_APPENDS_B,
     APPEND(6, "0:a 1:x 2:c", "2:c"),
     {0}},
    {"the next lacks our fragment",
     LANDING_STRANDED,
     OURS_APPENDS_B,
     APPEND(6, "0:a 1:c", "1:c"),
     {0}},
    {"the contents and a parent that stands disagree", LANDING_UNKNOWN, OURS_APPENDS_B,
     APPEND(6, "0:a 1:x 2:c", "2:c"), PARENT},
    {"a retry landed with one of our two members",
     LANDING_STRANDED,
     APPEND(5, "0:a 1:b 2:c", "1:b 2:c"),
     APPEND(6, "0:a 1:b 2:d", "2:d"),
     {0}},
    {"a retry landed with our member and another",
     LANDING_STRANDED,
     OURS_APPENDS_B,
     APPEND(6, "0:a 1:b 2:x 3:c", "3:c"),
     {0}},
    {"the next deletes rows of our fragment",
     LANDING_BUILT_ON,
     OURS_APPENDS_B,
     DELETE(6, "0:a 1:b/1", .updated = "1:b/1"),
     {0}},
    {"the next deletes rows of a rival's fragment",
     LANDING_STRANDED,
     OURS_APPENDS_B,
     DELETE(6, "0:a 1:x/1", .updated = "1:x/1"),
     {0}},
    {"the next deletes all of a fragment with our id",
     LANDING_UNKNOWN,
     OURS_APPENDS_B,
     DELETE(6, "0:a", .removed = "1:b"),
     {0}},
    {"the same while our parent stands", LANDING_BUILT_ON, OURS_APPENDS_B,
     DELETE(6, "0:a", .removed = "1:b"), PARENT},
    {"the same when that parent is stranded itself", LANDING_UNKNOWN, OURS_APPENDS_B,
     DELETE(6, "0:a", .removed = "1:b"), APPEND(4, "0:y", "0:y")},
    {"the next compacts our file",
     LANDING_BUILT_ON,
     OURS_APPENDS_B,
     {6, "2:c", OPERATION_REWRITE, .added = "2:c", .removed = "0:a 1:b"},
     {0}},
    {"the next compacts a rival's file",
     LANDING_UNKNOWN,
     OURS_APPENDS_B,
     {6, "2:c", OPERATION_REWRITE, .added = "2:c", .removed = "0:a 1:x"},
     {0}},
    {"the next keeps our deletions",
     LANDING_BUILT_ON,
     DELETE(5, "0:a/1", .updated = "0:a/1"),
     APPEND(6, "0:a/1 1:c", "1:c"),
     {0}},
    {"the next has other deletions",
     LANDING_STRANDED,
     DELETE(5, "0:a/1", .updated = "0:a/1"),
     APPEND(6, "0:a/2 1:c", "1:c"),
     {0}},
    {"the next has the fragment that we removed",
     LANDING_STRANDED,
     DELETE(5, "0:a", .removed = "1:b"),
     APPEND(6, "0:a 1:b 2:c", "2:c"),
     {0}},
    {"the next compacts the fragment that we removed",
     LANDING_UNKNOWN,
     DELETE(5, "0:a", .removed = "1:b"),
     {6, "0:a 2:c", OPERATION_REWRITE, .added = "2:c", .removed = "1:b"},
     {0}},
    {"the next deletes from the same fragment",
     LANDING_UNKNOWN,
     DELETE(5, "0:a/1", .updated = "0:a/1"),
     DELETE(6, "0:a/2", .updated = "0:a/2"),
     {0}},
    {"the same while our parent stands", LANDING_BUILT_ON, DELETE(5, "0:a/1", .updated = "0:a/1"),
     DELETE(6, "0:a/2", .updated = "0:a/2"), PARENT},
    {"the next keeps our setting",
     LANDING_BUILT_ON,
     {5, "0:a", OPERATION_UPDATE_CONFIG, .setting = "on"},
     {6, "0:a 1:c", OPERATION_APPEND, "1:c", .setting = "on"},
     {0}},
    {"the next lacks our setting",
     LANDING_STRANDED,
     {5, "0:a", OPERATION_UPDATE_CONFIG, .setting = "on"},
     APPEND(6, "0:a 1:c", "1:c"),
     {0}},
    {"the next changes that setting",
     LANDING_UNKNOWN,
     {5, "0:a", OPERATION_UPDATE_CONFIG, .setting = "on"},
     {6, "0:a", OPERATION_UPDATE_CONFIG, .setting = "off"},
     {0}},
    {"a reservation leaves no mark of its own",
     LANDING_UNKNOWN,
     {5, "0:a", .operation = OPERATION_RESERVE},
     APPEND(6, "0:a 2:c", "2:c"),
     {0}},
    {"the next overwrites the table",
     LANDING_UNKNOWN,
     OURS_APPENDS_B,
     {6, "2:c", .operation = OPERATION_OVERWRITE},
     {0}},
    {"the next restores our parent, which stands",
     LANDING_BUILT_ON,
     OURS_APPENDS_B,
     {6, "0:a", .operation = OPERATION_RESTORE},
     PARENT},
    {"the first version has no parent to ask",
     LANDING_BUILT_ON,
     {1, "0:a", .operation = OPERATION_OVERWRITE},
     {2, "1:c", .operation = OPERATION_OVERWRITE},
     {0}},
    {"the next has no transaction, but has our file",
     LANDING_BUILT_ON,
     OURS_APPENDS_B,
     {6, "0:a 1:b", .operation = OPERATION_UNKNOWN},
     {0}},
    {"after a gap our file is there",
     LANDING_BUILT_ON,
     OURS_APPENDS_B,
     APPEND(9, "1:b 4:c", "4:c"),
     {0}},
    {"after a gap only one of our files is there",
     LANDING_UNKNOWN,
     APPEND(5, "0:a 1:b 2:c", "1:b 2:c"),
     APPEND(9, "1:b 4:d", "4:d"),
     {0}},
    {"after a gap our parent proves nothing", LANDING_UNKNOWN, OURS_APPENDS_B,
     APPEND(9, "4:c", "4:c"), PARENT},
};

static Pb__Fragment **read_fragments(struct arena *arena, const char *text, size_t *count)
{
    static int32_t field_id;
    LIST(Pb__Fragment *) fragments = {0};
    char *rest = arena_strdup(arena, text == NULL ? "" : text);
    for (char *word; (word = strsep(&rest, " ")) != NULL && *word != '\0';) {
        Pb__Fragment *fragment = wire_new(arena, &pb__fragment__descriptor);
        fragment->id = strtoull(strsep(&word, ":"), NULL, 10);
        fragment->physical_rows = 10;
        for (char *names = strsep(&word, "/"), *name; (name = strsep(&names, "+")) != NULL;) {
            Pb__DataFile *file = wire_new(arena, &pb__data_file__descriptor);
            file->path = name;
            file->fields = &field_id;
            file->n_fields = 1;
            WIRE_APPEND(arena, fragment, files, file);
        }
        if (word != NULL) {
            fragment->deletion_file = wire_new(arena, &pb__deletion_file__descriptor);
            fragment->deletion_file->id = strtoull(word, NULL, 10);
        }
        LIST_PUSH(arena, &fragments, fragment);
    }
    *count = fragments.count;
    return fragments.items;
}

static const Pb__Transaction *transaction_of(struct arena *arena, const struct sketch *sketch)
{
    if (sketch->operation == OPERATION_UNKNOWN)
        return NULL;
    struct commit_request request = {0};
    request_begin(arena, &request, sketch->operation);
    Pb__Transaction *made = request.transaction;
    if (sketch->operation == OPERATION_APPEND) {
        made->append->fragments = read_fragments(arena, sketch->added, &made->append->n_fragments);
    } else if (sketch->operation == OPERATION_DELETE) {
        Pb__Delete *deletion = made->deletion;
        deletion->updated_fragments =
            read_fragments(arena, sketch->updated, &deletion->n_updated_fragments);
        size_t count;
        Pb__Fragment **removed = read_fragments(arena, sketch->removed, &count);
        for (size_t i = 0; i < count; i++)
            WIRE_APPEND(arena, deletion, removed_fragment_ids, removed[i]->id);
    } else if (sketch->operation == OPERATION_REWRITE) {
        Pb__RewriteGroup *group = wire_new(arena, &pb__rewrite_group__descriptor);
        group->old_fragments = read_fragments(arena, sketch->removed, &group->n_old_fragments);
        group->new_fragments = read_fragments(arena, sketch->added, &group->n_new_fragments);
        WIRE_APPEND(arena, made->rewrite, groups, group);
    }
    return made;
}

static struct landing_version build(struct arena *arena, const struct sketch *sketch)
{
    if (sketch->version == 0)
        return (struct landing_version){0};
    Pb__Manifest *header = wire_new(arena, &pb__manifest__descriptor);
    header->version = sketch->version;
    Pb__Field *field = wire_new(arena, &pb__field__descriptor);
    field->name = "id";
    field->parent_id = -1;
    field->logical_type = "int64";
    WIRE_APPEND(arena, header, fields, field);
    if (sketch->setting != NULL) {
        Pb__Entry *entry = wire_new(arena, &pb__entry__descriptor);
        entry->key = "setting";
        entry->value = wire_data(bytes_of_text(sketch->setting));
        WIRE_APPEND(arena, header, config, entry);
    }
    size_t count;
    Pb__Fragment **fragments = read_fragments(arena, sketch->fragments, &count);
    edit_list edits = {0};
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(arena, &edits,
                  (struct fragment_edit){(uint32_t)fragments[i]->id, NULL, fragments[i]});
    struct manifest_parts parts = {.header = header,
                                   .indices = wire_new(arena, &pb__index_section__descriptor),
                                   .base = &(struct fragments){0},
                                   .edits = &edits};
    const struct manifest *manifest;
    bytes_list file = {0};
    struct error err;
    ck_assert_msg(manifest_build(arena, &parts, NULL, &manifest, &file, &err) == STATUS_OK, "%s",
                  err.message);
    return (struct landing_version){manifest_give(arena, manifest), transaction_of(arena, sketch)};
}

START_TEST(each_history_gets_its_verdict)
{
    struct arena *arena = arena_new();
    struct landing_facts facts = {build(arena, &cases[_i].ours), build(arena, &cases[_i].later),
                                  build(arena, &cases[_i].parent)};
    enum landing found = landing_of(arena, &facts);
    arena_free(arena);
    ck_assert_msg(found == cases[_i].expected, "%s: expected %d, found %d", cases[_i].name,
                  cases[_i].expected, found);
}
END_TEST

void unit_register(TCase *tests)
{
    tcase_add_loop_test(tests, each_history_gets_its_verdict, 0, ARRAY_LEN(cases));
}
