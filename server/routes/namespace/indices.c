/* The routes for indices. They tell what the manifest records, and open no index file. */
#include "core/commit/indices.h"
#include "core/format/rowset.h"
#include "server/base/system.h"
#include "server/routes/namespace/protocol.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

text_list protocol_index_names(struct arena *arena, const struct manifest *manifest)
{
    text_list all = {0}, names = {0};
    for (size_t i = 0; i < manifest->indices->n_indices; i++) {
        const char *name = manifest->indices->indices[i]->name;
        if (text_after(name, "__lance_") == NULL)
            LIST_PUSH(arena, &all, name);
    }
    if (all.count > 0)
        qsort(all.items, all.count, sizeof(*all.items), compare_names);
    for (size_t i = 0; i < all.count; i++) {
        if (i == 0 || !text_equal(all.items[i], all.items[i - 1]))
            LIST_PUSH(arena, &names, all.items[i]);
    }
    return names;
}

/* The segments of one name, taken together. */
struct index_summary {
    const Pb__Index *first;
    uint64_t segments, bytes, indexed_rows, unindexed_rows;
    bool knows_bytes, knows_rows;
};

static enum status summarize(struct arena *arena, const struct manifest *manifest, const char *name,
                             struct index_summary *out, struct error *err)
{
    *out = (struct index_summary){.knows_bytes = true,
                                  .knows_rows = manifest_is_trusted(manifest) &&
                                                !manifest->fragments.totals.has_unknown_counts};
    rowset *covered = rowset_new(arena);
    for (size_t i = 0; i < manifest->indices->n_indices; i++) {
        const Pb__Index *index = manifest->indices->indices[i];
        /* Until a deferred remap has run, only its own index file says what the others cover. */
        out->knows_rows &= !text_equal(index->name, REUSE_INDEX_NAME);
        if (!text_equal(index->name, name))
            continue;
        if (out->segments++ == 0)
            out->first = index;
        out->knows_bytes &= index->n_files > 0;
        for (size_t j = 0; j < index->n_files; j++)
            out->bytes += index->files[j]->size_bytes;
        out->knows_rows &= index->fragment_bitmap.len > 0;
        if (index->fragment_bitmap.len == 0)
            continue;
        rowset *fragments = NULL;
        if (rowset_decode(arena, wire_bytes(index->fragment_bitmap), &fragments, err) != STATUS_OK)
            return error_wrap(err, STATUS_DAMAGED, "the fragments of index \"%s\"", name);
        roaring_bitmap_or_inplace(covered, fragments);
    }
    struct fragment_cursor cursor = fragments_from(&manifest->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        bool indexed = roaring_bitmap_contains(covered, entry->id);
        *(indexed ? &out->indexed_rows : &out->unindexed_rows) +=
            entry->physical_rows - entry->deleted_rows;
    }
    if (out->first != NULL)
        return STATUS_OK;
    error_set(err, STATUS_INDEX_NOT_FOUND, "there is no index \"%.200s\"", name);
    return STATUS_INDEX_NOT_FOUND;
}

/* The fields of Lance's VectorIndexDetails. Their presence says all that is needed here. */
enum { VECTOR_METRIC = 1, VECTOR_HNSW = 3, VECTOR_PQ = 4, VECTOR_SQ = 5, VECTOR_RQ = 6 };

struct index_kind {
    const char *type;     /* such as BTree, from /lance.table.BTreeIndexDetails; or IVF_HNSW_SQ */
    const char *distance; /* of a vector index, or NULL */
};

static struct index_kind kind_of(struct arena *arena, const Pb__Index *index)
{
    static const char *const distances[] = {"l2", "cosine", "dot", "hamming"};
    const char *dot = index->details == NULL ? NULL : strrchr(index->details->type_url, '.');
    if (dot == NULL || !text_ends_with(dot, "IndexDetails"))
        return (struct index_kind){.type = "Unknown"};
    const char *name = arena_strndup(arena, dot + 1, strlen(dot + 1) - strlen("IndexDetails"));
    struct bytes rest = wire_bytes(index->details->value);
    /* Older releases recorded nothing about a vector index in the manifest. */
    if (!text_equal(name, "Vector") || rest.len == 0)
        return (struct index_kind){.type = name};

    const char *graph = "", *compression = "FLAT";
    uint64_t metric = 0;
    for (struct wire_field field; wire_next(&rest, &field);) {
        if (field.number == VECTOR_METRIC && field.type == WIRE_VARINT)
            metric = field.value;
        else if (field.number == VECTOR_HNSW)
            graph = "HNSW_";
        else if (field.number >= VECTOR_PQ && field.number <= VECTOR_RQ)
            compression = field.number == VECTOR_PQ   ? "PQ"
                          : field.number == VECTOR_SQ ? "SQ"
                                                      : "RQ";
    }
    if (rest.len > 0)
        return (struct index_kind){.type = name};
    return (struct index_kind){arena_printf(arena, "IVF_%s%s", graph, compression),
                               metric < ARRAY_LEN(distances) ? distances[metric] : NULL};
}

static json_t *summary_to_json(struct arena *arena, const struct index_summary *summary,
                               const char *segments_key)
{
    json_t *json =
        json_pack("{s:o, s:o}", "index_type", json_text(kind_of(arena, summary->first).type),
                  segments_key, json_u64(summary->segments));
    if (summary->knows_rows) {
        json_object_set_new(json, "num_indexed_rows", json_u64(summary->indexed_rows));
        json_object_set_new(json, "num_unindexed_rows", json_u64(summary->unindexed_rows));
    }
    return json;
}

static json_t *index_to_json(struct arena *arena, const struct schema *schema,
                             const struct index_summary *summary)
{
    const Pb__Index *index = summary->first;
    json_t *json = summary_to_json(arena, summary, "num_segments"), *columns = json_array();
    for (size_t i = 0; i < index->n_fields; i++) {
        const struct field *field = schema_by_id(schema, index->fields[i]);
        if (field != NULL)
            json_array_append_new(columns, json_text(field->path));
    }
    bool has_uuid = index->uuid != NULL && index->uuid->bytes.len == 16;
    json_object_set_new(json, "index_name", json_text(index->name));
    json_object_set_new(json, "index_uuid",
                        json_text(has_uuid ? uuid_format(arena, index->uuid->bytes.data) : ""));
    json_object_set_new(json, "columns", columns);
    json_object_set_new(json, "status", json_string("SUCCEEDED"));
    if (index->details != NULL)
        json_object_set_new(json, "type_url", json_text(index->details->type_url));
    if (summary->knows_bytes)
        json_object_set_new(json, "size_bytes", json_u64(summary->bytes));
    if (index->versioned_case == PB__INDEX__VERSIONED_INDEX_VERSION)
        json_object_set_new(json, "index_version", json_integer(index->index_version));
    if (index->dated_case == PB__INDEX__DATED_CREATED_AT_MS &&
        index->created_at_ms < INT64_MAX / NS_PER_MS)
        json_object_set_new(json, "created_at",
                            json_time((int64_t)index->created_at_ms * NS_PER_MS));
    return json;
}

static enum status read_version(struct request *request, const struct json_at *body,
                                const struct manifest **out, struct error *err)
{
    const char *branch = protocol_branch(json_member(body, "branch"));
    uint64_t version = json_read_u64(json_member(body, "version"), INT64_MAX);
    TRY(json_status(body));
    return protocol_snapshot(request, branch, version, out, err);
}

static enum status handle_list(struct request *request, struct error *err)
{
    struct arena *arena = request->arena;
    struct json_reader reader;
    struct json_at body;
    struct page page;
    const struct manifest *manifest = NULL;
    TRY(protocol_body(request, "version branch page_token limit", &reader, &body, err));
    TRY(protocol_page(request, &body, &page, err));
    TRY(read_version(request, &body, &manifest, err));

    text_list names = protocol_index_names(arena, manifest);
    size_t first = 0;
    while (page.token != NULL && first < names.count && strcmp(names.items[first], page.token) <= 0)
        first++;
    size_t count = MIN(names.count - first, page.limit);
    struct index_summary *summaries = NEW_ARRAY(arena, struct index_summary, count);
    for (size_t i = 0; i < count; i++)
        TRY(summarize(arena, manifest, names.items[first + i], &summaries[i], err));
    json_t *indexes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(indexes, index_to_json(arena, manifest->schema, &summaries[i]));
    return protocol_reply_page(request, "indexes", indexes,
                               first + count < names.count ? names.items[first + count - 1] : NULL);
}

static enum status handle_stats(struct request *request, struct error *err)
{
    struct json_reader reader;
    struct json_at body;
    const struct manifest *manifest = NULL;
    struct index_summary summary;
    TRY(protocol_body(request, "version branch index_name", &reader, &body, err));
    TRY(read_version(request, &body, &manifest, err));
    TRY(summarize(request->arena, manifest, request_segment(request, "index_name"), &summary, err));
    json_t *reply = summary_to_json(request->arena, &summary, "num_indices");
    const char *distance = kind_of(request->arena, summary.first).distance;
    if (distance != NULL)
        json_object_set_new(reply, "distance_type", json_string(distance));
    return reply_json(request, 200, reply);
}

static enum status handle_drop(struct request *request, struct error *err)
{
    const char *branch;
    TRY(protocol_query_branch(request, &branch, err));
    struct commit_job *job = job_for_request(request, branch);
    request_begin(request->arena, &job->request, OPERATION_DROP_INDEX);
    job->request.index_name = request_segment(request, "index_name");
    return protocol_commit(request, job);
}

const struct route index_routes[] = {
    {"POST", "/v1/table/{id}/index/list", SCOPE_TABLE, ROLE_READ, handle_list,
     .query = "page_token limit"},
    {"POST", "/v1/table/{id}/index/{index_name}/stats", SCOPE_TABLE, ROLE_READ, handle_stats,
     .query = ""},
    {"POST", "/v1/table/{id}/index/{index_name}/drop", SCOPE_TABLE, ROLE_WRITE, handle_drop,
     .query = "branch"},
    {0},
};
