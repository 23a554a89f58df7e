#include "core/commit/draft.h"

#include "core/commit/checks/horizon.h"
#include "core/format/deletion.h"
#include "core/format/features.h"
#include "core/format/fragment_data.h"

#include <assert.h>
#include <inttypes.h>

/* An uncompressed .arrow file takes a little over 4 bytes a row. */
enum { deletion_bytes_per_row = 5, deletion_slack_bytes = 64 << 10 };

bool draft_does(const struct draft *draft, unsigned effects)
{
    return (operation_type_of(draft->operation)->effects & effects) != 0;
}

bool draft_is_semantic(const struct draft *draft)
{
    return (features_of(&draft->header) & FEATURE_SEMANTIC_TYPES) != 0;
}

bool draft_has_stable_row_ids(const struct draft *draft)
{
    return (draft->header.reader_flags & FLAG_STABLE_ROW_IDS) != 0;
}

enum data_version draft_data_version(const struct draft *draft)
{
    if (draft->header.data_format != NULL)
        return data_version_parse(draft->header.data_format->version);
    return draft->origin != NULL ? draft->origin->data_version : DATA_0_1;
}

bool draft_starts_afresh(const struct draft *draft)
{
    return draft_does(draft, EFFECT_REPLACES_TABLE | EFFECT_COPIES_VERSION);
}

enum status draft_base(struct draft *draft, const struct manifest **out, struct error *err)
{
    assert(draft->head != NULL || draft->read_version == 0);
    *out = draft->head;
    if (draft->read_version == 0 || draft->read_version == draft->head->version)
        return STATUS_OK;
    enum status status = inputs_manifest(draft->context->inputs, draft->read_version, out, err);
    if (status == STATUS_NOT_FOUND)
        return error_conflict(err, draft->head->version, true,
                              "read_version %" PRIu64 " has been cleaned up", draft->read_version);
    return status;
}

enum status draft_fragment(struct draft *draft, const struct manifest *manifest, uint64_t id,
                           Pb__Fragment **out, struct error *err)
{
    const struct fragment_entry *entry = fragments_find(&manifest->fragments, id);
    *out = NULL;
    return entry == NULL ? STATUS_OK : fragment_decode(draft->arena, entry, out, err);
}

enum status draft_target_fragment(struct draft *draft, uint64_t id, Pb__Fragment **out,
                                  struct error *err)
{
    assert(draft->head != NULL && draft->origin == draft->head);
    const struct fragment_edit *earlier = draft_earlier_edit(draft, id);
    if (earlier != NULL)
        *out = earlier->after;
    else
        TRY(draft_fragment(draft, draft->head, id, out, err));
    if (*out != NULL)
        return STATUS_OK;
    if (id < manifest_next_fragment_id(draft->head))
        return error_conflict(err, draft_last_writer(draft, id), true,
                              "fragment %" PRIu64 " is no longer part of the table", id);
    return error_set(err, STATUS_INVALID, "the table has no fragment %" PRIu64, id);
}

static bool counts_are_trusted(const struct draft *draft)
{
    return draft->head == NULL || manifest_is_trusted(draft->head);
}

enum status draft_rows(struct draft *draft, const Pb__Fragment *fragment, uint64_t *out,
                       struct error *err)
{
    *out = fragment->physical_rows;
    if ((*out > 0 && counts_are_trusted(draft)) || fragment->n_files == 0)
        return STATUS_OK;
    const char *location;
    const struct input *file;
    TRY(path_of_data(draft->arena, draft->context->location, &draft->header, fragment->files[0],
                     &location, err));
    enum status status = inputs_footer(draft->context->inputs, location, &file, err);
    if (status == STATUS_NOT_FOUND || status == STATUS_FILE_MISMATCH)
        return error_wrap(err, STATUS_DAMAGED, "fragment %" PRIu64, fragment->id);
    if (status == STATUS_OK)
        *out = file->footer->rows;
    return status;
}

static enum status read_deletions(struct draft *draft, const Pb__Fragment *fragment,
                                  const char *location, bool fresh, rowset **out, struct error *err)
{
    uint64_t rows;
    const struct input *file;
    TRY(draft_rows(draft, fragment, &rows, err));
    TRY(inputs_object(draft->context->inputs, location,
                      rows * deletion_bytes_per_row + deletion_slack_bytes, fresh, &file, err));
    if (fresh)
        TRY(horizon_check_file(draft, file, err));
    return deletion_decode(draft->arena, fragment->deletion_file->file_type, file->bytes, rows, out,
                           err);
}

/* Cleanup may take a deletion file that the head no longer needs, while its version is still in
 * memory here. That is no damage. Returns STATUS_OK if cleanup cannot be the cause. */
static enum status blame_cleanup(struct draft *draft, const Pb__Fragment *fragment,
                                 struct error *err)
{
    if (draft->since.count == 0)
        return STATUS_OK;
    Pb__Fragment *current;
    TRY(draft_fragment(draft, draft->head, fragment->id, &current, err));
    if (current != NULL && fragment_same_deletions(fragment, current))
        return STATUS_OK;
    return error_conflict(err, draft->head->version, true,
                          "a deletion file that fragment %" PRIu64
                          " has had since read_version %" PRIu64 " has been cleaned up",
                          fragment->id, draft->read_version);
}

static enum status deletions(struct draft *draft, const Pb__Fragment *fragment, bool fresh,
                             const rowset **out, struct error *err)
{
    if (fragment->deletion_file == NULL) {
        *out = rowset_new(draft->arena);
        return STATUS_OK;
    }
    const char *location;
    TRY(path_of_deletions(draft->arena, draft->context->location, &draft->header, fragment,
                          &location, err));
    rowset *rows = map_get(&draft->deletion_sets, bytes_of_text(location));
    enum status status =
        rows != NULL ? STATUS_OK : read_deletions(draft, fragment, location, fresh, &rows, err);
    uint64_t claimed = fragment->deletion_file->deleted_rows;
    if (status == STATUS_OK && claimed != 0 && claimed != rowset_count(rows) &&
        (fresh || counts_are_trusted(draft)))
        status = error_set(err, STATUS_INVALID, "it deletes %" PRIu64 " rows, not %" PRIu64,
                           rowset_count(rows), claimed);
    if (status == STATUS_NEEDS_INPUTS || status == STATUS_UNAVAILABLE)
        return status;
    if (status == STATUS_NOT_FOUND && !fresh)
        TRY(blame_cleanup(draft, fragment, err));
    if (status != STATUS_OK)
        return error_wrap(err, fresh ? STATUS_FILE_MISMATCH : STATUS_DAMAGED,
                          "the deletion file of fragment %" PRIu64, fragment->id);
    map_put(draft->arena, &draft->deletion_sets, bytes_of_text(location), rows);
    *out = rows;
    return STATUS_OK;
}

enum status draft_deletions(struct draft *draft, const Pb__Fragment *fragment, const rowset **out,
                            struct error *err)
{
    return deletions(draft, fragment, false, out, err);
}

enum status draft_new_deletions(struct draft *draft, const Pb__Fragment *fragment,
                                const rowset **out, struct error *err)
{
    return deletions(draft, fragment, true, out, err);
}

enum status draft_write_deletions(struct draft *draft, Pb__Fragment *fragment, const rowset *rows,
                                  struct error *err)
{
    assert(draft->head != NULL);
    Pb__DeletionFile *file = wire_new(draft->arena, &pb__deletion_file__descriptor);
    file->file_type = DELETION_BITMAP;
    file->read_version = draft->head->version;
    file->id = draft_random(draft);
    file->deleted_rows = rowset_count(rows);
    fragment->deletion_file = file;

    const char *location;
    TRY(path_of_deletions(draft->arena, draft->context->location, &draft->header, fragment,
                          &location, err));
    map_put(draft->arena, &draft->deletion_sets, bytes_of_text(location), (void *)rows);
    LIST_PUSH(draft->arena, &draft->side_objects,
              (struct side_object){location, rowset_encode(draft->arena, rows), true});
    return STATUS_OK;
}

const struct change *draft_field_ended(const struct draft *draft, int32_t field_id)
{
    for (size_t i = 0; i < draft->since.count; i++) {
        const struct change *change = draft->since.items[i];
        if (change->operation == OPERATION_OVERWRITE || change->operation == OPERATION_RESTORE ||
            change_lacks_field(change, field_id))
            return change;
    }
    return NULL;
}

const struct fragment_edit *draft_earlier_edit(const struct draft *draft, uint64_t fragment_id)
{
    assert(draft->first_edit <= draft->edits.count);
    for (size_t i = draft->first_edit; i > 0; i--) {
        if (draft->edits.items[i - 1].id == fragment_id)
            return &draft->edits.items[i - 1];
    }
    return NULL;
}

uint64_t draft_last_writer(const struct draft *draft, uint64_t fragment_id)
{
    if (draft_earlier_edit(draft, fragment_id) != NULL)
        return draft->version;
    for (size_t i = draft->since.count; i > 0; i--) {
        if (change_touches(draft->since.items[i - 1], fragment_id))
            return draft->since.items[i - 1]->version;
    }
    return draft->head->version;
}

enum status draft_set_schema(struct draft *draft, Pb__Field **fields, size_t count,
                             struct error *err)
{
    TRY(schema_build(draft->arena, fields, count, &draft->schema, err));
    draft->header.fields = fields;
    draft->header.n_fields = count;
    return STATUS_OK;
}

void draft_copy_version(struct draft *draft, const struct manifest *source)
{
    draft->origin = source;
    draft->header = *source->header;
    draft->schema = source->schema;
    draft->indices = *source->indices;
    draft->dictionaries = source->dictionaries;
    draft->next_fragment_id = MAX(draft->next_fragment_id, manifest_next_fragment_id(source));
}

enum status draft_take_fragment_ids(struct draft *draft, uint64_t count, struct error *err)
{
    if (draft->next_fragment_id + count > (uint64_t)UINT32_MAX + 1)
        return error_set(err, STATUS_INVALID, "the table has used up its 2^32 fragment ids");
    draft->next_fragment_id += count;
    return STATUS_OK;
}

void draft_edit(struct draft *draft, const Pb__Fragment *before, Pb__Fragment *after)
{
    assert(before != NULL || after != NULL);
    assert(after == NULL ||
           (after->id <= UINT32_MAX && (before == NULL || before->id == after->id)));
    uint32_t id = (uint32_t)(after != NULL ? after->id : before->id);
    LIST_PUSH(draft->arena, &draft->edits, (struct fragment_edit){id, before, after});
}

/* SplitMix64, keyed by each half of the seed in turn. */
uint64_t draft_random(struct draft *draft)
{
    uint64_t drawn = ++draft->random_count;
    uint64_t value = load_le(draft->context->seed + drawn % 2 * 8, 8) + drawn * 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

char *draft_uuid(struct draft *draft)
{
    uint8_t uuid[16];
    store_le(uuid, 8, draft_random(draft));
    store_le(uuid + 8, 8, draft_random(draft));
    uuid[6] = (uuid[6] & 0x0f) | 0x40;
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
    return uuid_format(draft->arena, uuid);
}

void draft_write(struct draft *draft, const char *path, struct bytes content)
{
    assert(*path != '/' && draft->request->staged == NULL);
    const char *location = arena_printf(draft->arena, "%s/%s", draft->context->location, path);
    LIST_PUSH(draft->arena, &draft->side_objects, (struct side_object){location, content, false});
}

void draft_warn(struct draft *draft, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct finding warning = {.message = arena_vprintf(draft->arena, format, arguments)};
    va_end(arguments);
    finding_list *warnings = &draft->result->warnings;
    if (warnings->count == 0 ||
        !text_equal(warnings->items[warnings->count - 1].message, warning.message))
        LIST_PUSH(draft->arena, warnings, warning);
}
