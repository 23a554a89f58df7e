/* Merge and data replacement: new files for existing fragments. */
#include "core/commit/checks/admit.h"
#include "core/commit/checks/judge.h"
#include "core/commit/conflict.h"
#include "core/commit/indices.h"
#include "core/commit/lineage.h"
#include "core/commit/operations/apply.h"
#include "core/commit/operations/next_schema.h"
#include "core/format/fragment_data.h"
#include "core/history/transaction.h"
#include "core/schema/types.h"

#include <inttypes.h>

enum status apply_find_target(struct draft *draft, uint64_t id, Pb__Fragment **out,
                              struct error *err)
{
    const struct fragment_edit *earlier = draft_earlier_edit(draft, id);
    if (earlier != NULL)
        *out = earlier->after;
    else
        TRY(draft_fragment(draft, draft->head, id, out, err));
    if (*out != NULL)
        return STATUS_OK;
    if (id < manifest_next_fragment_id(draft->head))
        return error_conflict(err, draft_last_toucher(draft, id), true,
                              "fragment %" PRIu64 " is no longer part of the table", id);
    return error_set(err, STATUS_INVALID, "the table has no fragment %" PRIu64, id);
}

bool apply_drop_dead_files(struct draft *draft, Pb__Fragment *fragment)
{
    Pb__DataFile **live = NEW_ARRAY(draft->arena, Pb__DataFile *, fragment->n_files);
    size_t count = 0, before = fragment->n_files;
    for (size_t i = 0; i < before; i++) {
        if (data_file_is_live(fragment->files[i], draft->schema))
            live[count++] = fragment->files[i];
    }
    fragment->files = live;
    fragment->n_files = count;
    return count < before;
}

/* Whether every column that `file` has of the field now comes from `added`. */
static bool is_superseded(const struct draft *draft, const struct field *field,
                          const Pb__DataFile *file, const Pb__DataFile **was,
                          const Pb__DataFile **added)
{
    for (size_t i = field->position; i < field->end; i++) {
        if (was[i] == file && added[i] == NULL && field_is_one_column(draft->schema->fields[i]))
            return false;
    }
    return added[field->position] != NULL;
}

/* Adds admitted files to the fragment, and tombstones the older columns of their fields. */
static enum status supersede(struct draft *draft, Pb__Fragment *fragment, const Pb__Fragment *newer,
                             struct error *err)
{
    struct arena *arena = draft->arena;
    const Pb__DataFile **was = fragment_holders(arena, fragment, draft->schema);
    const Pb__DataFile **added = fragment_holders(arena, newer, draft->schema);
    Pb__DataFile **files = NEW_ARRAY(arena, Pb__DataFile *, fragment->n_files + newer->n_files);
    for (size_t i = 0; i < fragment->n_files; i++) {
        const Pb__DataFile *old = fragment->files[i];
        Pb__DataFile *file = files[i] = CLONE(arena, old);
        file->fields = arena_copy(arena, old->fields, old->n_fields * sizeof(*old->fields));
        bool buried = false;
        for (size_t j = 0; j < file->n_fields; j++) {
            const struct field *field = schema_by_id(draft->schema, file->fields[j]);
            if (field != NULL && is_superseded(draft, field, old, was, added)) {
                file->fields[j] = FIELD_TOMBSTONE;
                buried = true;
            }
        }
        if (buried && draft_data_version(draft) == DATA_0_1 &&
            data_file_is_live(file, draft->schema))
            return error_set(err, STATUS_UNSUPPORTED,
                             "format 0.1 cannot replace only some columns of file \"%.200s\"",
                             file->path);
    }
    for (size_t i = 0; i < newer->n_files; i++)
        files[fragment->n_files++] = newer->files[i];
    fragment->files = files;
    apply_drop_dead_files(draft, fragment);
    return STATUS_OK;
}

/* Admits the files of `requested` that `fragment` lacks into `*newer`. */
static enum status admit_newer(struct draft *draft, const Pb__Fragment *fragment,
                               const Pb__Fragment *requested, Pb__Fragment *newer,
                               struct error *err)
{
    pb__fragment__init(newer);
    TRY(draft_rows(draft, fragment, &newer->physical_rows, err));
    newer->files = NEW_ARRAY(draft->arena, Pb__DataFile *, requested->n_files);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < requested->n_files; i++) {
        Pb__DataFile *file = requested->files[i];
        /* The head may have let go of a file whose columns were all dropped or superseded. A merge
         * passes no drop, so there such a file is a new one with the wrong ids. */
        bool is_spent = file->n_fields > 0 && !data_file_is_live(file, draft->schema);
        for (size_t j = 0; is_spent && draft->operation == OPERATION_MERGE && j < file->n_fields;
             j++)
            is_spent = file->fields[j] == FIELD_TOMBSTONE;
        if (is_spent || fragment_find_file(fragment, file) != NULL)
            continue;
        GATHER(pending, admit_file(draft, newer, file, err));
        newer->files[newer->n_files++] = file;
    }
    return pending;
}

/* Whether a file that replaces a column is sure to be meant so. If the request does something else
 * too, the file may be one that the head has replaced since, and taking it would undo that. */
static bool means_to_replace(const struct draft *draft, const Pb__Fragment *newer)
{
    if (draft->operation == OPERATION_UPDATE && draft->transaction->update->n_fields_modified > 0)
        return true;
    return newer->n_files == 1 && schema_equal(draft->head->schema, draft->schema);
}

enum status apply_graft(struct draft *draft, Pb__Fragment *fragment, const Pb__Fragment *requested,
                        struct error *err)
{
    struct arena *arena = draft->arena;
    Pb__Fragment newer, kept = *requested;
    TRY(admit_newer(draft, fragment, requested, &newer, err));
    kept.files = arena_copy(arena, requested->files, kept.n_files * sizeof(*kept.files));
    for (size_t i = 0; i < kept.n_files; i++) {
        if (kept.files[i]->n_fields == 0)
            kept.files[i] = fragment_find_file(fragment, kept.files[i]);
    }
    const Pb__DataFile **actual = fragment_holders(arena, fragment, draft->schema);
    const Pb__DataFile **assumed = fragment_holders(arena, &kept, draft->schema);
    const Pb__DataFile **added = fragment_holders(arena, &newer, draft->schema);
    bool replaces = means_to_replace(draft, &newer);
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        bool agrees = added[i] == NULL ? data_file_same(actual[i], assumed[i])
                                       : replaces || actual[i] == NULL ||
                                             fragment_find_file(requested, actual[i]) != NULL;
        if (field->child_count == 0 && !agrees)
            return error_conflict(err, draft_last_toucher(draft, fragment->id), true,
                                  "the table has field \"%s\" of fragment %" PRIu64
                                  " in file \"%.200s\", but the request has it in \"%.200s\"",
                                  field->path, fragment->id, actual[i] ? actual[i]->path : "(none)",
                                  assumed[i] ? assumed[i]->path : "(none)");
    }
    return newer.n_files == 0 ? STATUS_OK : supersede(draft, fragment, &newer, err);
}

/* Sorts the request's fragments and checks that they are exactly those that it read. */
static enum status check_merge_list(struct draft *draft, Pb__Merge *merge, struct map *by_id,
                                    struct error *err)
{
    const struct manifest *base;
    TRY(draft_base(draft, &base, err));
    for (size_t i = 0; i < merge->n_fragments; i++) {
        Pb__Fragment *requested = merge->fragments[i], *seen;
        struct bytes key = map_key_u64(&requested->id);
        TRY(draft_fragment(draft, base, requested->id, &seen, err));
        if (seen == NULL || map_get(by_id, key) != NULL)
            return error_set(err, STATUS_INVALID,
                             "fragment %" PRIu64 " is listed twice or is not in version %" PRIu64
                             "; a merge adds no rows",
                             requested->id, base->version);
        bool rows_differ = requested->physical_rows != 0 && seen->physical_rows != 0 &&
                           requested->physical_rows != seen->physical_rows &&
                           manifest_is_trusted(base);
        if (rows_differ || !fragment_same_deletions(requested, seen))
            return error_set(err, STATUS_INVALID,
                             "fragment %" PRIu64 " has other %s than in version %" PRIu64
                             "; a merge keeps every row and deletion",
                             requested->id, rows_differ ? "physical_rows" : "deletions",
                             base->version);
        map_put(draft->arena, by_id, key, requested);
    }
    struct fragment_cursor cursor = fragments_from(&base->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        uint64_t id = entry->id;
        if (map_get(by_id, map_key_u64(&id)) == NULL)
            return error_set(err, STATUS_INVALID,
                             "fragment %" PRIu64 " of version %" PRIu64
                             " is missing; a merge keeps every fragment",
                             id, base->version);
    }
    return STATUS_OK;
}

/* A column that stays under a new id has been cast, and every fragment needs its new values. */
static enum status check_cast_values(struct draft *draft, const Pb__Fragment *before,
                                     const Pb__Fragment *after, struct error *err)
{
    const struct schema *earlier = draft->head->schema;
    const Pb__DataFile **was = fragment_holders(draft->arena, before, earlier);
    const Pb__DataFile **is = fragment_holders(draft->arena, after, draft->schema);
    for (size_t i = 0; i < earlier->count; i++) {
        const struct field *cast = schema_by_path(draft->schema, earlier->fields[i]->path);
        if (was[i] != NULL && cast != NULL && is[cast->position] == NULL)
            return error_in_field(err, STATUS_FILE_MISMATCH, cast->path,
                                  "it has a new id, but fragment %" PRIu64
                                  " has no file for that and would lose its values",
                                  before->id);
    }
    return STATUS_OK;
}

static enum status merge_fragment(struct draft *draft, const struct fragment_entry *entry,
                                  const struct map *by_id, Pb__Fragment **out,
                                  struct schema_effect *effect, struct error *err)
{
    Pb__Fragment *current;
    TRY(fragment_decode(draft->arena, entry, &current, err));
    Pb__Fragment *fragment = *out = CLONE(draft->arena, current);
    const Pb__Fragment *requested = map_get(by_id, map_key_u64(&current->id));
    if (requested != NULL)
        TRY(apply_graft(draft, fragment, requested, err));
    if (effect->rewrites)
        TRY(check_cast_values(draft, current, fragment, err));
    bool dropped = apply_drop_dead_files(draft, fragment);
    if (fragment_moved_fields(draft->arena, current, fragment, draft->schema) != NULL)
        TRY(lineage_touch(draft, fragment, NULL, err));
    else if (!dropped)
        return STATUS_OK;
    const bool *moved = fragment_moved_fields(draft->arena, current, fragment, draft->head->schema);
    effect->rewrites |= moved != NULL;
    draft_edit(draft, current, fragment);
    return STATUS_OK;
}

/* Another type means another id, and with no files that would put nulls in place of the values. */
static enum status check_no_cast(struct draft *draft, struct error *err)
{
    for (size_t i = 0; i < draft->schema->count; i++) {
        const struct field *field = draft->schema->fields[i];
        const struct field *earlier = schema_by_path(draft->head->schema, field->path);
        if (earlier != NULL &&
            !field_same_type(draft->arena, earlier, field, draft_is_semantic(draft)))
            return error_in_field(err, STATUS_TYPE_MISMATCH, field->path,
                                  "the table has type %s, but the commit has %s and no files with "
                                  "the cast values; give them in \"fragments\", or drop the "
                                  "column first",
                                  earlier->pb->logical_type, field->pb->logical_type);
    }
    return STATUS_OK;
}

/* A schema without ids is written by hand, and one that lacks a column is more likely to be
 * incomplete or out of date than to ask for a drop. */
static enum status check_no_drop_by_name(struct draft *draft, struct error *err)
{
    const struct commit_request *request = draft->request;
    bool by_name = false;
    for (size_t i = 0; request->id_given != NULL && i < request->schema->count; i++)
        by_name |= !request->id_given[i];
    for (size_t i = 0; by_name && i < draft->head->schema->count;) {
        const struct field *field = draft->head->schema->fields[i];
        bool stays = schema_by_id(draft->schema, field->id) != NULL;
        if (!stays && schema_by_path(draft->schema, field->path) == NULL)
            return error_in_field(err, STATUS_SCHEMA_MISMATCH, field->path,
                                  "the table has it, but the merge's schema does not; list every "
                                  "column, and drop one with a project");
        i = stays ? i + 1 : field->end;
    }
    return STATUS_OK;
}

enum status apply_merge(struct draft *draft, struct error *err)
{
    Pb__Merge *merge = draft->transaction->merge;
    TRY(next_schema_take(draft, &merge->schema, &merge->n_schema, err));
    if (draft->request->schema_metadata != NULL)
        ENTRIES_STORE(&draft->header, schema_metadata, *draft->request->schema_metadata);
    else if (merge->n_schema_metadata > 0)
        ENTRIES_STORE(&draft->header, schema_metadata, ENTRIES(merge, schema_metadata));
    struct schema_effect effect = judge_schema_effect(draft);
    TRY(conflict_check(draft, effect, err));
    TRY(judge_schema(draft, err));
    TRY(check_no_drop_by_name(draft, err));

    struct map by_id = {0};
    if (draft->request->keeps_fragments)
        TRY(check_no_cast(draft, err));
    else
        TRY(check_merge_list(draft, merge, &by_id, err));
    merge->n_fragments = draft->head->fragments.totals.count;
    merge->fragments = NEW_ARRAY(draft->arena, Pb__Fragment *, merge->n_fragments);
    struct fragment_cursor cursor = fragments_from(&draft->head->fragments, 0);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < merge->n_fragments; i++)
        GATHER(pending, merge_fragment(draft, fragments_next(&cursor), &by_id, &merge->fragments[i],
                                       &effect, err));
    TRY(pending);
    TRY(conflict_check(draft, effect, err));
    merge->preserves_nullability = !effect.tightens;
    return indices_follow_edits(draft, err);
}

static enum status replace_file(struct draft *draft, Pb__Replacement *replacement,
                                struct error *err)
{
    Pb__Fragment *current, newer = PB__FRAGMENT__INIT;
    TRY(apply_find_target(draft, replacement->fragment_id, &current, err));
    TRY(draft_rows(draft, current, &newer.physical_rows, err));
    TRY(admit_file(draft, &newer, replacement->new_file, err));
    newer.files = &replacement->new_file;
    newer.n_files = 1;
    if (!data_file_is_live(replacement->new_file, draft->schema))
        return error_conflict(err, draft->head->version, false,
                              "the columns of file \"%.200s\" have been dropped",
                              replacement->new_file->path);
    Pb__Fragment *fragment = CLONE(draft->arena, current);
    TRY(supersede(draft, fragment, &newer, err));
    draft_edit(draft, current, fragment);
    return transaction_repacks(draft->transaction) ? STATUS_OK
                                                   : lineage_touch(draft, fragment, NULL, err);
}

enum status apply_replacement(struct draft *draft, struct error *err)
{
    const Pb__DataReplacement *replacement = draft->transaction->replacement;
    bool repacks = transaction_repacks(draft->transaction);
    if (repacks && draft->header.n_assignments > 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "repacking columns would mark their rows as assigned; compact a table "
                         "that tracks fields with a rewrite");
    TRY(admit_declared_input(draft, false, err));
    rowset *seen = rowset_new(draft->arena);
    enum status pending = STATUS_OK;
    for (size_t i = 0; i < replacement->n_replacements; i++) {
        Pb__Replacement *one = replacement->replacements[i];
        if (one->new_file == NULL || !roaring_bitmap_add_checked(seen, (uint32_t)one->fragment_id))
            return error_set(err, STATUS_INVALID, "fragment %" PRIu64 " needs exactly one new file",
                             one->fragment_id);
        GATHER(pending, replace_file(draft, one, err));
    }
    TRY(pending);
    return repacks ? STATUS_OK : indices_follow_edits(draft, err);
}
