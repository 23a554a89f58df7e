#include "api/index_json.h"

#include "api/fragment_json.h"
#include "api/rows_json.h"
#include "core/format/features.h"
#include "core/wire/wire.h"

/* A damaged bitmap could name billions. */
enum { listed_fragments_max = 4 << 20 };

static Pb__Uuid *read_uuid(struct json_at at)
{
    Pb__Uuid *uuid = wire_new(at.reader->arena, &pb__uuid__descriptor);
    uuid->bytes = (ProtobufCBinaryData){16, arena_alloc(at.reader->arena, 16, 1)};
    const char *text = json_read_text(at);
    if (text != NULL && !uuid_parse(text, uuid->bytes.data))
        json_refuse(&at, "expected a UUID, found \"%.50s\"", text);
    return uuid;
}

static Pb__Details *read_details(struct json_at at)
{
    if (json_members(&at) == NULL)
        return NULL;
    json_only(&at, "type_url value");
    Pb__Details *details = wire_new(at.reader->arena, &pb__details__descriptor);
    details->type_url = json_read_text(json_need(&at, "type_url"));
    details->value = wire_data(json_read_bytes(json_member(&at, "value")));
    return details;
}

static Pb__IndexFile **read_files(struct json_at at, size_t *count)
{
    *count = json_count(&at);
    Pb__IndexFile **files = NEW_ARRAY(at.reader->arena, Pb__IndexFile *, *count);
    for (size_t i = 0; i < *count; i++) {
        struct json_at item = json_item(&at, i);
        json_only(&item, "path size_bytes");
        files[i] = wire_new(at.reader->arena, &pb__index_file__descriptor);
        files[i]->path = json_read_text(json_need(&item, "path"));
        files[i]->size_bytes = json_read_u64(json_member(&item, "size_bytes"), UINT64_MAX);
    }
    return files;
}

Pb__Index *index_from_json(struct json_at at, uint64_t read_version)
{
    struct arena *arena = at.reader->arena;
    json_only(&at,
              "uuid name fields fragment_ids dataset_version index_version index_details files "
              "created_at base_id covering_fields holds_addresses");
    Pb__Index *index = wire_new(arena, &pb__index__descriptor);
    index->uuid = read_uuid(json_need(&at, "uuid"));
    index->name = json_read_text(json_need(&at, "name"));
    index->fields = ids_from_json(json_need(&at, "fields"), 0, &index->n_fields);
    index->covering_fields =
        ids_from_json(json_member(&at, "covering_fields"), 0, &index->n_covering_fields);
    struct json_at covered_at = json_need(&at, "fragment_ids"),
                   built = json_member(&at, "dataset_version");
    const rowset *covered = rows_from_json(&covered_at);
    if (covered == NULL)
        json_refuse(&covered_at, "expected the ids of the fragments that the index was built from");
    else
        index->fragment_bitmap = wire_data(rowset_encode(arena, covered));
    index->dataset_version = built.value == NULL ? read_version : json_read_u64(built, INT64_MAX);
    index->details = read_details(json_member(&at, "index_details"));
    index->files = read_files(json_member(&at, "files"), &index->n_files);
    index->versioned_case = PB__INDEX__VERSIONED_INDEX_VERSION;
    index->index_version = (int32_t)json_read_i64(json_member(&at, "index_version"), 0, INT32_MAX);
    if (json_member(&at, "created_at").value != NULL) {
        index->dated_case = PB__INDEX__DATED_CREATED_AT_MS;
        index->created_at_ms = json_read_u64(json_member(&at, "created_at"), (uint64_t)1 << 47);
    }
    if (json_member(&at, "base_id").value != NULL) {
        index->base_case = PB__INDEX__BASE_BASE_ID;
        index->base_id = (uint32_t)json_read_u64(json_member(&at, "base_id"), UINT32_MAX);
    }
    return index;
}

Pb__Index *index_reference_from_json(struct json_at at)
{
    Pb__Index *index = wire_new(at.reader->arena, &pb__index__descriptor);
    index->uuid = read_uuid(json_is_object(at.value) ? json_need(&at, "uuid") : at);
    return index;
}

Pb__RewrittenIndex *rewritten_index_from_json(struct json_at at)
{
    json_only(&at, "old_id new_id new_index_details new_index_version new_index_files");
    Pb__RewrittenIndex *rewritten = wire_new(at.reader->arena, &pb__rewritten_index__descriptor);
    rewritten->old_id = read_uuid(json_need(&at, "old_id"));
    rewritten->new_id = read_uuid(json_need(&at, "new_id"));
    rewritten->new_details = read_details(json_member(&at, "new_index_details"));
    rewritten->new_version =
        (uint32_t)json_read_u64(json_member(&at, "new_index_version"), INT32_MAX);
    rewritten->new_files = read_files(json_member(&at, "new_index_files"), &rewritten->n_new_files);
    return rewritten;
}

static json_t *coverage_to_json(struct arena *arena, const Pb__Index *index)
{
    rowset *covered;
    struct error ignored;
    if (rowset_decode(arena, wire_bytes(index->fragment_bitmap), &covered, &ignored) != STATUS_OK ||
        rowset_count(covered) > listed_fragments_max)
        return json_null();
    json_t *ids = json_array();
    const uint32_t *values = rowset_values(arena, covered);
    for (uint64_t i = 0, count = rowset_count(covered); i < count; i++)
        json_array_append_new(ids, json_integer(values[i]));
    return ids;
}

json_t *index_to_json(struct arena *arena, const Pb__Index *index)
{
    json_t *files = json_array(), *details = NULL;
    for (size_t i = 0; i < index->n_files; i++)
        json_array_append_new(files,
                              json_pack("{s:s, s:o}", "path", index->files[i]->path, "size_bytes",
                                        json_u64(index->files[i]->size_bytes)));
    if (index->details != NULL)
        details = json_pack("{s:s, s:o}", "type_url", index->details->type_url, "value",
                            json_base64(wire_bytes(index->details->value)));
    bool has_uuid = index->uuid != NULL && index->uuid->bytes.len == 16;
    return json_pack("{s:s?, s:s, s:o, s:o, s:o, s:i, s:o?, s:o, s:o?, s:o?, s:o, s:b}", "uuid",
                     has_uuid ? uuid_format(arena, index->uuid->bytes.data) : NULL, "name",
                     index->name, "fields", ids_to_json(index->fields, index->n_fields),
                     "fragment_ids", coverage_to_json(arena, index), "dataset_version",
                     json_u64(index->dataset_version), "index_version",
                     index->versioned_case != 0 ? index->index_version : 0, "index_details",
                     details, "files", files, "created_at",
                     index->dated_case != 0 ? json_u64(index->created_at_ms) : NULL, "base_id",
                     index->base_case != 0 ? json_u64(index->base_id) : NULL, "covering_fields",
                     ids_to_json(index->covering_fields, index->n_covering_fields),
                     "holds_addresses", features_index_holds_addresses(index));
}
