#include "api/fragment_json.h"

#include "core/format/deletion.h"
#include "core/format/fragments.h"

int32_t *ids_from_json(struct json_at at, int32_t min, size_t *count)
{
    *count = json_count(&at);
    int32_t *ids = NEW_ARRAY(at.reader->arena, int32_t, *count);
    for (size_t i = 0; i < *count; i++)
        ids[i] = (int32_t)json_read_i64(json_item(&at, i), min, INT32_MAX);
    return ids;
}

/* pylance lists every feature that a fragment could use; we take those that are unused. */
static void refuse_if_used(const struct json_at *object, const char *key, const char *feature)
{
    struct json_at at = json_member(object, key);
    bool empty = at.value == NULL || (json_is_array(at.value) && json_array_size(at.value) == 0) ||
                 (json_is_object(at.value) && json_object_size(at.value) == 0);
    if (!empty)
        json_refuse(&at, "lance-commitd does not support %s", feature);
}

static char *read_path(struct json_at at)
{
    char *path = json_read_text(at);
    return path == NULL ? "" : path;
}

Pb__DataFile *data_file_from_json(const struct json_at *at)
{
    Pb__DataFile *file = wire_new(at->reader->arena, &pb__data_file__descriptor);
    if (json_is_string(at->value)) {
        file->path = read_path(*at);
        return file;
    }
    /* file_metadata_size_bytes is a hint to readers, which work as well without it. */
    json_only(at,
              "path fields column_indices file_major_version file_minor_version file_size_bytes "
              "base_id file_metadata_size_bytes");
    file->path = read_path(json_need(at, "path"));
    file->fields = ids_from_json(json_member(at, "fields"), FIELD_TOMBSTONE, &file->n_fields);
    file->column_indices =
        ids_from_json(json_member(at, "column_indices"), -1, &file->n_column_indices);
    file->major_version =
        (uint32_t)json_read_u64(json_member(at, "file_major_version"), UINT16_MAX);
    file->minor_version =
        (uint32_t)json_read_u64(json_member(at, "file_minor_version"), UINT16_MAX);
    file->size_bytes = json_read_u64(json_member(at, "file_size_bytes"), UINT64_MAX);
    if (json_member(at, "base_id").value != NULL) {
        file->base_case = PB__DATA_FILE__BASE_BASE_ID;
        file->base_id = (uint32_t)json_read_u64(json_member(at, "base_id"), UINT32_MAX);
    }
    return file;
}

static Pb__DeletionFile *read_deletion_file(struct json_at at)
{
    if (json_members(&at) == NULL)
        return NULL;
    json_only(&at, "read_version id file_type num_deleted_rows base_id path inline");
    refuse_if_used(&at, "path", "deletion files under other names");
    refuse_if_used(&at, "inline", "inline deletions");
    Pb__DeletionFile *file = wire_new(at.reader->arena, &pb__deletion_file__descriptor);
    struct json_at type_at = json_need(&at, "file_type");
    const char *type = json_read_text(type_at);
    if (type != NULL && !text_equal(type, "array") && !text_equal(type, "bitmap"))
        json_refuse(&type_at, "expected \"array\" or \"bitmap\", found \"%.50s\"", type);
    file->file_type = type != NULL && text_equal(type, "bitmap") ? DELETION_BITMAP : DELETION_ARROW;
    file->read_version = json_read_u64(json_need(&at, "read_version"), UINT64_MAX);
    file->id = json_read_u64(json_need(&at, "id"), UINT64_MAX);
    file->deleted_rows = json_read_u64(json_member(&at, "num_deleted_rows"), UINT32_MAX);
    if (json_member(&at, "base_id").value != NULL) {
        file->base_case = PB__DELETION_FILE__BASE_BASE_ID;
        file->base_id = (uint32_t)json_read_u64(json_member(&at, "base_id"), UINT32_MAX);
    }
    return file;
}

/* pylance spells the key with a capital for row ids and without for versions. */
static ProtobufCBinaryData read_sequence(struct json_at at)
{
    json_only(&at, "Inline inline");
    struct json_at capital = json_member(&at, "Inline");
    return wire_data(json_read_bytes(capital.value != NULL ? capital : json_member(&at, "inline")));
}

static Pb__Fragment *read_fragment_object(struct json_at at, bool need_id)
{
    struct arena *arena = at.reader->arena;
    Pb__Fragment *fragment = wire_new(arena, &pb__fragment__descriptor);
    json_only(&at, "id files physical_rows deletion_file row_id_meta created_at_version_meta "
                   "last_updated_at_version_meta overlays clustering_id metadata");
    refuse_if_used(&at, "overlays", "data overlays");
    refuse_if_used(&at, "clustering_id", "clustering");
    refuse_if_used(&at, "metadata", "fragment metadata");
    fragment->id =
        json_read_u64(need_id ? json_need(&at, "id") : json_member(&at, "id"), UINT32_MAX);
    struct json_at files = json_need(&at, "files");
    fragment->n_files = json_count(&files);
    fragment->files = NEW_ARRAY(arena, Pb__DataFile *, fragment->n_files);
    for (size_t i = 0; i < fragment->n_files; i++) {
        struct json_at file = json_item(&files, i);
        fragment->files[i] = data_file_from_json(&file);
    }
    fragment->physical_rows = json_read_u64(json_member(&at, "physical_rows"), UINT32_MAX);
    fragment->deletion_file = read_deletion_file(json_member(&at, "deletion_file"));
    fragment->row_ids = read_sequence(json_member(&at, "row_id_meta"));
    fragment->created_at = read_sequence(json_member(&at, "created_at_version_meta"));
    fragment->updated_at = read_sequence(json_member(&at, "last_updated_at_version_meta"));
    return fragment;
}

/* Older releases of pylance give the JSON as text. */
static Pb__Fragment *read_fragment(struct json_at at, bool need_id)
{
    if (!json_is_string(at.value))
        return read_fragment_object(at, need_id);
    struct arena *scratch = arena_new();
    struct error fault;
    if (json_parse(scratch, bytes_of_text(json_string_value(at.value)), &at.value, &fault) !=
        STATUS_OK)
        json_refuse(&at, "expected a fragment, found a string; file names go in \"files\"");
    Pb__Fragment *fragment = read_fragment_object(at, need_id);
    arena_free(scratch);
    return fragment;
}

Pb__Fragment **fragments_from_json(struct json_at at, bool need_ids, size_t *count)
{
    size_t listed = json_count(&at);
    Pb__Fragment **fragments = NEW_ARRAY(at.reader->arena, Pb__Fragment *, listed);
    for (*count = 0; *count < listed && json_status(&at) == STATUS_OK; ++*count)
        fragments[*count] = read_fragment(json_item(&at, *count), need_ids);
    return fragments;
}

void fragments_add_files(struct json_at at, Pb__Fragment ***fragments, size_t *count)
{
    struct arena *arena = at.reader->arena;
    size_t listed = json_count(&at);
    Pb__Fragment **all = NEW_ARRAY(arena, Pb__Fragment *, *count + listed);
    for (size_t i = 0; i < *count; i++)
        all[i] = (*fragments)[i];
    for (size_t i = 0; i < listed && json_status(&at) == STATUS_OK; i++) {
        struct json_at name = json_item(&at, i);
        Pb__Fragment *fragment = all[(*count)++] = wire_new(arena, &pb__fragment__descriptor);
        fragment->n_files = 1;
        fragment->files = NEW(arena, Pb__DataFile *);
        fragment->files[0] = data_file_from_json(&name);
    }
    *fragments = all;
}

json_t *ids_to_json(const int32_t *ids, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(ids[i]));
    return array;
}

static json_t *known(uint64_t value)
{
    return value == 0 ? json_null() : json_u64(value);
}

static json_t *sequence_to_json(const char *key, ProtobufCBinaryData sequence)
{
    if (sequence.len == 0)
        return json_null();
    json_t *bytes = json_array();
    for (size_t i = 0; i < sequence.len; i++)
        json_array_append_new(bytes, json_integer(sequence.data[i]));
    return json_pack("{s:o}", key, bytes);
}

static json_t *data_file_to_json(const Pb__DataFile *file)
{
    return json_pack("{s:s, s:o, s:o, s:I, s:I, s:o, s:o?}", "path", file->path, "fields",
                     ids_to_json(file->fields, file->n_fields), "column_indices",
                     ids_to_json(file->column_indices, file->n_column_indices),
                     "file_major_version", (json_int_t)file->major_version, "file_minor_version",
                     (json_int_t)file->minor_version, "file_size_bytes", known(file->size_bytes),
                     "base_id", file->base_case != 0 ? json_u64(file->base_id) : NULL);
}

static json_t *deletion_file_to_json(const Pb__DeletionFile *file)
{
    if (file == NULL)
        return json_null();
    return json_pack("{s:o, s:o, s:s, s:o, s:o?}", "read_version", json_u64(file->read_version),
                     "id", json_u64(file->id), "file_type",
                     file->file_type == DELETION_BITMAP ? "bitmap" : "array", "num_deleted_rows",
                     json_u64(file->deleted_rows), "base_id",
                     file->base_case != 0 ? json_u64(file->base_id) : NULL);
}

json_t *fragment_to_json(const Pb__Fragment *fragment)
{
    json_t *files = json_array();
    for (size_t i = 0; i < fragment->n_files; i++)
        json_array_append_new(files, data_file_to_json(fragment->files[i]));
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "id", json_u64(fragment->id), "files",
                     files, "physical_rows", json_u64(fragment->physical_rows), "deletion_file",
                     deletion_file_to_json(fragment->deletion_file), "row_id_meta",
                     sequence_to_json("Inline", fragment->row_ids), "created_at_version_meta",
                     sequence_to_json("inline", fragment->created_at),
                     "last_updated_at_version_meta",
                     sequence_to_json("inline", fragment->updated_at));
}
