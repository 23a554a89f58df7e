#include "core/maintenance/soundness.h"

#include "core/commit/checks/admit.h"
#include "core/commit/checks/judge.h"
#include "core/format/features.h"
#include "core/format/fragment_data.h"
#include "core/format/row_ids.h"
#include "core/schema/compat.h"
#include "core/schema/semantic.h"
#include "core/schema/validate.h"

#include <inttypes.h>

bool soundness_is_fault(enum status status)
{
    return status == STATUS_DAMAGED || status == STATUS_INVALID || status == STATUS_NOT_FOUND ||
           status == STATUS_FILE_MISMATCH || status == STATUS_TYPE_MISMATCH ||
           status == STATUS_SCHEMA_MISMATCH;
}

uint64_t soundness_context(struct arena *arena, const struct manifest *version)
{
    const Pb__Manifest *header = version->header;
    Pb__Manifest context = PB__MANIFEST__INIT;
    context.fields = header->fields;
    context.n_fields = header->n_fields;
    context.base_paths = header->base_paths;
    context.n_base_paths = header->n_base_paths;
    context.usual_layouts = header->usual_layouts;
    context.n_usual_layouts = header->n_usual_layouts;
    context.data_format = header->data_format;
    context.writer_flags = header->writer_flags & (FLAG_STABLE_ROW_IDS | GUARD_SEMANTIC_TYPES);
    context.version = manifest_is_trusted(version);
    return bytes_hash(wire_pack(arena, &context));
}

enum status soundness_of_header(struct arena *arena, const struct manifest *version,
                                struct error *err)
{
    const Pb__Manifest *header = version->header;
    TRY(features_check_read(header, FEATURES_ALL, err));
    if (version->data_version == DATA_UNKNOWN ||
        version->fragments.totals.data_versions & 1U << DATA_UNKNOWN)
        return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                         "it has a data format that lance-commitd does not know");
    TRY(schema_check_distinct_names(version->schema, err));
    for (size_t i = 0; i < version->schema->count; i++) {
        struct logical_type type;
        TRY(field_type(arena, version->schema->fields[i], &type, err));
    }
    const struct fragment_entry *last = fragments_last(&version->fragments);
    if (last != NULL && header->fragment_counter_case != 0 && last->id > header->max_fragment_id)
        return error_set(err, STATUS_DAMAGED,
                         "it has fragment %" PRIu32 ", but max_fragment_id is %" PRIu32
                         ", so that id would be given again",
                         last->id, header->max_fragment_id);
    if (version->fragments.totals.has_deletions && !(header->reader_flags & FLAG_DELETIONS))
        return error_set(err, STATUS_DAMAGED, "it has deletion files, but not reader flag 1");
    return STATUS_OK;
}

/* The version as a draft that changes nothing, which is what the commit rules take. */
static struct draft *as_draft(const struct inspection *inspection)
{
    struct arena *arena = inspection->inputs->arena;
    struct commit_context context = {.inputs = inspection->inputs,
                                     .location = inspection->location,
                                     .head = inspection->version};
    struct draft draft = {.arena = arena,
                          .context = CLONE(arena, &context),
                          .head = inspection->version,
                          .header = *inspection->version->header,
                          .schema = inspection->version->schema};
    return CLONE(arena, &draft);
}

/* Names, nullability and extensions can change after a file is written. Types cannot. */
static enum status check_type(struct draft *draft, const Pb__DataFile *file,
                              const struct field *field, const struct field *stored,
                              struct error *err)
{
    struct arena *arena = draft->arena;
    bool semantic = draft_is_semantic(draft);
    for (; field != NULL && stored != NULL; field = field->parent, stored = stored->parent) {
        const char *found = field_layout(arena, stored), *wanted = field_layout(arena, field);
        bool alike = field_same_type(arena, field, stored, semantic);
        if (alike && semantic && field_blob_version(field) == 0) {
            wanted = semantic_noted_layout(file->layouts, file->n_layouts, field->id);
            wanted = wanted != NULL ? wanted : semantic_usual_layout(arena, &draft->header, field);
            alike = text_equal(found, wanted);
        }
        if (!alike)
            return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                                  "the manifest says %s, but the file has %s", wanted, found);
    }
    return STATUS_OK;
}

static enum status check_parts(struct draft *draft, const Pb__DataFile *file,
                               const struct field *field, const struct field *stored,
                               struct error *err)
{
    TRY(compat_part_count(field, stored, "the file", err));
    for (size_t i = 0; i < field->child_count; i++) {
        TRY(check_type(draft, file, field->children[i], stored->children[i], err));
        TRY(check_parts(draft, file, field->children[i], stored->children[i], err));
    }
    return STATUS_OK;
}

static enum status check_columns(struct draft *draft, const Pb__DataFile *file,
                                 const struct footer *footer, struct error *err)
{
    bool legacy = footer->version == DATA_0_1;
    if (!legacy && file->n_column_indices != file->n_fields)
        return error_set(err, STATUS_FILE_MISMATCH,
                         "it is listed with %zu fields and %zu column indices", file->n_fields,
                         file->n_column_indices);
    for (size_t i = 0; i < file->n_fields; i++) {
        const struct field *field = schema_by_id(draft->schema, file->fields[i]);
        if (field == NULL ||
            (!legacy && file->column_indices[i] == -1 && !field_is_one_column(field)))
            continue;
        if (!legacy && (size_t)file->column_indices[i] >= footer->column_count)
            return error_in_field(err, STATUS_FILE_MISMATCH, field->path,
                                  "the file has no column where it is said to be");
        const struct field *stored = legacy ? schema_by_id(footer->schema, field->id)
                                            : footer->columns[file->column_indices[i]];
        TRY(check_type(draft, file, field, stored, err));
        if (!legacy && field_is_packed(field))
            TRY(check_parts(draft, file, field, stored, err));
    }
    return STATUS_OK;
}

static enum status check_held_once(const struct inspection *inspection,
                                   const Pb__Fragment *fragment, const Pb__DataFile *file,
                                   const char *location, struct error *err)
{
    uint64_t *holder = map_get(inspection->holders, bytes_of_text(location));
    if (holder == NULL) {
        map_put(inspection->lasting, inspection->holders,
                bytes_copy(inspection->lasting, bytes_of_text(location)),
                CLONE(inspection->lasting, &fragment->id));
        return STATUS_OK;
    }
    const struct fragment_entry *entry = fragments_find(&inspection->version->fragments, *holder);
    Pb__Fragment *other;
    if (*holder != fragment->id && entry != NULL &&
        fragment_decode(inspection->inputs->arena, entry, &other, err) == STATUS_OK &&
        fragment_find_file(other, file) != NULL)
        return error_set(err, STATUS_DAMAGED,
                         "fragment %" PRIu64 " has it too, which doubles its rows", *holder);
    *holder = fragment->id;
    return STATUS_OK;
}

/* Fills in the fragment's rows where they are unknown. */
static enum status check_file(const struct inspection *inspection, struct draft *draft,
                              Pb__Fragment *fragment, const Pb__DataFile *file, struct error *err)
{
    const char *location;
    const struct input *found;
    TRY(path_of_data(draft->arena, inspection->location, &draft->header, file, &location, err));
    enum status status = inputs_footer(inspection->inputs, location, &found, err);
    if (status == STATUS_NOT_FOUND)
        return error_set(err, status, "it is missing");
    TRY(status);
    TRY(check_held_once(inspection, fragment, file, location, err));
    if (data_version_of(file->major_version, file->minor_version) != found->footer->version)
        return error_set(
            err, STATUS_FILE_MISMATCH, "it is of format %s, but is listed as %" PRIu32 ".%" PRIu32,
            data_version_name(found->footer->version), file->major_version, file->minor_version);
    TRY(admit_check_counts(fragment, file, found, err));
    fragment->physical_rows = found->footer->rows;
    return check_columns(draft, file, found->footer, err);
}

static enum status check_row_ids(const struct draft *draft, const Pb__Fragment *fragment,
                                 struct error *err)
{
    /* Lance can keep them in a file, which an unknown field then names. */
    if (!draft_has_stable_row_ids(draft) ||
        (fragment->row_ids.len == 0 && fragment->base.n_unknown_fields > 0))
        return STATUS_OK;
    run_list ids;
    if (row_ids_decode(draft->arena, wire_bytes(fragment->row_ids), fragment->physical_rows, &ids,
                       err) != STATUS_OK)
        return error_wrap(err, STATUS_DAMAGED, "its row ids");
    if (runs_length(&ids) != fragment->physical_rows)
        return error_set(err, STATUS_DAMAGED, "it has %" PRIu64 " rows, but %" PRIu64 " row ids",
                         fragment->physical_rows, runs_length(&ids));
    return STATUS_OK;
}

/* Lance before 0.8.15 recorded wrong counts. Its readers allow for that, but its validate() does
 * not. */
static enum status check_old_count(uint32_t id, const char *name, uint64_t recorded, uint64_t found,
                                   struct error *err)
{
    if (recorded == 0 || recorded == found)
        return STATUS_OK;
    return error_set(err, STATUS_DAMAGED,
                     "fragment %" PRIu32 ": %s is %" PRIu64 ", but its files say %" PRIu64
                     "; an old Lance miscounted, and any commit with Lance itself corrects it",
                     id, name, recorded, found);
}

enum status soundness_of_fragment(const struct inspection *inspection,
                                  const struct fragment_entry *entry, struct error *err)
{
    struct draft *draft = as_draft(inspection);
    Pb__Fragment *fragment;
    TRY(fragment_decode(draft->arena, entry, &fragment, err));
    uint64_t recorded_rows = fragment->physical_rows;
    if (!manifest_is_trusted(inspection->version))
        fragment->physical_rows = 0;
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < fragment->n_files; i++) {
        enum status status = check_file(inspection, draft, fragment, fragment->files[i], err);
        if (status != STATUS_OK && status != STATUS_NEEDS_INPUTS)
            return error_wrap(err, status, "fragment %" PRIu32 ": file \"%.200s\"", entry->id,
                              fragment->files[i]->path);
        GATHER(pending, status);
    }
    TRY(pending);
    if (judge_fragment_columns(draft, fragment, err) != STATUS_OK ||
        check_row_ids(draft, fragment, err) != STATUS_OK)
        return error_wrap(err, err->status, "fragment %" PRIu32, entry->id);
    const rowset *deleted;
    TRY(draft_deletions(draft, fragment, &deleted, err));
    TRY(check_old_count(entry->id, "physical_rows", recorded_rows, fragment->physical_rows, err));
    return check_old_count(entry->id, "num_deleted_rows", entry->deleted_rows,
                           rowset_count(deleted), err);
}

struct coverage_check soundness_coverage_begin(struct arena *arena, const struct manifest *version)
{
    return (struct coverage_check){arena, version, INDEX_LIST(arena, version->indices), {0}};
}

static enum status check_disjoint(struct coverage_check *check, const Pb__Index *index,
                                  const rowset *covered, struct error *err)
{
    rowset *so_far = map_get(&check->covered, bytes_of_text(index->name));
    if (so_far == NULL) {
        so_far = rowset_new(check->arena);
        map_put(check->arena, &check->covered, bytes_of_text(index->name), so_far);
    }
    roaring_uint32_iterator_t twice;
    roaring_init_iterator(rowset_common(check->arena, covered, so_far), &twice);
    roaring_bitmap_or_inplace(so_far, covered);
    for (; twice.has_value; roaring_advance_uint32_iterator(&twice)) {
        if (fragments_find(&check->version->fragments, twice.current_value) != NULL)
            return error_set(err, STATUS_DAMAGED,
                             "two segments of the index \"%.100s\" cover fragment %" PRIu32,
                             index->name, twice.current_value);
    }
    return STATUS_OK;
}

enum status soundness_of_coverage(struct coverage_check *check, const Pb__Index *index,
                                  struct error *err)
{
    struct arena *arena = check->arena;
    const struct manifest *version = check->version;
    rowset *covered;
    TRY(index_coverage(arena, index, &covered, err));
    if (index_by_uuid(&check->indices, index->uuid) != index)
        return error_set(err, STATUS_DAMAGED, "the index \"%.100s\" has no uuid of its own",
                         index->name);
    if (index_is_system(index))
        return STATUS_OK;
    for (size_t i = 0; i < index->n_fields; i++) {
        if (schema_by_id(version->schema, index->fields[i]) == NULL)
            return error_set(err, STATUS_DAMAGED,
                             "the index \"%.100s\" is on field id %" PRId32
                             ", which the schema lacks",
                             index->name, index->fields[i]);
    }
    if (covered == NULL || !manifest_is_trusted(version))
        return STATUS_OK;
    if (version->header->fragment_counter_case != 0 &&
        !rowset_below(covered, manifest_next_fragment_id(version)))
        return error_set(err, STATUS_DAMAGED,
                         "the index \"%.100s\" covers fragment %" PRIu32
                         ", which is yet to be written, so searches would miss its rows",
                         index->name, roaring_bitmap_maximum(covered));
    return check_disjoint(check, index, covered, err);
}

enum status soundness_of_index_files(const struct inspection *inspection, const Pb__Index *index,
                                     struct error *err)
{
    struct arena *arena = inspection->inputs->arena;
    const char *folder;
    TRY(path_of_index(arena, inspection->location, inspection->version->header, index, &folder,
                      err));
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < index->n_files; i++) {
        const Pb__IndexFile *file = index->files[i];
        const struct input *found;
        enum status status = inputs_size(
            inspection->inputs, arena_printf(arena, "%s/%s", folder, file->path), &found, err);
        if (status == STATUS_NOT_FOUND ||
            (status == STATUS_OK && file->size_bytes != 0 && file->size_bytes != found->size))
            return error_set(err, STATUS_DAMAGED, "the index \"%.100s\": %s %s", index->name,
                             found->location,
                             status == STATUS_OK ? "has another size than recorded" : "is missing");
        GATHER(pending, status);
    }
    return pending;
}

static struct state_source source_of(const struct inspection *inspection)
{
    return (struct state_source){inspection->inputs->arena, inspection->inputs,
                                 inspection->location, inspection->version->header};
}

enum status soundness_of_root(const struct inspection *inspection,
                              const Pb__AssignmentState *tracked, struct state *out,
                              struct error *err)
{
    const struct field *field = schema_by_id(inspection->version->schema, tracked->field_id);
    if (field == NULL || state_find(inspection->version->header, tracked->field_id) != tracked)
        return error_set(err, STATUS_DAMAGED,
                         "field id %" PRId32 " is tracked twice, or is not in the schema",
                         tracked->field_id);
    struct state_source source = source_of(inspection);
    return state_load(&source, tracked->root, field->path, out, err);
}

enum status soundness_of_entry(const struct inspection *inspection, const struct state *state,
                               const struct state_entry *entry, struct error *err)
{
    const struct fragment_entry *fragment =
        fragments_find(&inspection->version->fragments, entry->fragment_id);
    /* A removed fragment's entry stays until the root is next written. Its id is never used again.
     */
    if (fragment == NULL && entry->fragment_id < manifest_next_fragment_id(inspection->version))
        return STATUS_OK;
    if (fragment == NULL)
        return error_in_field(err, STATUS_DAMAGED, state->field,
                              "its assignment state names fragment %" PRIu32
                              ", which the table has never had",
                              entry->fragment_id);
    struct state_source source = source_of(inspection);
    const rowset *rows;
    return state_rows(&source, state, fragment->id,
                      fragment->physical_rows != 0 ? fragment->physical_rows : entry->physical_rows,
                      &rows, err);
}
