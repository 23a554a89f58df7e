#include "core/commit/staged/staged.h"

#include "core/commit/conflict.h"
#include "core/commit/staged/fragments.h"
#include "core/commit/staged/indices.h"
#include "core/format/features.h"
#include "core/history/transaction.h"

#include <assert.h>
#include <inttypes.h>

enum { transaction_bytes_max = 1 << 30 };

static enum status read_transaction(struct draft *draft, const struct manifest *staged,
                                    struct bytes encoded, struct error *err)
{
    const char *name = staged->header->transaction_file;
    if (*name != '\0' && !path_is_plain(name))
        return error_set(err, STATUS_INVALID, "its transaction file \"%.200s\" is not a plain name",
                         name);
    if (encoded.len == 0) {
        const char *location =
            arena_printf(draft->arena, "%s/_transactions/%s", draft->context->location, name);
        const struct input *file;
        enum status status = *name == '\0' ? STATUS_NOT_FOUND
                                           : inputs_object(draft->context->inputs, location,
                                                           transaction_bytes_max, true, &file, err);
        if (status == STATUS_NOT_FOUND)
            return error_set(err, STATUS_INVALID,
                             "it has no transaction, which later writers need");
        TRY(status);
        encoded = file->bytes;
    }
    TRY(transaction_unpack(draft->arena, encoded, &draft->transaction, err));
    if (draft->transaction->n_members > 0 || draft->transaction->assignment != NULL)
        return error_set(err, STATUS_INVALID,
                         "its transaction has fields that only the daemon writes");
    return STATUS_OK;
}

enum status staged_read(struct draft *draft, const struct manifest **out, struct error *err)
{
    const struct staged_manifest *request = draft->request->staged;
    struct bytes encoded;
    enum status status = manifest_parse(request->file, draft->head, out, &encoded, err);
    if (status == STATUS_OK)
        status = read_transaction(draft, manifest_give(draft->arena, *out), encoded, err);
    if (status == STATUS_DAMAGED || status == STATUS_INVALID)
        return error_wrap(err, STATUS_INVALID, "the staged manifest");
    TRY(status);
    draft->operation = operation_of(draft->transaction);
    if ((*out)->version != request->version)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest says version %" PRIu64
                         ", but the request says %" PRIu64,
                         (*out)->version, request->version);
    return STATUS_OK;
}

static enum status check_version(const struct draft *draft, const struct manifest *staged,
                                 struct error *err)
{
    uint64_t next = draft->operation == OPERATION_CLONE ? draft->request->clone_source->version
                                                        : draft->version;
    if (staged->version < next && draft->head != NULL)
        return error_conflict(err, staged->version, true,
                              "version %" PRIu64
                              " was committed by another writer, and the newest is %" PRIu64,
                              staged->version, draft->head->version);
    if (staged->version != next)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest is version %" PRIu64
                         ", but the table's next is %" PRIu64,
                         staged->version, next);
    return STATUS_OK;
}

static enum status check_flags(struct draft *draft, const struct manifest *staged,
                               struct error *err)
{
    const Pb__Manifest *header = staged->header;
    if (features_of(header) != 0 || (draft->head != NULL && features_of(draft->head->header) != 0))
        return error_set(err, STATUS_UNSUPPORTED_FEATURE,
                         "a table with semantic_types (flag 2048) or field_assignment (flag 256) "
                         "takes no staged manifests; commit through /v1/table/{id}/commit");
    if (features_check_write(header, 0, err) != STATUS_OK)
        return error_wrap(err, err->status == STATUS_DAMAGED ? STATUS_INVALID : err->status,
                          "the staged manifest");

    Pb__Manifest derived = *header;
    if (draft->head != NULL) {
        features_inherit(&derived, draft->head->header);
        derived.reader_flags |= draft->head->header->reader_flags & FLAG_STABLE_ROW_IDS;
    }
    features_derive(&derived, &staged->fragments.totals, staged->indices);
    uint64_t missing = (derived.reader_flags & ~header->reader_flags) |
                       (derived.writer_flags & ~header->writer_flags);
    /* Lance does not set the flags that it derives before it applies these two kinds of change. */
    missing &= ~(FLAG_CONFIG | FLAG_BASE_PATHS);
    if (missing != 0)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest lacks flag %" PRIu64 " (%s), which the table needs",
                         missing & -missing, features_describe(header, missing & -missing));
    unsigned versions = staged->fragments.totals.data_versions, legacy = 1U << DATA_0_1;
    if (staged->data_version == DATA_UNKNOWN ||
        (versions & (staged->data_version == DATA_0_1 ? ~legacy : legacy)) != 0)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest's data storage version does not fit its files");
    return STATUS_OK;
}

static enum status check_counters(const struct draft *draft, const struct manifest *staged,
                                  struct error *err)
{
    const Pb__Manifest *header = staged->header;
    const struct fragment_entry *last = fragments_last(&staged->fragments);
    if (staged->fragments.was_unsorted)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest's fragments are not in the order of their ids");
    if (last != NULL && header->fragment_counter_case != 0 && header->max_fragment_id < last->id)
        return error_set(err, STATUS_INVALID,
                         "max_fragment_id is %" PRIu32 ", below fragment %" PRIu32,
                         header->max_fragment_id, last->id);
    const struct manifest *previous =
        draft->operation == OPERATION_CLONE ? draft->request->clone_source : draft->head;
    if (previous == NULL)
        return STATUS_OK;
    const Pb__Manifest *before = previous->header;
    const char *fallen = NULL;
    if (manifest_next_fragment_id(staged) < manifest_next_fragment_id(previous))
        fallen = "max_fragment_id";
    if (header->next_row_id < before->next_row_id)
        fallen = "next_row_id";
    if (before->field_counter_case != 0 &&
        (header->field_counter_case == 0 ||
         header->max_allocated_field_id < before->max_allocated_field_id))
        fallen = "max_allocated_field_id";
    if (fallen != NULL)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest lowers %s, so ids would be given out twice", fallen);
    return STATUS_OK;
}

static bool has_base(const Pb__Manifest *header, const Pb__BasePath *base)
{
    for (size_t i = 0; i < header->n_base_paths; i++) {
        const Pb__BasePath *other = header->base_paths[i];
        if (other->id == base->id)
            return other->is_dataset_root == base->is_dataset_root &&
                   text_equal(other->path, base->path);
    }
    return false;
}

/* A branch reaches its parent's files through one more base path. */
static bool adds_only_the_parent(const struct draft *draft, const Pb__Manifest *was,
                                 const Pb__Manifest *is)
{
    size_t added = 0;
    for (size_t i = 0; i < is->n_base_paths; i++) {
        const Pb__BasePath *base = is->base_paths[i];
        if (has_base(was, base))
            continue;
        if (!base->is_dataset_root || !text_equal(base->path, draft->transaction->clone->ref_path))
            return false;
        added++;
    }
    return added == 1;
}

/* "" for main. */
static const char *branch_of(const Pb__Manifest *header)
{
    return header->on_branch_case != 0 ? header->branch : "";
}

static const char *expected_branch(const struct draft *draft)
{
    if (draft->operation != OPERATION_CLONE)
        return draft->head == NULL ? "" : branch_of(draft->head->header);
    const Pb__Clone *clone = draft->transaction->clone;
    return clone->as_branch_case != 0 ? clone->branch_name : "";
}

static const char *describe_schema_change(const struct draft *draft, const struct schema *was,
                                          const struct schema *is)
{
    diff_list changes = schema_diff(draft->arena, was, is, true, false);
    if (changes.count == 0)
        return "the schema";
    const struct field_diff *first = changes.items;
    return arena_printf(draft->arena, "the schema at field \"%.200s\"",
                        (first->before != NULL ? first->before : first->after)->path);
}

/* The part of the table that differs from `source` although the operation cannot change it. */
static const char *foreign_change(const struct draft *draft, const struct manifest *source,
                                  const struct manifest *staged)
{
    const Pb__Manifest *was = source->header, *is = staged->header;
    bool edits_metadata = draft_does(draft, EFFECT_EDITS_METADATA);
    bool reshapes = edits_metadata || draft_does(draft, EFFECT_CHANGES_SCHEMA);
    /* A blob column may gain children in any commit that brings files; the judge allows no more. */
    bool promotes = staged->schema->count > source->schema->count && !draft_starts_afresh(draft);
    if (!reshapes && !promotes && !schema_equal(source->schema, staged->schema))
        return describe_schema_change(draft, source->schema, staged->schema);
    if (!reshapes && !entries_equal(ENTRIES(was, schema_metadata), ENTRIES(is, schema_metadata)))
        return "the schema's metadata";
    if (edits_metadata && source->schema->count != staged->schema->count)
        return "the columns";
    if (!draft_does(draft, EFFECT_CHANGES_CONFIG) &&
        !entries_equal(ENTRIES(was, config), ENTRIES(is, config)))
        return "the configuration";
    if (!edits_metadata &&
        !entries_equal(ENTRIES(was, table_metadata), ENTRIES(is, table_metadata)))
        return "the table's metadata";
    bool mends_format =
        (source->fragments.totals.data_versions & ~(1U << staged->data_version)) == 0 &&
        (source->fragments.totals.count > 0 || was->data_format == NULL);
    if (!draft_does(draft, EFFECT_REPLACES_TABLE) && source->data_version != staged->data_version &&
        !mends_format)
        return "the data storage version";

    for (size_t i = 0; i < was->n_base_paths; i++) {
        if (!has_base(is, was->base_paths[i]))
            return "a base path";
    }
    if (draft->operation == OPERATION_CLONE
            ? !adds_only_the_parent(draft, was, is)
            : is->n_base_paths != was->n_base_paths && !draft_does(draft, EFFECT_ADDS_BASES))
        return "the base paths";
    return NULL;
}

static enum status load_history(struct draft *draft, struct error *err)
{
    draft->read_version = draft->transaction->read_version;
    enum status status = draft_starts_afresh(draft) ? STATUS_OK : conflict_load_history(draft, err);
    if (status != STATUS_CONFLICT)
        return status;
    /* The client has rebased already; without the history, names must match the head's. */
    draft->read_version = 0;
    draft->since.count = 0;
    return STATUS_OK;
}

enum status staged_take(struct draft *draft, const struct manifest *staged, struct error *err)
{
    assert(draft->request->staged != NULL && draft->edits.count == 0);
    TRY(check_version(draft, staged, err));
    TRY(check_flags(draft, staged, err));
    TRY(check_counters(draft, staged, err));
    TRY(load_history(draft, err));
    const struct operation_type *type = operation_type_of(draft->operation);
    const struct manifest *source = draft->head;
    if (draft_does(draft, EFFECT_COPIES_VERSION))
        TRY(type->find_source(draft, &source, err));
    const char *changed = source == NULL ? NULL : foreign_change(draft, source, staged);
    if (!text_equal(branch_of(staged->header), expected_branch(draft)))
        changed = "the branch";
    if (changed != NULL)
        return error_set(err, STATUS_INVALID,
                         "the staged manifest changes %s, which its %s cannot do", changed,
                         operation_name(draft->operation));

    draft_copy_version(draft, staged);
    draft->version = staged->version;
    draft->origin = draft_does(draft, EFFECT_REPLACES_TABLE) ? NULL : source;
    if (draft->head == NULL || staged->data_version != draft->head->data_version)
        draft->oldest_new_data =
            draft->operation == OPERATION_CLONE ? DATA_UNKNOWN : staged->data_version;
    TRY(staged_take_fragments(draft, staged, err));
    if (type->check_staged != NULL)
        TRY(type->check_staged(draft, err));
    return staged_check_indices(draft, err);
}
