/* A field id keeps its meaning, and a new field is one that Lance can read. */
#include "core/commit/checks/admit.h"
#include "core/commit/checks/judge.h"
#include "core/schema/semantic.h"
#include "core/schema/storable.h"
#include "core/schema/validate.h"

#include <assert.h>
#include <inttypes.h>

struct schema_effect judge_schema_effect(struct draft *draft)
{
    assert(draft->head != NULL);
    struct schema_effect effect = {0};
    const struct schema *before = draft->head->schema;
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const struct field *earlier = schema_by_id(before, field->id);
        bool under_new = field->parent != NULL && schema_by_id(before, field->parent->id) == NULL;
        effect.tightens |=
            !field->pb->nullable && (earlier != NULL ? earlier->pb->nullable : !under_new);
    }
    for (size_t i = 0; i < before->count; i++)
        effect.rewrites |= schema_by_id(draft->schema, before->fields[i]->id) == NULL;
    return effect;
}

/* Lance turns a version 1 blob column into version 2 when the first such file arrives. */
static bool is_promoted_blob(const struct draft *draft, const struct field *field)
{
    const struct field *earlier =
        field == NULL ? NULL : schema_by_id(draft->head->schema, field->id);
    return draft->request->staged != NULL && earlier != NULL && field_blob_version(earlier) == 1 &&
           field_blob_version(field) == 2;
}

static enum status check_encoding(struct draft *draft, const struct field *earlier,
                                  const struct field *field, struct error *err)
{
    const Pb__Entry *entry = entries_find(ENTRIES(field->pb, metadata), KEY_OUTPUT_ENCODING);
    if (entry == NULL || !draft_is_semantic(draft))
        return STATUS_OK;
    /* A later release may know an encoding that we do not, so only setting one is checked. */
    struct bytes value = wire_bytes(entry->value);
    if (earlier != NULL && value.len > 0 && field_same_type(draft->arena, earlier, field, true) &&
        bytes_equal(value, entries_value(ENTRIES(earlier->pb, metadata), KEY_OUTPUT_ENCODING)))
        return STATUS_OK;
    return semantic_check_encoding(draft->arena, field, bytes_to_text(draft->arena, value), err);
}

static bool is_lance_own(const Pb__Extension *extension)
{
    return extension == NULL || text_equal(extension->name, "arrow.json") ||
           text_equal(extension->name, "lance.json") ||
           text_equal(extension->name, "lance.blob.v2");
}

static enum status check_identity(struct draft *draft, const struct field *earlier,
                                  const struct field *field, struct error *err)
{
    const Pb__Extension *from = field_extension(draft->arena, earlier);
    const Pb__Extension *to = field_extension(draft->arena, field);
    if (extension_equal(from, to))
        return STATUS_OK;
    /* To Lance, json and blob are types, and a cast may change a type. */
    bool is_cast = earlier->id != field->id;
    struct comparison comparison = admit_comparison(draft, NULL);
    if ((is_cast && is_lance_own(from) && is_lance_own(to)) ||
        compat_converts(&comparison, field, from, to))
        return field_check_extension(draft->arena, field, err);
    return error_in_field(err, STATUS_EXTENSION_MISMATCH, field->path,
                          "it has %s, and this commit would give it %s; keep the identity, or "
                          "declare the change in \"conversions\"",
                          extension_describe(draft->arena, from),
                          extension_describe(draft->arena, to));
}

static enum status check_primary_key(struct draft *draft, const struct field *earlier,
                                     const struct field *field, struct error *err)
{
    if (draft->request->staged == NULL && field->pb->primary_key &&
        (field->pb->nullable || field->child_count > 0))
        return error_in_field(err, STATUS_INVALID, field->path,
                              "a primary key must be non-nullable and have no children");
    if (earlier == NULL || (earlier->pb->primary_key == field->pb->primary_key &&
                            earlier->pb->primary_key_position == field->pb->primary_key_position))
        return STATUS_OK;
    for (size_t i = 0; i < draft->head->schema->count; i++) {
        if (draft->head->schema->fields[i]->pb->primary_key)
            return error_in_field(err, STATUS_INVALID, field->path,
                                  "the table's primary key cannot change once it is set");
    }
    return STATUS_OK;
}

static enum status check_tightening(const struct draft *draft, const struct field *field,
                                    struct error *err)
{
    const struct commit_request *request = draft->request;
    if (request->staged != NULL || draft->head->fragments.totals.count == 0 ||
        (request->nulls_checked && draft->read_version != 0))
        return STATUS_OK;
    return error_in_field(
        err, STATUS_SCHEMA_MISMATCH, field->path,
        "one null in a non-nullable column breaks every scan, and the daemon reads "
        "no values; check that it has none, then send \"nulls_checked\": true with "
        "the version that you checked as read_version");
}

static bool same_ids_below(const struct field *earlier, const struct field *field)
{
    for (size_t i = 0; earlier->child_count == field->child_count && i < field->child_count; i++) {
        if (earlier->children[i]->id != field->children[i]->id ||
            !same_ids_below(earlier->children[i], field->children[i]))
            return false;
    }
    return earlier->child_count == field->child_count;
}

/* A map's key is whichever part of its entries comes first. */
static bool swaps_key_and_value(const struct field *earlier, const struct field *field)
{
    return earlier->child_count == 2 && field->child_count == 2 &&
           (earlier->children[0]->id == field->children[1]->id ||
            earlier->children[1]->id == field->children[0]->id);
}

/* A schema that was built afresh numbers its fields from 0. If it leaves a column out, each later
 * name slides onto the id before it, which reads as a chain of renames that ends in a drop. */
static enum status check_name_not_taken_over(struct draft *draft, const struct field *earlier,
                                             const struct field *field, struct error *err)
{
    const struct field *owner = schema_by_path(
        draft->head->schema, schema_child_path(draft->arena, earlier->parent, field->pb->name));
    if (owner == NULL || schema_by_id(draft->schema, owner->id) != NULL ||
        draft->request->column_edits.count > 0)
        return STATUS_OK;
    /* Two columns may swap names while one of them is cast, and so gets a new id. */
    const struct field *successor = schema_by_path(
        draft->schema, schema_child_path(draft->arena, field->parent, earlier->pb->name));
    if (successor != NULL && schema_by_id(draft->head->schema, successor->id) == NULL)
        return STATUS_OK;
    return error_in_field(
        err, STATUS_SCHEMA_MISMATCH, field->path,
        "its id is %" PRId32 ", but the schema gives it %" PRId32
        ", so it would return the values of \"%s\". Take the ids from the table's "
        "schema; if this is meant, drop the column first and then rename the other",
        owner->id, field->id, earlier->path);
}

/* Lance has evidently written such a field if it stages a manifest with new files. */
static enum status check_storable(struct draft *draft, const struct field *field, struct error *err)
{
    enum data_version format = draft_data_version(draft);
    TRY(storable_check_readable(draft->arena, field, format, err));
    if (draft->request->staged != NULL && draft->edits.count > 0)
        return STATUS_OK;
    return storable_check_writable(draft->arena, field, format, err);
}

/* A field that stays is refused only for a fault that this commit gives it. */
static enum status check_still_storable(struct draft *draft, const struct field *earlier,
                                        const struct field *field, struct error *err)
{
    bool is_same = text_equal(earlier->pb->name, field->pb->name) &&
                   earlier->pb->nullable == field->pb->nullable &&
                   earlier->child_count == field->child_count &&
                   entries_equal(ENTRIES(earlier->pb, metadata), ENTRIES(field->pb, metadata));
    struct error ignored;
    if (is_same || check_storable(draft, earlier, &ignored) != STATUS_OK)
        return STATUS_OK;
    return check_storable(draft, field, err);
}

static enum status check_surviving(struct draft *draft, const struct field *earlier,
                                   const struct field *field, struct error *err)
{
    struct arena *arena = draft->arena;
    bool renamed = !text_equal(earlier->pb->name, field->pb->name);
    if (earlier->pb->parent_id != field->pb->parent_id ||
        (renamed && draft->operation == OPERATION_MERGE && draft->request->staged == NULL))
        return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                              "its id, %" PRId32 ", belongs to \"%s\"; a new field needs a new id, "
                              "and a rename needs a project",
                              field->id, earlier->path);
    if (is_promoted_blob(draft, field))
        return STATUS_OK;
    if (!field_same_type(arena, earlier, field, draft_is_semantic(draft)) ||
        field_blob_version(earlier) != field_blob_version(field))
        return error_in_field(
            err, STATUS_TYPE_MISMATCH, field->path,
            "the table has type %s, but the commit has %s under the same id; a cast "
            "is a merge that writes the column under a new id",
            earlier->pb->logical_type, field->pb->logical_type);
    if (field_is_one_column(earlier) != field_is_one_column(field) ||
        (field_is_one_column(field) && !same_ids_below(earlier, field)))
        return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                              "this would change how its stored columns are read: a struct keeps "
                              "some child, and a packed one all, in their order");
    if (earlier->child_count != field->child_count ||
        field_is_marked_packed(earlier) != field_is_marked_packed(field))
        TRY(field_check_type(arena, field, draft_data_version(draft), err));
    if (field->parent != NULL && text_equal(field->parent->pb->logical_type, "map")) {
        TRY(field_check_type(arena, field->parent, DATA_2_2, err));
        if (swaps_key_and_value(earlier, field))
            return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                                  "this would read its map's keys as values; keep their order");
    }
    if (renamed) {
        TRY(field_check_name(field, err));
        TRY(check_name_not_taken_over(draft, earlier, field, err));
    }
    if (earlier->pb->nullable && !field->pb->nullable)
        TRY(check_tightening(draft, field, err));
    TRY(check_identity(draft, earlier, field, err));
    TRY(check_primary_key(draft, earlier, field, err));
    TRY(check_still_storable(draft, earlier, field, err));
    return check_encoding(draft, earlier, field, err);
}

static enum status check_new_id(struct draft *draft, const struct field *field, struct error *err)
{
    bool afresh = draft_starts_afresh(draft);
    if (draft->head == NULL || (afresh && draft->head->header->field_counter_case == 0))
        return STATUS_OK;
    if (!afresh && !draft_does(draft, EFFECT_ADDS_COLUMNS) &&
        !is_promoted_blob(draft, field->parent))
        return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                              "the table has no such field, and only a merge adds one");
    int32_t largest = manifest_max_field_id(draft->head);
    if (field->id > largest)
        return STATUS_OK;
    if (draft->since.count > 0)
        return error_conflict(err, draft->head->version, true,
                              "the id %" PRId32 " of the new field \"%s\" is in use", field->id,
                              field->path);
    return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                          "its id, %" PRId32 ", must exceed %" PRId32
                          ", the largest in the schema or in a data file",
                          field->id, largest);
}

/* Whether a field that an overwrite declares again had its fault before, in the same format. */
static bool inherits_fault(struct draft *draft, const struct field *namesake,
                           const struct field *field)
{
    struct error had, has;
    return namesake != NULL && draft_data_version(draft) == draft->head->data_version &&
           field_same_type(draft->arena, namesake, field, true) &&
           check_storable(draft, namesake, &had) != STATUS_OK &&
           check_storable(draft, field, &has) != STATUS_OK && text_equal(had.message, has.message);
}

static enum status check_new(struct draft *draft, const struct field *field, struct error *err)
{
    TRY(check_new_id(draft, field, err));
    TRY(field_check_type(draft->arena, field, draft_data_version(draft), err));
    TRY(field_check_name(field, err));
    TRY(check_primary_key(draft, NULL, field, err));
    const struct field *namesake =
        draft->head == NULL ? NULL : schema_by_path(draft->head->schema, field->path);
    bool is_cast = namesake != NULL && !draft_starts_afresh(draft) &&
                   !schema_by_id(draft->schema, namesake->id);
    if (is_cast)
        TRY(check_identity(draft, namesake, field, err));
    /* What Lance itself wrote stays writable, whatever its extension. */
    if (namesake == NULL || !field_same_type(draft->arena, namesake, field, true) ||
        !extension_equal(field_extension(draft->arena, namesake),
                         field_extension(draft->arena, field)))
        TRY(field_check_extension(draft->arena, field, err));
    if (!inherits_fault(draft, namesake, field))
        TRY(check_storable(draft, field, err));
    return check_encoding(draft, namesake, field, err);
}

enum status judge_schema(struct draft *draft, struct error *err)
{
    bool changes_format = draft->head != NULL && draft_starts_afresh(draft) &&
                          draft_data_version(draft) != draft->head->data_version;
    if (draft->judged == draft->schema || (draft->head != NULL && !changes_format &&
                                           schema_equal(draft->head->schema, draft->schema)))
        return STATUS_OK;
    TRY(schema_check_distinct_names(draft->schema, err));
    bool afresh = draft->head == NULL || draft_starts_afresh(draft);
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const struct field *earlier = afresh ? NULL : schema_by_id(draft->head->schema, field->id);
        TRY(earlier != NULL ? check_surviving(draft, earlier, field, err)
                            : check_new(draft, field, err));
    }
    draft->judged = draft->schema;
    return STATUS_OK;
}
