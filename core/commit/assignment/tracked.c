#include "core/commit/assignment/step.h"
#include "core/format/fragment_data.h"
#include "core/schema/types.h"

#include <inttypes.h>
#include <stdlib.h>

static struct tracked *find(const struct step *step, const struct field *field)
{
    for (size_t i = 0; i < step->fields.count; i++) {
        if (step->fields.items[i].field == field)
            return &step->fields.items[i];
    }
    return NULL;
}

enum status tracked_lookup(struct step *step, const char *name, const struct field **out,
                           struct error *err)
{
    struct draft *draft = step->draft;
    if (draft_starts_afresh(draft) || draft->operation == OPERATION_MERGE)
        return schema_lookup(step->arena, draft->schema, name, out, err);
    const struct manifest *base;
    const struct field *then;
    int32_t id;
    TRY(draft_base(draft, &base, err));
    TRY(schema_lookup(step->arena, base->schema, name, &then, err));
    TRY(history_follow_field(step, then, &id, err));
    *out = schema_by_id(draft->schema, id);
    if (*out == NULL)
        return error_conflict(err, draft->head->version, false, "field \"%s\" has been dropped",
                              then->path);
    return STATUS_OK;
}

/* Whether the version that the request read tracks a field of that name. */
static enum status was_tracked(struct step *step, const char *name, bool *out, struct error *err)
{
    const struct manifest *base;
    const struct field *then;
    TRY(draft_base(step->draft, &base, err));
    *out = schema_lookup(step->arena, base->schema, name, &then, err) == STATUS_OK &&
           state_find(base->header, then->id) != NULL;
    return STATUS_OK;
}

enum status tracked_require(struct step *step, const char *name, struct tracked **out,
                            struct error *err)
{
    const struct field *field;
    TRY(tracked_lookup(step, name, &field, err));
    *out = find(step, field);
    if (*out != NULL)
        return STATUS_OK;
    bool raced;
    TRY(was_tracked(step, name, &raced, err));
    if (raced)
        return error_conflict(err, step->draft->head->version, false,
                              "field \"%s\" has been untracked since version %" PRIu64, field->path,
                              step->draft->read_version);
    return state_refuse_untracked(field, err);
}

/* The enclosing field that gives `field` other than one value a row, or NULL. */
static const struct field *repeating_ancestor(struct arena *arena, const struct field *field)
{
    for (field = field->parent; field != NULL; field = field->parent) {
        struct logical_type type;
        struct error ignored;
        if (field_type(arena, field, &type, &ignored) != STATUS_OK || type.family != FAMILY_STRUCT)
            return field;
    }
    return NULL;
}

/* The field of the next version that a field of the head lives on in, or NULL. */
static const struct field *successor(const struct step *step, const struct field *old)
{
    const struct draft *draft = step->draft;
    if (draft_starts_afresh(draft))
        return schema_by_path(draft->schema, old->path);
    const struct field *same = schema_by_id(draft->schema, old->id);
    if (same != NULL || draft->operation != OPERATION_MERGE)
        return same;
    const struct field *parent = old->parent == NULL ? NULL : successor(step, old->parent);
    if (old->parent != NULL && parent == NULL)
        return NULL;
    const struct field *cast =
        schema_by_path(draft->schema, schema_child_path(step->arena, parent, old->pb->name));
    return cast != NULL && schema_by_id(draft->head->schema, cast->id) == NULL ? cast : NULL;
}

static enum status inherit(struct step *step, const Pb__AssignmentState *stored, struct error *err)
{
    struct draft *draft = step->draft;
    const struct field *old = schema_by_id(draft->head->schema, stored->field_id);
    if (old == NULL)
        return error_set(err, STATUS_DAMAGED,
                         "version %" PRIu64 " has assignment state for field id %" PRId32
                         ", which is not in its schema; restore an earlier version",
                         draft->head->version, stored->field_id);
    const struct field *field = successor(step, old);
    if (field == NULL || repeating_ancestor(step->arena, field) != NULL) {
        draft_warn(draft, "field \"%s\" is gone, and the tracking of its assignment with it",
                   old->path);
        return STATUS_OK;
    }
    LIST_PUSH(
        step->arena, &step->fields,
        (struct tracked){.field = field, .stored = draft_starts_afresh(draft) ? NULL : stored});
    if (!draft_starts_afresh(draft) && field->id != old->id) {
        Pb__FieldCast *cast = wire_new(step->arena, &pb__field_cast__descriptor);
        cast->from_id = old->id;
        cast->to_id = field->id;
        WIRE_APPEND(step->arena, &step->record, casts, cast);
    }
    return STATUS_OK;
}

/* Fragments that came after the request looked are not covered by its word that all is assigned.
 * Appended ones can be judged by their files, but not once files have been rewritten. */
static enum status find_unseen(struct step *step, const struct tracked *tracked,
                               const struct manifest **seen, struct error *err)
{
    struct draft *draft = step->draft;
    const struct change *rewriter = NULL;
    bool added = false;
    for (size_t i = 0; i < draft->since.count; i++) {
        const struct change *change = draft->since.items[i];
        enum operation did = change->operation;
        if (history_moves_rows(change) || did == OPERATION_UPDATE || did == OPERATION_MERGE ||
            did == OPERATION_REPLACEMENT)
            rewriter = change;
        added = added || did == OPERATION_APPEND ||
                (history_moves_rows(change) && did != OPERATION_REWRITE);
    }
    if (added && rewriter != NULL)
        return error_conflict(err, rewriter->version, true,
                              "rows have been added and rewritten since version %" PRIu64
                              ", so it is not known which have field \"%s\" assigned",
                              draft->read_version, tracked->field->path);
    return added ? draft_base(draft, seen, err) : STATUS_OK;
}

static void assign_fragment(struct step *step, struct tracked *tracked, uint32_t id)
{
    row_map_add(step->arena, &tracked->assigned, id, rowset_full(step->arena, step_rows(step, id)));
}

static enum status assign_everything(struct step *step, struct tracked *tracked, struct error *err)
{
    struct draft *draft = step->draft;
    if (draft->origin == NULL) {
        for (size_t i = 0; i < draft->edits.count; i++)
            assign_fragment(step, tracked, draft->edits.items[i].id);
        return STATUS_OK;
    }
    const struct manifest *seen = draft->origin;
    TRY(find_unseen(step, tracked, &seen, err));
    struct fragment_cursor cursor = fragments_from(&draft->origin->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        bool assigned = fragments_find(&seen->fragments, entry->id) != NULL;
        if (!assigned) {
            Pb__Fragment *fragment;
            TRY(fragment_decode(step->arena, entry, &fragment, err));
            assigned =
                fragment_holders(step->arena, fragment, draft->schema)[tracked->field->position];
        }
        if (assigned)
            assign_fragment(step, tracked, entry->id);
    }
    return STATUS_OK;
}

static enum status refuse_second_start(struct step *step, const struct tracked *tracked,
                                       const char *name, struct error *err)
{
    bool known = true;
    if (tracked->starts == NULL)
        TRY(was_tracked(step, name, &known, err));
    if (!known && step->draft->since.count > 0)
        return error_conflict(err, step->draft->head->version, false,
                              "another commit has started to track field \"%s\"",
                              tracked->field->path);
    return error_in_field(err, STATUS_INVALID, tracked->field->path,
                          "its assignment is tracked already; to start over, invalidate all its "
                          "rows, or untrack it first");
}

static enum status start(struct step *step, const struct tracking *tracking, struct error *err)
{
    const struct field *field;
    TRY(tracked_lookup(step, tracking->field, &field, err));
    const struct field *ancestor = repeating_ancestor(step->arena, field);
    if (ancestor != NULL)
        return error_in_field(err, STATUS_INVALID, field->path,
                              "it has no single value for each row, so it cannot be tracked; track "
                              "\"%s\" or a field above it",
                              ancestor->path);
    struct tracked *tracked = find(step, field);
    if (tracked != NULL && (tracked->stored != NULL || tracked->starts != NULL))
        return refuse_second_start(step, tracked, tracking->field, err);
    if (tracked == NULL) {
        LIST_PUSH(step->arena, &step->fields, (struct tracked){.field = field});
        tracked = &step->fields.items[step->fields.count - 1];
    }
    tracked->starts = tracking;
    return tracking->initial == INITIAL_ASSIGNED ? assign_everything(step, tracked, err)
                                                 : STATUS_OK;
}

static enum status check_format(const struct step *step, struct error *err)
{
    const struct draft *draft = step->draft;
    const char *path = step->fields.items[0].field->path;
    if (draft_data_version(draft) == DATA_0_1)
        return error_in_field(err, STATUS_INVALID, path,
                              "tracking its assignment needs data storage version 2.0 or later, "
                              "not 0.1");
    if (draft->origin == NULL || !draft->origin->fragments.totals.has_unknown_counts)
        return STATUS_OK;
    struct fragment_cursor cursor = fragments_from(&draft->origin->fragments, 0);
    for (const struct fragment_entry *entry; (entry = fragments_next(&cursor)) != NULL;) {
        if (entry->physical_rows == 0 && step_edit(step, entry->id) == NULL)
            return error_in_field(err, STATUS_INVALID, path,
                                  "its assignment cannot be tracked while fragment %" PRIu32
                                  " records no row count; compact the table first",
                                  entry->id);
    }
    return STATUS_OK;
}

static int compare_ids(const void *a, const void *b)
{
    int32_t x = ((const struct tracked *)a)->field->id, y = ((const struct tracked *)b)->field->id;
    return (x > y) - (x < y);
}

enum status tracked_bind(struct step *step, struct error *err)
{
    const Pb__Manifest *header = &step->draft->header;
    for (size_t i = 0; i < header->n_assignments; i++)
        TRY(inherit(step, header->assignments[i], err));
    if (step->request->untrack != NULL) {
        struct tracked *ended;
        TRY(tracked_require(step, step->request->untrack, &ended, err));
        *ended = step->fields.items[--step->fields.count];
    }
    for (size_t i = 0; i < step->request->track.count; i++)
        TRY(start(step, &step->request->track.items[i], err));
    if (step->fields.count == 0)
        return STATUS_OK;
    qsort(step->fields.items, step->fields.count, sizeof(struct tracked), compare_ids);
    return check_format(step, err);
}
