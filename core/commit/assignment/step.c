#include "core/commit/assignment/step.h"

static struct bytes key_of(const uint32_t *id)
{
    return (struct bytes){(const uint8_t *)id, sizeof(*id)};
}

struct step step_begin(struct draft *draft)
{
    static const struct assignment_request nothing_asked;
    const struct assignment_request *request = draft->request->assignment;
    struct step step = {.draft = draft,
                        .arena = draft->arena,
                        .request = request != NULL ? request : &nothing_asked,
                        .record = PB__ASSIGNMENT_CHANGE__INIT};
    for (size_t i = 0; i < draft->edits.count; i++) {
        struct fragment_edit *edit = &draft->edits.items[i];
        map_put(step.arena, &step.edits, key_of(&edit->id), edit);
    }
    return step;
}

const struct fragment_edit *step_edit(const struct step *step, uint32_t fragment_id)
{
    return map_get(&step->edits, key_of(&fragment_id));
}

uint32_t step_rows(const struct step *step, uint32_t fragment_id)
{
    const struct fragment_edit *edit = step_edit(step, fragment_id);
    if (edit != NULL)
        return edit->after == NULL ? 0 : (uint32_t)edit->after->physical_rows;
    const struct manifest *origin = step->draft->origin;
    const struct fragment_entry *entry =
        origin == NULL ? NULL : fragments_find(&origin->fragments, fragment_id);
    return entry == NULL ? 0 : entry->physical_rows;
}

struct state_source step_source(const struct step *step)
{
    const struct draft *draft = step->draft;
    return (struct state_source){step->arena, draft->context->inputs, draft->context->location,
                                 &draft->header};
}
